"""The one reader of the tables that people keep: animals, factors, outcomes and decisions.

This module finds the columns and the animals. `user_columns` reads the cells.
"""

import difflib
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from behaviour.errors import InputError
from behaviour.names import ANIMAL_HEADINGS, find_name, listing, name_key
from behaviour.readers.table import read_table
from behaviour.readers.user_columns import (
    as_labels,
    as_text,
    disagree,
    id_key,
    is_text,
    place,
    without_marks,
)

TableSource: TypeAlias = str | Path | pd.DataFrame

_ANIMAL_KEYS = [name_key(heading) for heading in ANIMAL_HEADINGS]
# In a study's tables, a column `id` gives way only to these, and not to `rat_name` or `rat_no`.
_BEFORE_ID = ("animal", "animalid", "subject", "subjectid", "rat", "ratid", "mouse")


def read_user_table(
    source: TableSource, wanted: Iterable[str] = (), *, plain_names: bool = False
) -> pd.DataFrame:
    """Read a table that a person keeps, and find its columns under any of their usual headings.

    Parameters
    ----------
    source
        A CSV, TSV or Excel file, or a data frame.
    wanted
        The columns that the caller needs. They mark the header under a title, and each gets this
        spelling: `Body weight` answers to `body_weight`.
    plain_names
        Put every heading in lower case with underscores, so that `Weight (g)` is `weight_g`.

    Returns
    -------
    The table, with the ID column (if it has one) as `animal`. A file's cells are text, and its
    index is the line in the file. A data frame keeps its types.

    Examples
    --------
    >>> list(read_user_table(pd.DataFrame({"Rat ID": ["R1"], "Sex": ["F"]}), plain_names=True))
    ['animal', 'sex']
    """
    wanted = list(wanted)
    if isinstance(source, pd.DataFrame):
        named_index = [name for name in source.index.names if name and name not in source]
        table = source.reset_index(named_index).reset_index(drop=True).rename(columns=str)
        table.attrs = {}
    else:
        table = read_table(source, expected=[*wanted, *ANIMAL_HEADINGS])
    if plain_names:
        table = table.rename(columns=column_name)
    if table.columns.has_duplicates:
        raise _two_columns(table, table.columns[table.columns.duplicated()][0])
    if headings := animal_headings(table.columns):
        if plain_names and "id" in headings and name_key(headings[0]) not in _BEFORE_ID:
            headings = ["id"]
        _refuse_second_column(table, headings[0])
        if plain_names or name_key(headings[0]) == "animal":
            table = table.rename(columns={headings[0]: "animal"})
        else:  # A formula may name the column by its own heading.
            table = table.assign(animal=table[headings[0]])
    return with_spellings(table, wanted if plain_names else ["litter", "timepoint", *wanted])


def column_name(heading: str) -> str:
    """A heading in lower case with underscores: `Maternal separation` is `maternal_separation`."""
    return re.sub(r"\W+", "_", heading.casefold()).strip("_") or heading


def animal_headings(headings: Iterable[object]) -> list[str]:
    """Those of `headings` that name the animal's ID, beginning with the one that is taken."""
    found = [str(each) for each in headings if name_key(str(each)) in _ANIMAL_KEYS]
    return sorted(found, key=lambda each: (_ANIMAL_KEYS.index(name_key(each)), each != "animal"))


def with_spellings(table: pd.DataFrame, wanted: Iterable[str]) -> pd.DataFrame:
    """`table` with each `wanted` column that it has under that spelling of its name."""
    wanted = list(wanted)
    for name in wanted:
        if (heading := find_name(table.columns, name)) is None:
            continue
        _refuse_second_column(table, heading)
        if heading in ("animal", "litter", "timepoint", *wanted):
            table = table if heading == name else table.assign(**{name: table[heading]})
        else:
            table = table.rename(columns={heading: name})
    return table


def table_name(table: pd.DataFrame) -> str:
    """What a message calls the table."""
    return table.attrs.get("file", "The table")


def animal_ids(table: pd.DataFrame, *, once_each: bool = False) -> pd.Series:
    """The table's IDs as text. Every row needs one, and with `once_each` none may be repeated."""
    if "animal" not in table:
        raise InputError(
            f"{table_name(table)} has no column named `animal` (or `rat`, `mouse`, `subject` or "
            f"`id`). Its columns are {listing(list(table.columns), 30)}."
        )
    ids = without_marks(table["animal"]).str.strip()
    if ids.isna().any():
        raise InputError(f"{_row(table, ids.index[ids.isna()][0])}: the animal's ID is missing.")
    if once_each and len(repeated := ids[ids.map(id_key).duplicated()]):
        raise InputError(
            f"{_row(table, repeated.index[0])}: the animal {repeated.iloc[0]!r} is listed twice. "
            "Give each animal one row, and an ID that no other animal has."
        )
    return ids


def match_animals(written: Iterable[str], animals: pd.DataFrame) -> dict[str, str]:
    """The animal that each written ID names, whatever its letter case. `7` never names `007`."""
    known = {id_key(animal): animal for animal in animals["animal"]}
    return {name: known[id_key(name)] for name in written if id_key(name) in known}


def explain_unknown(written: str, animals: pd.DataFrame) -> str:
    """A sentence on an ID that the animals table lacks, with the nearest one that it has."""

    def unpadded(animal: str) -> str:
        return re.sub(r"(?<!\d)0+(?=\d)", "", name_key(animal))

    known = {unpadded(animal): animal for animal in animals["animal"]}
    close = difflib.get_close_matches(unpadded(written), known, n=1, cutoff=0.4)
    nearest = f" The nearest ID is {known[close[0]]!r}." if close else ""
    return f"The animal {written!r} is not in the animals table.{nearest}"


def with_known_animals(table: pd.DataFrame, animals: pd.DataFrame) -> pd.DataFrame:
    """`table` with its IDs spelt as in `animals`. An ID that is not there is refused."""
    written = animal_ids(table)
    known = written.map(match_animals(written.unique(), animals)).astype("str")
    if len(unknown := written[known.isna()]):
        explanation = explain_unknown(unknown.iloc[0], animals)
        raise InputError(f"{_row(table, unknown.index[0])}: {explanation}")
    return table.assign(animal=known)


def join_agreeing(
    table: pd.DataFrame, other: pd.DataFrame, key: str, checked: Collection[str], source: str
) -> pd.DataFrame:
    """`table` with the columns of `other`, which has one row for each `key`.

    A `checked` column that both have must agree, and each fills the other's gaps. Any other column
    that both have stays `table`'s own. `source` is what a message calls `other`.
    """
    listed = other.set_index(key).reindex(table[key]).set_axis(table.index)
    columns = {name: listed[name] for name in listed if name not in table}
    for name in listed.columns.intersection(table.columns).intersection(list(checked)):
        own, theirs = table[name], listed[name]
        if (differs := disagree(own, theirs, name)).any():
            line = differs.idxmax()
            raise InputError(
                f"{place(own, line)}: {table[key][line]} has {as_text(own)[line]!r} here, but "
                f"{as_text(theirs)[line]!r} in {source}. Correct one of them or, if the two "
                "columns hold different things, rename one."
            )
        if not (theirs.isna() & own.notna()).any():
            columns[name] = theirs
        elif pd.api.types.is_numeric_dtype(theirs) and not is_text(own):
            columns[name] = theirs.fillna(own)
        else:
            columns[name] = as_labels(as_text(theirs).fillna(as_text(own)))
    return table.assign(**columns)


def _row(table: pd.DataFrame, line: object) -> str:
    return f"{table.attrs['file']}, line {line}" if "file" in table.attrs else f"Row {line}"


def _refuse_second_column(table: pd.DataFrame, heading: str) -> None:
    """`read_table` keeps a repeated heading as `dose column 5`. Either could be the one meant."""
    pattern = re.compile(rf"{re.escape(heading)}[ _]column[ _]\d+")
    if any(pattern.fullmatch(other) for other in table.columns):
        raise _two_columns(table, heading)


def _two_columns(table: pd.DataFrame, name: str) -> InputError:
    return InputError(f"{table_name(table)} has two columns named {name!r}. Rename or remove one.")
