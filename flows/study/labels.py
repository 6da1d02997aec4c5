"""Column names and group labels, as people type them."""

import difflib
import re
from collections.abc import Sequence

import pandas as pd

from flows.errors import StudyError


def column_name(header: str) -> str:
    """`Maternal separation ` and `maternal_separation` are the same column."""
    return re.sub(r"\W+", "_", header.casefold()).strip("_") or header


def tidy_labels(cells: pd.Series, file: str, levels: Sequence[str] | None = None) -> pd.Series:
    """One spelling for each group, so that `Control` and `control` are not two groups.

    With `levels`, those are the spellings and any other label is refused.
    """
    cells = cells.str.replace(r"\s+", " ", regex=True)
    spellings: dict[str, list[str]] = {}
    for label in levels or cells.value_counts().sort_index().sort_values(kind="stable").index[::-1]:
        spellings.setdefault(label.casefold(), []).append(label)
    tidy = {}
    for line, label in cells.dropna().drop_duplicates().items():
        options = spellings.get(label.casefold(), [])
        where = f"{file}, line {line}, column {cells.name}"
        if levels and label in options:
            tidy[label] = label
        elif levels and len(options) != 1:
            raise StudyError(
                f"{where}: {label!r} is not one of {', '.join(levels)} (`design.levels` in "
                "study.toml). Correct the label or add it there."
            )
        elif len(options) > 1 and not all(map(_is_a_plain_word, options)):
            raise StudyError(
                f"{where}: {' and '.join(map(repr, options))} differ only in letter case. Spell "
                "them alike or, if they are different groups, list them under `design.levels`."
            )
        else:
            tidy[label] = options[0]
    return cells.map(tidy).astype("str")


def refuse_lone_misspelling(cells: pd.Series, file: str) -> None:
    """One `contorl` among the controls would be tested as a group of its own."""
    counts = cells.value_counts()
    for label in counts.index[counts == 1]:
        numbers = re.findall(r"\d+", label)
        common = [name for name in counts.index[counts > 1] if re.findall(r"\d+", name) == numbers]
        if close := difflib.get_close_matches(label, common, n=1, cutoff=0.8):
            raise StudyError(
                f"{file}, line {cells.index[cells == label][0]}, column {cells.name}: only this "
                f"animal is {label!r}. Did you mean {close[0]!r}? If it is a group of its own, "
                "list the groups under `design.levels` in study.toml."
            )


def _is_a_plain_word(label: str) -> bool:
    """Case can carry the meaning in a genotype, such as Aa against aa."""
    is_genotype = re.fullmatch(r"(?:([a-z])/?\1)+|(\w+)/\2", label.casefold())
    return not is_genotype
