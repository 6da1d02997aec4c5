"""Cohorts of rats like the demo's, from other seeds and with a file for each session."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from behaviour.readers.klimbic_writer import write_klimbic
from flows.demo import rats
from flows.study.folder import create_study, open_study
from flows.study.intake import add_protocol

PROTOCOL = "klimbic-reversal"


@dataclass(frozen=True)
class Inputs:
    rats: int
    folder: Path

    @property
    def files(self):
        return sorted((self.folder / "sessions").iterdir())

    @property
    def is_small(self):
        return self.rats <= 48

    @property
    def trials(self):
        """The same sessions as one plain table."""
        return self.folder / "trials.csv"

    @property
    def outcomes(self):
        """A row for each rat and time point, with its groups and true parameters."""
        return self.folder / "outcomes.csv"

    @property
    def study(self):
        return self.folder / "study"

    def new_study(self):
        shutil.rmtree(self.study, ignore_errors=True)
        create_study(self.study)
        shutil.copyfile(Path(rats.__file__).with_name("study.toml"), self.study / "study.toml")
        shutil.copyfile(self.folder / "animals.csv", self.study / "animals.csv")
        add_protocol(open_study(self.study), PROTOCOL)


def make_inputs(parent, n_rats):
    inputs = Inputs(n_rats, parent / f"{n_rats}-rats")
    if inputs.outcomes.exists():
        return inputs
    (inputs.folder / "sessions").mkdir(parents=True, exist_ok=True)
    random, cohorts, tables = np.random.default_rng(n_rats), [], []
    for cohort in range(0, n_rats, 48):
        truth = rats.true_parameters(rats.demo_animals(), random).head(2 * (n_rats - cohort))
        cohorts.append(truth.assign(**{n: f"C{cohort}" + truth[n] for n in ("animal", "litter")}))
        for animal, started, trials in rats.play_sessions(cohorts[-1], random):
            session = pd.DataFrame({"record": [0], "animal": animal, "started": started})
            path = inputs.folder / "sessions" / f"{started:%Y-%m-%d}_{animal}.csv"
            write_klimbic(path, session, trials.assign(record=0))
            tables.append(trials.assign(animal=animal, started=started))
    pd.concat(tables).to_csv(inputs.trials, index=False)
    truth = pd.concat(cohorts)
    animals = truth[list(rats.demo_animals())].drop_duplicates()
    animals.to_csv(inputs.folder / "animals.csv", index=False)
    truth.to_csv(inputs.outcomes, index=False)
    return inputs
