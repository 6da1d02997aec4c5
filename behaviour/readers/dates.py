"""Dates as machines and people write them. The order of day and month is never guessed."""

import re
import warnings
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from behaviour.errors import file_error

DateOrder = Literal["day-first", "month-first"]

_YEAR_LAST = re.compile(r"(?<![\d:/.-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)")
_EXCEL_SERIAL = re.compile(r"[2-6]\d{4}([.,]\d+)?")
_EXCEL_EPOCH = datetime(1899, 12, 30)
_TWO_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


def parse_dates(texts: Sequence[str], order: DateOrder | None) -> NDArray[np.datetime64]:
    """Clock time as written, to the second; NaT for what is not a whole date.

    With no `order`, one date such as 25/03/2024 settles it for all of `texts`.
    """
    distinct = dict.fromkeys(texts)
    order = _settle_order(distinct, order)
    parsed = {text: _parse(text, order) for text in distinct}
    return np.array([parsed[text] for text in texts], dtype="datetime64[s]")


def _settle_order(texts: Iterable[str], stated: DateOrder | None) -> DateOrder:
    proof: dict[DateOrder, str] = {}
    unclear = None
    for match in filter(None, map(_YEAR_LAST.search, texts)):
        first, second = int(match[1]), int(match[3])
        if second <= 12 < first <= 31 or (match[2] == "." and second <= 12 and not stated):
            proof.setdefault("day-first", match[0])  # no locale writes month.day.year
        elif first <= 12 < second <= 31:
            proof.setdefault("month-first", match[0])
        elif first != second and max(first, second) <= 12:
            unclear = unclear or match[0]
    if len(proof) == 2:
        raise file_error(
            "bad_date",
            f"{proof['day-first']!r} has the day first but {proof['month-first']!r} has the month "
            "first. Write all dates one way, best as 2024-03-25.",
        )
    if stated and proof and stated not in proof:  # the dates that fit it would be wrong too
        raise file_error(
            "bad_date",
            f"{next(iter(proof.values()))!r} is not a {stated} date. Correct the dates or "
            "date_order; a protocol can set a date_order for its own files.",
        )
    if unclear and not (proof or stated):
        raise file_error(
            "ambiguous_date",
            f"the date {unclear!r} could have the day or the month first. Set date_order to "
            '"day-first" or "month-first" (--date-order on the command line).',
        )
    return stated or next(iter(proof), "day-first")


def _parse(text: str, order: DateOrder) -> datetime | None:
    if not text or len(text) > 60:
        return None
    if _EXCEL_SERIAL.fullmatch(text):
        return _EXCEL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    if match := _YEAR_LAST.search(text):
        day, month = (match[1], match[3]) if order == "day-first" else (match[3], match[1])
        year = int(match[4])
        year += 0 if len(match[4]) == 4 else 2000 if year < 70 else 1900
        if int(month) > 12:
            return None
        text = f"{text[: match.start()]}{year:04}-{month:0>2}-{day:0>2}{text[match.end() :]}"
    elif text.isdigit() and len(text) != 8:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return _parse_words(text)
    return moment.replace(tzinfo=None) if 1900 < moment.year < 2200 else None


def _parse_words(text: str) -> datetime | None:
    """Spellings such as 15-Apr-2019 2:24 p.m. Two defaults show up a missing day or year."""
    if not re.search(r"[A-Za-z]{3}|^\d{4}\D", text):
        return None  # bare numbers in an order that nothing states
    try:
        with warnings.catch_warnings(action="ignore"):
            one, other = (
                parser.parse(text, default=default, ignoretz=True) for default in _TWO_DEFAULTS
            )
    except (ValueError, ArithmeticError):
        return None
    return one if one == other and 1900 < one.year < 2200 else None


def day_of(stamp: str) -> str:
    """A date without its time of day."""
    return re.sub(r"[ tT]\d{1,2}:\d\d.*", "", stamp)


def join_date_time(date: str, time: str) -> str:
    """Excel gives a date a time of midnight, which a separate time then replaces."""
    return f"{day_of(date)} {time}" if date and time else date
