"""The cells of a table that a person keeps, as labels or as numbers.

Every such table has the same marks for a missing value, and the same rules for when two spellings
are one label. No rule here depends on the order of the rows.
"""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

import pandas as pd

from behaviour.errors import InputError
from behaviour.names import name_key
from behaviour.readers.values import SEXES, to_dates, to_numbers, to_sex

DASHES = frozenset({"-", "--", "–", "—", "−"})
# `null` and `none` are not among them, since those are the names of groups.
MISSING_MARKS = DASHES | {"", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", ".", "?", "??"}
CONTROL_LABELS = ("control", "ctrl", "sham", "vehicle", "veh", "saline", "placebo", "wt")
# A column with more different numbers than this holds measurements, not the levels of a factor.
MAX_NUMERIC_LEVELS = 10

_NUMBER = r"[-+−]?[.,]?[0-9][0-9., \xa0\u202f]*(?:[eE][-+]?[0-9]+)?"
_NUMBER_WITH_TEXT = rf"[<>≤≥~≈]? ?{_NUMBER}[^0-9]*"
_MASS = rf"{_NUMBER} ?(?:[mk]?g|grams?)"
_QUANTITY = re.compile(r"([-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)) ?([^0-9]*)")
_UNIT = re.compile(r"(?:[mkuµμn]?[glm]|%)(?:/\w+)*")


def place(cells: pd.Series, line: object) -> str:
    """Where a cell is, for a message. A data frame has rows where a file has lines."""
    file = cells.attrs.get("file")
    return f"{f'{file}, line' if file else 'Row'} {line}, column {cells.name!r}"


def is_text(cells: pd.Series) -> bool:
    """Whether the cells are still as they were typed, unlike numbers, dates and categories."""
    return cells.dtype == object or isinstance(cells.dtype, pd.StringDtype)


def as_text(cells: pd.Series) -> pd.Series:
    """Any column as text, with the number 7.0 as `7`."""
    if pd.api.types.is_float_dtype(cells):
        cells = cells.map("{:.15g}".format, na_action="ignore")
    return cells.astype("str")


def without_marks(cells: pd.Series, labels: Iterable[str] = ()) -> pd.Series:
    """Text cells with each mark of a missing value blanked, unless it is one of `labels`.

    In a column that also holds `+`, a dash is the other group.
    """
    cells = as_text(cells)
    marks = MISSING_MARKS - DASHES if (cells == "+").any() else MISSING_MARKS
    is_mark = cells.str.lower().isin(marks)
    return cells.mask(is_mark & ~cells.isin(list(labels))) if is_mark.any() else cells


def as_numbers(cells: pd.Series) -> pd.Series:
    """The cells as floats. One that is neither a number nor missing is refused by its line."""
    return to_numbers(without_marks(cells)) if is_text(cells) else cells


def holds_numbers(cells: pd.Series, animals: pd.Series | None = None) -> bool:
    """Whether text cells are numbers, perhaps with a stray such as `305 g`, rather than labels.

    Words beside numbers are labels only if all of them make groups of a like size, as `vehicle`,
    `0.5` and `1` do. With `animals`, a value counts once for each animal that has it.
    """
    cells = without_marks(cells)
    if not cells.str.contains("[0-9]").any():
        return False
    if (cells.str.fullmatch(_NUMBER) | cells.isna()).all():
        return True
    if cells.str.fullmatch(_MASS).sum() == cells.count() and _is_weight(cells.name):
        return True
    if animals is not None:
        cells = cells[~pd.MultiIndex.from_arrays([animals, cells]).duplicated()]
    counts = cells.value_counts()
    is_number = counts.index.str.fullmatch(_NUMBER)
    numbers, words = counts[is_number], counts[~is_number]
    if len(numbers) > MAX_NUMERIC_LEVELS:
        return True
    with_text = words[words.index.str.fullmatch(_NUMBER_WITH_TEXT)]
    if not numbers.index.str.contains("[1-9]").any():  # as in `0`, `1 mg/kg`, `3 mg/kg`
        return len(with_text) == len(words) > MAX_NUMERIC_LEVELS
    if 2 * (numbers.sum() + with_text.sum()) <= counts.sum():
        return False
    if len(with_text):
        return True
    if words.index.str.casefold().isin(CONTROL_LABELS).all():
        return False
    return bool(numbers.median() < 2 or words.max() < max(2, numbers.median() / 2))


def as_predictor(cells: pd.Series, animals: pd.Series | None = None) -> pd.Series:
    """A column that nobody has called a factor: numbers if it holds them, and labels otherwise."""
    if not is_text(cells):
        return cells
    if not holds_numbers(cells, animals):
        return as_labels(cells)
    try:
        return as_numbers(cells)
    except InputError as error:
        raise InputError(
            f"{error} If the column holds groups, write factor({cells.name}) in the formula, or "
            "name it under `design.factors` in a study."
        ) from None


def as_ids(cells: pd.Series) -> pd.Series:
    """Names of animals, litters or cages. Letter case is ignored, but `1.1` is not `1.10`."""
    return _one_spelling(_tidied(cells), (), by_value=False)


def as_labels(cells: pd.Series, levels: Sequence[str] = ()) -> pd.Series:
    """One spelling for each group: `Control` is `control`, `0.50` is `0.5`, and `F` is `female`.

    With `levels`, those are the spellings, and any other label is refused.
    """
    if not is_text(cells):
        return cells
    labels = _one_spelling(_tidied(cells, levels), levels, by_value=True)
    if levels:
        return labels
    _refuse_stray_unit(labels)
    if name_key(str(cells.name)) == "sex":
        found = labels.dropna().unique()
        sexes = {SEXES.get(each.casefold(), each) for each in found}
        if len(found) > min(len(sexes), 2):
            return to_sex(labels)
    return labels


def label_key(label: str, decimal: str | None = None) -> str:
    """What two spellings of one label share: `0.50 mg` and `0,5MG` both give `0.5mg`."""
    quantity = _quantity(label, decimal)
    return "".join(quantity) if quantity else id_key(label)


def id_key(name: str) -> str:
    """A name without letter case, and with é stored one way, whichever computer it was typed on."""
    return unicodedata.normalize("NFKC", name).casefold()


def find_label(label: str, known: Sequence[str]) -> str | None:
    """The one of `known` that `label` spells, exactly or else by `label_key`."""
    if label in known:
        return label
    found = [each for each in known if _strict_key(each) == _strict_key(label)]
    return found[0] if len(found) == 1 else None


def disagree(one: pd.Series, other: pd.Series, name: str = "") -> pd.Series:
    """Where two sources both give a value for the column `name`, and the values differ.

    Spellings of one label or number agree. The result has the index of `one`.
    """

    def keys(cells: pd.Series) -> pd.Series:
        if any(map(pd.api.types.is_datetime64_any_dtype, (one, other))):
            return (to_dates(without_marks(cells)) if is_text(cells) else cells).dt.normalize()
        cells = _tidied(cells)
        found = {label: _strict_key(label) for label in cells.dropna().unique()}
        if name_key(name) == "sex":
            found = {label: SEXES.get(key, key) for label, key in found.items()}
        return cells.map(found).astype("str")

    first, second = keys(one), keys(other.set_axis(one.index))
    return first.notna() & second.notna() & (first != second)


def lone_misspelling(labels: pd.Series) -> str | None:
    """A sentence on a label that occurs once and looks like a slip, or None.

    It is nearly another label, as `contorl` is `control`, or it is the only word among numbers.
    """
    counts = labels.value_counts().sort_index()
    shared = list(counts.index[counts > 1])
    words = list(counts.index[~counts.index.str.fullmatch(_NUMBER)])
    for label in counts.index[counts == 1]:
        digits = re.findall(r"\d+", label)
        alike = [name for name in shared if re.findall(r"\d+", name) == digits]
        if close := difflib.get_close_matches(label, alike, n=1, cutoff=0.8):
            doubt = f"Did you mean {close[0]!r}?"
        elif shared and words == [label] and label.casefold() not in CONTROL_LABELS:
            doubt = "The other labels are numbers."
        else:
            continue
        where = place(labels, labels.index[labels == label][0])
        return f"{where}: no other animal or session is {label!r}. {doubt}"
    return None


def _is_weight(heading: object) -> bool:
    """In a small study, weights such as `305 g` are as few as the levels of a dose."""
    return bool(re.search("weight|mass|^bw", name_key(str(heading))))


def _tidied(cells: pd.Series, labels: Iterable[str] = ()) -> pd.Series:
    return without_marks(as_text(cells).str.replace(r"\s+", " ", regex=True).str.strip(), labels)


def _one_spelling(cells: pd.Series, levels: Sequence[str], *, by_value: bool) -> pd.Series:
    decimal, counts = cells.attrs.get("decimal"), cells.value_counts().to_dict()

    def key(label: str) -> str:
        return label_key(label, decimal) if by_value else id_key(label)

    spellings = defaultdict(list)
    for label in levels or counts:
        spellings[key(label)].append(label)
    chosen = {}
    for line, label in cells.dropna().drop_duplicates().items():
        options = spellings[key(label)]
        if levels and label in options:
            chosen[label] = label
        elif levels and len(options) != 1:
            raise InputError(
                f"{place(cells, line)}: {label!r} is not one of {', '.join(levels)} "
                "(`design.levels` in study.toml). Correct the label or add it there."
            )
        elif levels:
            chosen[label] = options[0]
        elif by_value and _quantity(label, decimal):
            shortest = min(options, key=lambda each: (each[0] in ".,", len(each), each))
            chosen[label] = shortest.replace(",", ".") if decimal == "," else shortest
        elif len(options) > 1 and _is_genotype(label):
            raise InputError(
                f"{place(cells, line)}: {' and '.join(map(repr, sorted(options)))} differ only in "
                "letter case. Spell them alike or, if they are different groups, list them under "
                "`design.levels`."
            )
        else:
            chosen[label] = max(options, key=lambda each: (counts[each], each))
    return cells.map(chosen).astype("str")


def _quantity(label: str, decimal: str | None = None) -> tuple[str, str] | None:
    """The number that a label begins with, written one way, and the text after it."""
    if not (found := _QUANTITY.fullmatch(unicodedata.normalize("NFKC", label))):
        return None
    thousands = r"\." if decimal == "," else ","
    if re.fullmatch(rf"[1-9][0-9]{{0,2}}{thousands}[0-9]{{3}}", found[1]):
        return None  # It may be 1 or 1000, so it equals neither.
    number = Decimal(found[1].replace(",", ".")).normalize()
    return f"{number:f}", found[2].casefold().replace(" ", "")


def _refuse_stray_unit(labels: pd.Series) -> None:
    """`0.5 mg` beside `0.5` would be tested as a dose of its own."""
    first_lines = labels.dropna().drop_duplicates()
    quantities = {label: found for label in first_lines if (found := _quantity(label))}
    bare = {number: label for label, (number, unit) in quantities.items() if not unit}
    for label, (number, unit) in quantities.items():
        if number in bare and _UNIT.fullmatch(unit) and (" " in label or len(unit) > 1):
            raise InputError(
                f"{place(labels, first_lines.index[first_lines == label][0])}: {label!r} has a "
                f"unit, and {bare[number]!r} in the same column has none. Write them alike."
            )


def _strict_key(label: str) -> str:
    return label if _is_genotype(label) and not _quantity(label) else label_key(label)


def _is_genotype(label: str) -> bool:
    """Letter case carries the meaning in a genotype, such as Aa against aa."""
    return bool(re.fullmatch(r"(?:([a-z])/?\1)+|(\w+)/\2", label.casefold()))
