"""The study folder: where things are, and how one is made, opened and locked."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from flows.errors import StudyError
from flows.study.files import write_text
from flows.study.settings.file import read_settings, starter_text
from flows.study.settings.study import Settings

SETTINGS_FILE = "study.toml"


@dataclass(frozen=True)
class Study:
    """A study folder, with its settings as they were when it was opened."""

    root: Path
    settings: Settings

    @property
    def name(self) -> str:
        return self.settings.name or self.root.name

    @property
    def decisions(self) -> Path:
        return self.root / "decisions.csv"

    @property
    def protocols(self) -> Path:
        return self.root / "protocols"

    @property
    def atlas(self) -> Path:
        return self.root / "atlas"

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def raw(self) -> Path:
        return self.root / "raw"

    @property
    def bids(self) -> Path:
        """The scans: the study's own folder, or the one that the settings point to."""
        return self.root / (self.settings.bids_folder or "bids")

    @property
    def template(self) -> Path:
        return self.root / "template"

    @property
    def derivatives(self) -> Path:
        return self.root / "derivatives"

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def state(self) -> Path:
        return self.root / ".state"

    @property
    def manifest(self) -> Path:
        return self.state / "manifest.db"

    @property
    def scratch(self) -> Path:
        """Emptied at the start of each run. On the study's own disk, so that moves are atomic."""
        return self.state / "scratch"

    def named_files(self, sections: Collection[str]) -> list[Path]:
        """The user's own tables and models, wherever these sections of the settings name them."""
        texts = _texts_in(self.settings.model_dump(mode="json", include=set(sections)))
        paths = {self.root / re.sub(r"(?<=\.py):.*", "", text) for text in texts}
        # Unlike a Path, this takes a formula that is too long for a file's name.
        return sorted(filter(os.path.isfile, paths))

    def result_table(self, name: str) -> pd.DataFrame:
        """A published table, or an empty frame if the last run made none of that name."""
        path = self.results / f"{name}.parquet"
        return pd.read_parquet(path) if path.exists() else pd.DataFrame()


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def open_study(folder: str | Path) -> Study:
    root = study_root(folder)
    return Study(root, read_settings(root / SETTINGS_FILE))


def study_root(folder: str | Path) -> Path:
    """The whole path of a folder that must be a study, whatever faults its settings have."""
    root = Path(folder).resolve()
    if not (root / SETTINGS_FILE).is_file():
        raise StudyError(
            f"{folder} is not a study: it has no {SETTINGS_FILE}. "
            "Make one with `rodent-pheno init`."
        )
    return root


def create_study(folder: str | Path) -> Study:
    """Make an empty study. Files that are already in the folder are left as they are."""
    root = Path(folder).resolve()
    if (root / SETTINGS_FILE).exists():
        raise StudyError(f"{folder} is already a study.")
    for name in ("protocols", "inbox", "raw"):
        (root / name).mkdir(parents=True, exist_ok=True)
    if not any(root.glob("animals.*")):
        write_text(root / "animals.csv", "animal,sex,litter\n")
    write_text(root / SETTINGS_FILE, starter_text())
    return open_study(root)


@contextmanager
def run_lock(study: Study, wait_seconds: float = 0.5) -> Iterator[None]:
    """Allow one run of a study at a time. The system frees the lock when its holder dies."""
    study.state.mkdir(exist_ok=True)
    # A singleton, so that the command and the flow that it starts can both hold it.
    lock = FileLock(study.state / "run.lock", is_singleton=True)
    try:
        # Long enough to outlast `status`, which takes the lock for an instant to test it.
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        raise StudyError(
            f"Another run of {study.name} is in progress. Wait for it to end, then try again."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_running(study: Study) -> bool:
    if not (study.state / "run.lock").exists():
        return False
    try:
        with run_lock(study, wait_seconds=0):
            return False
    except StudyError:
        return True
    except PermissionError:  # A reader who may not write cannot tell.
        return False
