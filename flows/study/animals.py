"""The animals table: who is in the study, and in which groups."""

import re
from contextlib import suppress
from pathlib import Path

import pandas as pd

from behaviour.errors import InputError
from behaviour.names import is_cluster_heading
from behaviour.readers.user_columns import (
    as_ids,
    as_labels,
    as_numbers,
    holds_numbers,
    lone_misspelling,
    without_marks,
)
from behaviour.readers.user_tables import animal_ids, match_animals, read_user_table
from behaviour.readers.values import to_dates, to_sex
from flows.errors import StudyError
from flows.study.folder import Study
from flows.study.settings.design import DesignSettings
from flows.study.settings.study import Settings

FILE_NAMES = ("animals.csv", "animals.xlsx")
BIRTH_HEADINGS = ("birthdate", "date_of_birth", "dob", "born")
GROUPINGS = ("litter", "cohort")


def animals_file(study: Study) -> Path:
    """The study's animals table. The empty one that `init` wrote gives way to a workbook."""
    found = [study.root / name for name in FILE_NAMES if (study.root / name).is_file()]
    if len(found) == 2 and len(found[0].read_bytes().strip().splitlines()) <= 1:
        return found[1]
    if len(found) != 1:
        raise StudyError(
            f"A study needs exactly one of {' and '.join(FILE_NAMES)}; this one has {len(found)}."
        )
    return found[0]


def read_animals(path: Path, settings: Settings) -> pd.DataFrame:
    """A row for each animal, in order of ID. IDs and groups are text; covariates are numbers."""
    table = read_animal_cells(path, settings)
    table["animal"] = animal_ids(table, once_each=True)
    for name in table.columns.drop("animal"):
        table[name] = _read_column(table[name], settings)
    unknown = [name for name in settings.design.levels if name not in table]
    if unknown and not settings.sessions.factor_table:
        raise StudyError(
            f"study.toml: `design.levels` names {unknown[0]!r}, which is not a column of "
            f"{path.name}. Its columns are {', '.join(table.columns)}."
        )
    if absent := [name for name in settings.design.clusters if name not in table and len(table)]:
        raise StudyError(
            f"study.toml: `design.clusters` names {absent[0]!r}, but {path.name} has no such "
            f"column, or it is empty. Its columns are {', '.join(table.columns)}."
        )
    return table.sort_values("animal").reset_index(drop=True)


def read_animal_cells(path: Path, settings: Settings) -> pd.DataFrame:
    """The table as text under plain headings, indexed by line, without its empty columns."""
    wanted = ["sex", "litter", *settings.design.factors, *settings.design.clusters]
    table = read_user_table(path, wanted, plain_names=True)
    births = [name for name in table if name in ("birth_date", *BIRTH_HEADINGS)]
    if len(births) > 1:
        raise StudyError(f"{path.name} has two columns of birth dates. Rename or remove one.")
    table = table.rename(columns=dict.fromkeys(births, "birth_date"))
    empty = [name for name in table if name != "animal" and table[name].isna().all()]
    return table.drop(columns=empty) if len(table) else table


def read_factor(cells: pd.Series, design: DesignSettings) -> pd.Series:
    """A column of labels, checked against the design's levels or else for a lone misspelling."""
    name = str(cells.name)
    labels = as_labels(cells, design.levels.get(name, ()))
    is_unchecked = name in design.factors and name not in design.levels
    if is_unchecked and (doubt := lone_misspelling(labels)):
        raise StudyError(
            f"{doubt} If it is a group of its own, list the groups under `design.levels` in "
            "study.toml."
        )
    return labels


def animal_of_subject(label: str, animals: pd.DataFrame) -> str | None:
    """The animal of a BIDS `sub-` label, which cannot hold the `_` or `-` of an ID like HO2_1."""

    def bare(animal: str) -> str:
        return re.sub(r"[^a-z0-9]", "", animal.casefold())

    if exact := match_animals([label], animals):
        return exact[label]
    found = [animal for animal in animals["animal"] if bare(animal) == bare(label)]
    return found[0] if len(found) == 1 else None


def _read_column(cells: pd.Series, settings: Settings) -> pd.Series:
    name, design = str(cells.name), settings.design
    if name == "sex":
        return to_sex(without_marks(cells))
    if name == "birth_date":
        return to_dates(without_marks(cells), settings.sessions.date_order)
    is_cluster = name in design.clusters or is_cluster_heading(name)
    if (name in GROUPINGS or is_cluster) and name not in design.levels:
        return as_ids(cells)
    if name in (*design.factors, *design.levels):
        return read_factor(cells, design)
    if not holds_numbers(cells):
        return as_labels(cells)
    # A stray cell among numbers must not stop a study that never uses the column. It stays text
    # here, and any analysis that names the column refuses that cell.
    with suppress(InputError):
        return as_numbers(cells)
    return without_marks(cells)
