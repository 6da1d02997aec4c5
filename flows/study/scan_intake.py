"""Taking a BIDS folder into a study."""

from pathlib import Path

from flows.study.folder import Study
from flows.study.verdict import Verdict


def is_bids(folder: Path) -> bool:
    return any(path.is_dir() for path in folder.glob("sub-*"))


def add_bids(study: Study, folder: Path) -> list[Verdict]:
    raise NotImplementedError
