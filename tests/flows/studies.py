"""Small studies for tests, written by hand so that they share no code with the product."""

import numpy as np
import pandas as pd

from flows.stages.run import design_tables, open_run
from flows.stages.sessions.stage import run_stage
from flows.study.folder import create_study, open_study
from flows.study.intake import add_paths

ANIMALS = "animal,sex,litter\n007,F,a\n008,M,a\n009,F,b\n"


def make_study(folder, settings="", animals=ANIMALS):
    create_study(folder)
    (folder / "study.toml").write_text(f"format = 1\n{settings}")
    (folder / "animals.csv").write_text(animals)
    return open_study(folder)


def session_table(animal, started=None, *, trials=40, seed=0, block_length=10, **columns):
    """A rat that picks the better side three times in four."""
    random = np.random.default_rng(seed)
    better_is_left = np.arange(trials) // block_length % 2 == 0
    correct = random.random(trials) < 0.75
    table = pd.DataFrame(
        {
            "animal": animal,
            "choice": np.where(better_is_left == correct, "left", "right"),
            "reward": (random.random(trials) < np.where(correct, 0.8, 0.2)).astype(int),
            "correct_side": np.where(better_is_left, "left", "right"),
            **columns,
        }
    )
    return table.assign(started=started) if started else table


def add_table(study, name, *tables, **how):
    path = study.root.parent / "uploads" / name
    path.parent.mkdir(exist_ok=True)
    pd.concat(tables).to_csv(path, index=False, **how)
    (verdict,) = add_paths(study, [path])
    return verdict


def run_sessions(study):
    """The result of the sessions stage alone."""
    with open_run(open_study(study.root)) as run:
        return run_stage(run)


def animals_of(study):
    return design_tables(open_study(study.root))["animals"]
