"""Writes the demo: a study folder as a lab would have filled it."""

import shutil
import tempfile
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from behaviour.readers.klimbic_writer import write_klimbic
from flows.console import console
from flows.demo import anhedonia, rats
from flows.errors import StudyError
from flows.study.folder import Study, create_study, open_study
from flows.study.intake import add_protocol
from flows.study.planted import PLANTED_FILE, read_planted, write_planted
from flows.study.tables.csv import as_csv

SEED = 2022


def ensure_demo(
    folder: Path,
    *,
    scans: bool = True,
    seed: int = SEED,
    kind: Literal["reversal", "anhedonia"] = "reversal",
) -> None:
    """Simulate a demo into `folder`, unless it is there already. Only `reversal` has scans."""
    folder = folder.resolve()
    if (folder / PLANTED_FILE).is_file():
        if (read_planted(open_study(folder)) == list(anhedonia.PLANTED)) != (kind == "anhedonia"):
            raise StudyError(f"{folder} holds the other demo. Name a new or empty folder.")
        return
    if folder.exists() and any(folder.iterdir()):
        raise StudyError(f"{folder} already holds something else. Name a new or empty folder.")
    console.print(f"Simulating a study in {folder}")
    folder.mkdir(parents=True, exist_ok=True)
    # Built aside, so that an interrupted simulation never passes for a whole demo.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".simulating-") as aside:
        if kind == "anhedonia":
            simulate_anhedonia(Path(aside), seed)
        else:
            _simulate(Path(aside), scans, seed)
        for path in sorted(Path(aside).iterdir(), key=lambda path: path.name == PLANTED_FILE):
            path.rename(folder / path.name)


def simulate_anhedonia(root: Path, seed: int = SEED, litters: int = anhedonia.LITTERS) -> None:
    study = _new_study(root, "anhedonia.toml")
    write_planted(study, anhedonia.write_study(study, np.random.default_rng(seed), litters))


def _new_study(root: Path, settings_file: str) -> Study:
    create_study(root)
    shutil.copyfile(Path(__file__).with_name(settings_file), root / "study.toml")
    return open_study(root)


def _simulate(root: Path, scans: bool, seed: int) -> None:
    study = _new_study(root, "study.toml")
    random = np.random.default_rng(seed)
    animals = rats.demo_animals()
    truth = rats.true_parameters(animals, random)
    (root / "animals.csv").write_text(as_csv(animals), encoding="utf-8")
    (root / "true_parameters.csv").write_text(as_csv(truth), encoding="utf-8")
    _write_session_files(study, truth, random)
    planted = [rats.PLANTED]
    if scans:
        from flows.demo.scans import PLANTED, write_scans

        write_scans(study, animals, seed)
        planted.append(PLANTED)
    write_planted(study, planted)


def _write_session_files(study: Study, truth: pd.DataFrame, random: np.random.Generator) -> None:
    """A K-Limbic export for each day, left in the inbox for the run to take in."""
    add_protocol(study, "klimbic-reversal")
    animals, starts, tables = zip(*rats.play_sessions(truth, random), strict=True)
    sessions = pd.DataFrame({"animal": animals, "started": starts}).reset_index(names="record")
    trials = pd.concat(tables, keys=sessions["record"]).reset_index(level=0)
    for day, of_day in sessions.groupby(sessions["started"].dt.date):
        write_klimbic(study.inbox / f"{day}_Combined.csv", of_day, trials)
