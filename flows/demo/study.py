"""Writes the demo: a study folder as a lab would have filled it."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from behaviour.readers.klimbic_writer import write_klimbic
from flows.console import console
from flows.demo import rats
from flows.errors import StudyError
from flows.study.folder import Study, create_study, open_study
from flows.study.intake import add_protocol
from flows.study.planted import PLANTED_FILE, write_planted
from flows.study.tables.csv import as_csv

SEED = 2022


def ensure_demo(folder: Path, *, scans: bool = True, seed: int = SEED) -> None:
    """Simulate the demo into `folder`, unless it is there already."""
    folder = folder.resolve()
    if (folder / PLANTED_FILE).is_file():
        return
    if folder.exists() and any(folder.iterdir()):
        raise StudyError(f"{folder} already holds something else. Name a new or empty folder.")
    console.print(f"Simulating a study in {folder}")
    folder.mkdir(parents=True, exist_ok=True)
    # Built aside, so that an interrupted simulation never passes for a whole demo.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".simulating-") as aside:
        _simulate(Path(aside), scans, seed)
        for path in sorted(Path(aside).iterdir(), key=lambda path: path.name == PLANTED_FILE):
            path.rename(folder / path.name)


def _simulate(root: Path, scans: bool, seed: int) -> None:
    create_study(root)
    shutil.copyfile(Path(__file__).with_name("study.toml"), root / "study.toml")
    study = open_study(root)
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
