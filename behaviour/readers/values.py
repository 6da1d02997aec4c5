"""Numbers, dates and sexes, from the text that people type."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from behaviour.errors import InputError, file_error
from behaviour.readers.dates import DateOrder, parse_dates

MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>", "-", "–", "—", "."})

_MISSING = pc.SetLookupOptions(pa.array(sorted(MISSING_WORDS), pa.large_string()))
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?$"
SEXES = {
    "f": "female",
    "female": "female",
    "♀": "female",
    "m": "male",
    "male": "male",
    "♂": "male",
}


def is_missing(text: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(pc.utf8_lower(text), options=_MISSING))


def parse_numbers(text: pa.Array, decimal: str | None = None) -> NDArray[np.float64]:
    """NaN for what is not a number. `decimal` is "," if a comma is known to be a decimal mark."""
    # Boxes write digits alone, and in a small file the patterns cost more than all the rest.
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        text = _plain_numbers(text, decimal)
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _plain_numbers(text: pa.Array, decimal: str | None) -> pa.Array:
    """Each number as a program would write it, and null for the rest."""
    if pc.any(pc.match_substring_regex(text, r"\d\p{Zs}\d")).as_py():
        grouped = pc.match_substring_regex(text, r"^[-+]?\d{1,3}(\p{Zs}\d{3})+([.,]\d*)?$")
        text = pc.if_else(grouped, pc.replace_substring_regex(text, r"\p{Zs}", ""), text)
    if pc.any(pc.match_substring(text, ",")).as_py():
        text = _without_commas(text, decimal)
    text = pc.replace_substring(text, "−", "-")
    return pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)


def _without_commas(text: pa.Array, decimal: str | None) -> pa.Array:
    def some(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())

    def remove_groups(mark: str, point: str) -> pa.Array:
        pattern = rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{point}]\d*)?$"
        grouped = pc.match_substring_regex(text, pattern)
        return pc.if_else(grouped, pc.replace_substring(text, mark, ""), text)

    if decimal == "." or some(r"^[-+]?\d+,\d{3}[,.]\d+$"):
        return remove_groups(",", ".")
    if decimal == "," or some(r"^[-+]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}|\d[\d.]*\.\d{3}),\d+)$"):
        if some(r"\.\d{3},"):
            text = remove_groups(".", ",")
        return pc.replace_substring(text, ",", ".")
    unclear = text.filter(pc.match_substring_regex(text, r"^[-+]?\d+,\d{3}$"))
    if len(unclear):
        raise file_error(
            "bad_value",
            f"the comma in {unclear[0].as_py()!r} could mark decimals or thousands. Save numbers "
            'with a decimal point and no thousands mark, or set decimal = "," or "." in a '
            "protocol.",
        )
    return text


def to_numbers(values: pd.Series, *, decimal: str | None = None) -> pd.Series:
    """A column of `read_table` as floats. Decimal commas are read, and NA is missing."""
    text = _text(values)
    try:
        numbers = parse_numbers(text, decimal or values.attrs.get("decimal"))
    except InputError as error:
        raise InputError(f"{_place(values)}: {error}") from error
    _refuse(values, np.isnan(numbers), "is not a number. Correct it, or leave the cell empty")
    return pd.Series(numbers, index=values.index, name=values.name)


def to_dates(values: pd.Series, date_order: DateOrder | None = None) -> pd.Series:
    """A column of `read_table` as datetimes. 01/02/2024 is refused unless the order is known."""
    try:
        dates = parse_dates(_text(values).to_pylist(), date_order)
    except InputError as error:
        raise InputError(f"{_place(values)}: {error}") from error
    _refuse(values, np.isnat(dates), "is not a date. Write it like 2024-03-25")
    return pd.Series(dates, index=values.index, name=values.name)


def to_sex(values: pd.Series) -> pd.Series:
    """A column of `read_table` as "female" and "male". Number codes differ by lab: refused."""
    sexes = values.astype("str").str.strip(" .").str.casefold().map(SEXES).astype("str")
    _refuse(values, sexes.isna().to_numpy(), "is not a sex. Write female or male (or F or M)")
    return sexes


def _text(values: pd.Series) -> pa.Array:
    return pa.array(values.astype("str").str.strip().fillna("").tolist(), pa.large_string())


def _place(values: pd.Series, line: object = None) -> str:
    parts = [values.attrs.get("file"), "" if line is None else f"line {line}"]
    return ", ".join([*filter(None, parts), f"column {values.name!r}"])


def _refuse(values: pd.Series, unread: NDArray[np.bool_], complaint: str) -> None:
    bad = np.flatnonzero(unread & ~is_missing(_text(values)))
    if len(bad):
        place = _place(values, values.index[bad[0]])
        raise InputError(f"{place}: {values.iloc[bad[0]]!r} {complaint}.")
