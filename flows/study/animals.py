"""The animals table: who is in the study, and in which groups."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from behaviour.readers.table import read_table
from behaviour.readers.values import to_dates, to_numbers, to_sex
from flows.errors import StudyError
from flows.study.folder import Study
from flows.study.labels import column_name, refuse_lone_misspelling, tidy_labels
from flows.study.settings.study import Settings

FILE_NAMES = ("animals.csv", "animals.xlsx")
ID_COLUMNS = ("animal", "animal_id", "subject", "subject_id", "rat", "rat_id", "mouse", "id")
BIRTH_COLUMNS = ("birthdate", "date_of_birth", "dob", "born")
ALWAYS_LABELS = ("litter", "cohort")
NUMBER_LIKE = "[-+−]?[0-9.,][0-9., \xa0\u202f]*(?:[eE][-+]?[0-9]+)?"


def animals_file(study: Study) -> Path:
    found = [study.root / name for name in FILE_NAMES if (study.root / name).is_file()]
    # The empty table that `init` wrote gives way to a workbook.
    if len(found) == 2 and len(found[0].read_bytes().strip().splitlines()) <= 1:
        return found[1]
    if len(found) != 1:
        raise StudyError(
            f"A study needs exactly one of {' and '.join(FILE_NAMES)}; this one has {len(found)}."
        )
    return found[0]


def read_animals(path: Path, settings: Settings) -> pd.DataFrame:
    """A row per animal. IDs and groups are text; a column of numbers that is no factor is not."""
    table = _with_plain_names(read_table(path, expected=(*ID_COLUMNS, "sex", "litter")), path.name)
    _check_ids(table["animal"], path.name)
    for name in table.columns.drop("animal"):
        table[name] = _read_column(table[name], path.name, settings)
    if unknown := [name for name in settings.design.levels if name not in table]:
        raise StudyError(
            f"study.toml: `design.levels` names {unknown[0]!r}, which is not a column of "
            f"{path.name}. Its columns are {', '.join(table.columns)}."
        )
    return table.sort_values("animal").reset_index(drop=True)


def match_animals(written: Iterable[str], animals: pd.DataFrame) -> dict[str, str]:
    """The animal that each written ID names, whatever its letter case. `7` never names `007`."""
    known = {animal.casefold(): animal for animal in animals["animal"]}
    return {name: known[name.casefold()] for name in written if name.casefold() in known}


def animal_of_subject(label: str, animals: pd.DataFrame) -> str | None:
    """The animal of a BIDS `sub-` label, which cannot hold the `_` or `-` of an ID like HO2_1."""
    if exact := match_animals([label], animals):
        return exact[label]
    found = [a for a in animals["animal"] if _bare(a) == _bare(label)]
    return found[0] if len(found) == 1 else None


def explain_unknown(written: str, animals: pd.DataFrame) -> str:
    known = {_unpadded(animal): animal for animal in animals["animal"]}
    close = difflib.get_close_matches(_unpadded(written), known, n=1, cutoff=0.4)
    nearest = f" The nearest ID is {known[close[0]]!r}." if close else ""
    return f"The animal {written!r} is not in the animals table.{nearest}"


def _bare(animal: str) -> str:
    return re.sub(r"[^a-z0-9]", "", animal.casefold())


def _unpadded(animal: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", _bare(animal))


def _with_plain_names(table: pd.DataFrame, file: str) -> pd.DataFrame:
    names = [column_name(name) for name in table.columns]
    id_column = next((name for name in ID_COLUMNS if name in names), None)
    if id_column is None:
        raise StudyError(
            f"{file} has no column named `animal`. Its columns are {', '.join(table.columns)}."
        )
    standard = {id_column: "animal"} | dict.fromkeys(BIRTH_COLUMNS, "birth_date")
    table = table.set_axis([standard.get(name, name) for name in names], axis="columns")
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise StudyError(f"{file} has two columns named {repeated!r}. Rename or remove one.")
    return table.dropna(axis="columns", how="all") if len(table) else table


def _check_ids(ids: pd.Series, file: str) -> None:
    if ids.isna().any():
        raise StudyError(f"{file}, line {ids.index[ids.isna()][0]}: the animal's ID is missing.")
    repeated = ids[ids.str.casefold().duplicated()]
    if len(repeated):
        raise StudyError(
            f"{file}, line {repeated.index[0]}: the animal {repeated.iloc[0]!r} is listed twice. "
            "Give each animal one row."
        )


def _read_column(cells: pd.Series, file: str, settings: Settings) -> pd.Series:
    name, design = str(cells.name), settings.design
    cells = cells.mask(cells.str.casefold().isin(("na", "n/a")))
    if name == "sex":
        return to_sex(cells)
    if name == "birth_date":
        return to_dates(cells, settings.sessions.date_order)
    is_label = name in (*ALWAYS_LABELS, *design.factors, *design.levels)
    if not is_label and cells.dropna().str.fullmatch(NUMBER_LIKE).all():
        return to_numbers(cells)
    labels = tidy_labels(cells, file, design.levels.get(name))
    if name in design.factors and name not in design.levels:
        refuse_lone_misspelling(labels, file)
    return labels
