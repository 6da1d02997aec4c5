"""Taking Bruker ParaVision folders into a study, as BIDS."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pandas as pd

from flows.errors import USER_ERRORS, StudyError
from flows.study.animals import animal_of_subject, animals_file, explain_unknown, read_animals
from flows.study.folder import Study
from flows.study.scan_intake import add_bids
from flows.study.timepoints import timepoints_holding
from flows.study.verdict import Verdict


@dataclass(frozen=True)
class Whose:
    """What a user says of the scans, in place of what was typed at the console."""

    animal: str | None = None
    timepoint: str | None = None


def is_bruker(folder: Path) -> bool:
    return any(folder.rglob("visu_pars"))


def add_bruker(study: Study, folder: Path, whose: Whose) -> Iterator[Verdict]:
    """Convert each scan below `folder`. The folder itself is only read, and is not copied."""
    from rodent_mri.inputs.bruker import NotAnalysed, find_reconstructions

    paths = find_reconstructions(folder.resolve())
    if not paths:
        detail = "It has ParaVision headers but no pdata/1/2dseq. Export it with its images."
        yield Verdict(str(folder), "refused", detail)
    if whose.animal and len({path.parents[3] for path in paths}) > 1:
        raise StudyError(f"{folder} holds several ParaVision studies; `--animal` takes one.")
    animals = read_animals(animals_file(study), study.settings)
    for path in paths:
        name = "/".join(path.parts[-5:-3])
        try:
            yield replace(_add_scan(study, path, whose, animals), name=name)
        except NotAnalysed as reason:
            yield Verdict(name, "passed over", str(reason))
        except USER_ERRORS as error:
            yield Verdict(name, "refused", str(error))


def _add_scan(study: Study, path: Path, whose: Whose, animals: pd.DataFrame) -> Verdict:
    from rodent_mri.inputs.bruker import read_scan, read_subject
    from rodent_mri.inputs.bruker_bids import write_bids

    scan, (typed, day) = read_scan(path), read_subject(path)
    written = whose.animal or typed
    if (animal := animal_of_subject(written, animals)) is None:
        raise StudyError(f"{explain_unknown(written, animals)} Add it, or give `--animal`.")
    subject = re.sub(r"[^A-Za-z0-9]", "", animal)
    if animal_of_subject(subject, animals) != animal:
        raise StudyError(f"{animal!r} and another animal would both be sub-{subject}. Rename one.")
    number = path.parents[2].name
    if not number.isdecimal():
        raise StudyError(f"Its folder is called {number!r}. Give it back its scan number.")
    session = _timepoint(study, whose.timepoint, animal, day, animals)
    study.state.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=study.state) as aside:
        images = write_bids(scan, Path(aside), subject=subject, session=session, run=int(number))
        (verdict,) = add_bids(study, Path(aside))
    if verdict.outcome == "refused":
        return verdict
    others = f" and {len(images) - 1} more echoes" * (len(images) > 1)
    return replace(verdict, detail=f"It is {images[0].name}{others}.")


def _timepoint(
    study: Study, given: str | None, animal: str, day: date, animals: pd.DataFrame
) -> str | None:
    timepoints = study.settings.timepoints
    if given:
        names = {timepoint.name.casefold(): timepoint.name for timepoint in timepoints}
        if not re.fullmatch("[A-Za-z0-9+]+", given) or (names and given.casefold() not in names):
            allowed = ", ".join(names.values()) or "letters and digits"
            raise StudyError(f"{given!r} is not a time point. Use {allowed}.")
        return names.get(given.casefold(), given)
    if not timepoints:
        return None
    days = pd.Series([pd.Timestamp(day)])
    holds = timepoints_holding(timepoints, pd.Series([animal]), days, animals).iloc[0]
    if holds.sum() != 1:
        raise StudyError(f"{day} is not in exactly one time point. Name it with `--timepoint`.")
    return str(holds.idxmax())
