"""Apply one key of a protocol's [trials] to the rows: two cases, a label, or a latency."""

import unicodedata

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from behaviour.protocols.schema import (
    SECONDS_PER_UNIT,
    Code,
    Codes,
    Coding,
    LabelCoding,
    LatencyKeys,
    Name,
    SideCoding,
    Tests,
)
from behaviour.readers.identity import canonical
from behaviour.readers.rows import RawRows, TextColumn
from behaviour.readers.sheet import Floats, Indices, Mask

# 1 for left or yes, 0 for right or no, and UNKNOWN.
Cases = NDArray[np.int8]
UNKNOWN = -1
# Texts, with "" where there is none.
Texts = NDArray[np.object_]

YES: Codes = (1, "yes", "y", "true", "t")
NO: Codes = (0, -1, "no", "n", "false", "f")
SIDE_WORDS = ("left", "l", "right", "r")

# A spreadsheet or a program may write a 1 or a 0 in any of these ways.
_SAME_TRUTH: tuple[Codes, ...] = ((1, "true", "yes"), (0, "false", "no"))
_TRUTH_OF: dict[str, Code] = {">0": 1, ">=1": 1, "<=0": 0, "<1": 0}
_NOTHING: Codes = ("<=0", *NO, "none", "off")
_ZERO_WITH_TEXT = r"0[0:.,]* ?[^0-9]*"  # as in 00:00:00 and "0 pellets"
# In a column of `forced`, a side is the one that was offered. An F with no T could be either.
_FORCED: dict[str, Tests] = {
    "yes": (*YES, "forced", "force", "x", *SIDE_WORDS),
    "no": (0, -1, "no", "n", "false", "free", "none"),
}
_OMISSION_WORDS = ("omission", "omitted", "omit", "none", "no response", "miss", "missed")
_TIE_WORDS = ("none", "neither", "both", "tie", "equal", "same")
# What a key's column may say in place of an empty cell.
_BLANK_WORDS = {
    "choice": _OMISSION_WORDS,
    "chosen_stimulus": _OMISSION_WORDS,
    "correct_side": _TIE_WORDS,
    "correct_stimulus": _TIE_WORDS,
}
# HDDM and other programs write these where a response was not timed.
_UNTIMED_S = (999, 9999)


def decode_cases(
    raw: RawRows, coding: Coding | None, key: str, needed: Mask | None = None
) -> Cases:
    """Which case holds on each row. A code that is neither fails its session where `needed`."""
    result = np.full(len(raw.record), UNKNOWN, np.int8)
    if coding is None:
        return result
    column = None if coding.column is None else raw.column(coding.column)
    cases = coding.cases
    if column is not None and not any(cases.values()):
        cases = _usual_codes(coding, column, key)
    (one, ones), (other, others) = cases.items()
    first, second = _passes(raw, column, ones), _passes(raw, column, others)
    if not others or not ones:  # only one case is described, and the rest are the other
        first, second = (first, ~first) if ones else (~second, second)
    needed = np.ones(len(result), bool) if needed is None else needed
    raw.fail(
        first & second & needed,
        f"`{key}` is both {one} and {other}. Correct `{key}` in the protocol's [trials].",
        "protocol_misfit",
        key,
    )
    if column is not None:
        raw.fail(
            ~(first | second | _is_blank(column, key)) & needed,
            lambda row: (
                f"{coding.column!r} is {column.text(row)!r}, which is neither {one} "
                f"({_listed(ones)}) nor {other} ({_listed(others)}). Correct the cell, or give the "
                f"codes in a protocol: {key} = {{ column = ..., {one} = ..., {other} = ... }}."
            ),
            column=key,
        )
    result[first], result[second] = 1, 0
    return result


def is_yes(raw: RawRows, coding: Coding | None, key: str) -> Mask:
    """The rows that a key such as `omitted` marks. An empty cell marks nothing."""
    return decode_cases(raw, coding, key) == 1


def decode_labels(
    raw: RawRows, coding: LabelCoding | None, key: str, needed: Mask | None = None
) -> Texts:
    """Each row's label: the name of the case that holds, or else the cell's text in lower case."""
    labels = np.full(len(raw.record), "", object)
    if coding is None:
        return labels
    needed = np.ones(len(labels), bool) if needed is None else needed
    column = None if coding.column is None else raw.column(coding.column)
    holds = {name: _passes(raw, column, tests) for name, tests in coding.cases.items()}
    for name, rows in holds.items():
        labels[rows] = _label(name)
    raw.fail(
        (sum(holds.values()) > 1) & needed,
        lambda row: (
            f"`{key}` is both {' and '.join(name for name in holds if holds[name][row])}. "
            f"Correct `{key}` in the protocol's [trials]."
        ),
        "protocol_misfit",
        key,
    )
    if column is None:
        return labels
    blank = _is_blank(column, key)
    if not holds:
        texts = np.array([_label(text) for text in column.levels.to_pylist()], object)
        return np.where(blank, labels, texts[column.index])
    raw.fail(
        (labels == "") & ~blank & needed,
        lambda row: (
            f"{coding.column!r} is {column.text(row)!r}, which is not a code of "
            f"{' or '.join(holds)}. Correct the cell, or add it to `{key}` in the protocol."
        ),
        column=key,
    )
    return labels


def _label(text: str) -> str:
    return canonical(unicodedata.normalize("NFKC", text))


def _is_blank(column: TextColumn, key: str) -> Mask:
    if key in _BLANK_WORDS:
        return column.missing | column.matches(_BLANK_WORDS[key])
    return column.missing


def _usual_codes(coding: Coding, column: TextColumn, key: str) -> dict[str, Tests]:
    """The codes of a key for which the protocol gives only a column."""
    if not isinstance(coding, SideCoding):
        is_forced = key == "forced" and column.words() != {"t", "f"}
        return _FORCED if is_forced else {"yes": YES, "no": NO}
    # 1 and 2 are left and right by custom. Beside a 0 or a -1, a 1 could be either.
    if column.matches(["<1", ">2"]).any() or column.words() & {"true", "yes"}:
        return {"left": ("left", "l"), "right": ("right", "r")}
    return {"left": ("left", "l", 1), "right": ("right", "r", 2)}


def _listed(tests: Tests) -> str:
    return ", ".join(map(str, tests))


def _passes(raw: RawRows, column: TextColumn | None, tests: Tests) -> Mask:
    passes = np.zeros(len(raw.record), bool)
    codes: list[Code] = []
    for test in tests:
        if isinstance(test, dict):
            each = [raw.column(name).matches(_spellings(wanted)) for name, wanted in test.items()]
            passes |= np.logical_and.reduce(each)
        elif column is None:
            passes |= _happened(raw, test if isinstance(test, int) else str(test))
        else:
            codes.append(test)
    return passes if column is None else passes | column.matches(_spellings(tuple(codes)))


def _spellings(codes: Codes) -> Codes:
    """The codes, and the other ways of writing any true or false among them."""
    given = {_TRUTH_OF.get(str(code), code) for code in codes}
    given = {code.lower() if isinstance(code, str) else code for code in given}
    return (*codes, *(code for same in _SAME_TRUTH if given & set(same) for code in same))


def _happened(raw: RawRows, name: Name) -> Mask:
    """Whether a column records something: a count, a time or a mark, and not 0, no or False."""
    column = raw.column(name)
    if (positive := column.is_positive()) is not None:
        return positive
    nothing = column.missing | column.matches(_NOTHING) | column.fullmatches(_ZERO_WITH_TEXT)
    # One word beside empty cells is a tick. Beside another word or a number, it could be either.
    marks = column.words() - {*_NOTHING, *SIDE_WORDS}
    has_rival = len(marks) > 1 or column.matches([">0"]).any()
    if has_rival and (unknown := marks - set(YES)):
        raw.fail(
            column.matches(sorted(unknown)),
            lambda row: (
                f"{name!r} is {column.text(row)!r}, which could mean yes or no. Give its codes in "
                "the protocol: { column = ..., yes = ..., no = ... }."
            ),
            column=name,
        )
    return ~nothing


def agree(one: Cases, other: Cases) -> Cases:
    """Any two of choice, correct side and correctness give the third in this way."""
    return np.where((one == UNKNOWN) | (other == UNKNOWN), UNKNOWN, one == other).astype(np.int8)


def either(given: Cases, derived: Cases) -> Cases:
    return np.where(given == UNKNOWN, derived, given)


def as_cases(labels: Texts, first: Texts | str, second: Texts | str) -> Cases:
    cases = np.select([labels == "", labels == first, labels == second], [UNKNOWN, 1, 0], UNKNOWN)
    return cases.astype(np.int8)


def two_names(raw: RawRows, labels: list[Texts], what: str) -> tuple[Texts, Texts]:
    """On each row, the two names that its session uses, in the order first met.

    A session with a third fails. One that names a single alternative gets "other" for the second.
    """
    met = pd.DataFrame({"record": np.tile(raw.record, len(labels)), "name": np.concatenate(labels)})
    met = met[met["name"] != ""].drop_duplicates()
    place = met.groupby("record").cumcount()
    first, second = (_on_rows(met[place == number], raw.record) for number in (0, 1))
    third = np.full(len(raw.record), "", object)
    for each in labels:
        third = np.where((each != "") & (each != first) & (each != second), each, third)
    raw.fail(
        third != "",
        lambda row: (
            f"{third[row]!r} is a third beside the {what} {first[row]!r} and {second[row]!r}, "
            "and a session has two. Correct the cell, or give the codes in a protocol."
        ),
    )
    return first, np.where((second == "") & (first != ""), "other", second)


def _on_rows(names: pd.DataFrame, record: Indices) -> Texts:
    return names.set_index("record")["name"].reindex(record, fill_value="").to_numpy(object)


def decode_latency(raw: RawRows, latency: LatencyKeys | None, key: str) -> Floats:
    """Seconds, or NaN where the step did not happen or was not timed."""
    if latency is None:
        return np.full(len(raw.record), np.nan)
    unit = latency.unit or raw.tick_s
    tick_s = SECONDS_PER_UNIT[unit] if isinstance(unit, str) else unit
    if latency.column:
        columns = [raw.numbers(name) for name in latency.column]
        untimed = [(each < 0) | (np.isin(each, _UNTIMED_S) & (tick_s == 1)) for each in columns]
        ticks = _first_given(list(np.where(untimed, np.nan, columns)))
        ticks[ticks == 0] = np.nan
        raw.findings.note(
            raw.record[np.any(untimed, axis=0) & np.isnan(ticks)],
            f"Values of `{key}` that are negative, 999 or 9999, which count as missing",
        )
    else:
        start, end = (_first_time(raw, names) for names in (latency.start, latency.end))
        ticks = np.where((end != 0) | raw.zero_is_a_time, end - start, np.nan)
        raw.fail(
            ticks < 0,
            lambda row: f"`{key}` comes out as {ticks[row]:g}. Check its columns in the protocol.",
            column=key,
        )
    return np.round(ticks * tick_s, 6)


def _first_time(raw: RawRows, names: tuple[Name, ...]) -> Floats:
    times = [raw.times(name) for name in names]
    return np.fmin.reduce(times) if raw.zero_is_a_time else _first_given(times)


def _first_given(columns: list[Floats]) -> Floats:
    result = columns[0].copy()
    for column in columns[1:]:
        result = np.where(np.isnan(result) | ((result == 0) & ~np.isnan(column)), column, result)
    return result
