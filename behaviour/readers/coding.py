"""Apply one key of a protocol's [trials] to the rows."""

import unicodedata

import numpy as np
from numpy.typing import NDArray

from behaviour.protocols.schema import (
    SECONDS_PER_UNIT,
    Code,
    Coding,
    Labels,
    Latency,
    Name,
    Sides,
    Tests,
)
from behaviour.readers.cells import Cells, Column, Floats
from behaviour.readers.grid import Mask
from behaviour.readers.identity import canonical

# 1 for left or yes, 0 for right or no, and UNKNOWN.
Cases = NDArray[np.int8]
UNKNOWN = -1
# Texts, with "" where there is none.
Texts = NDArray[np.object_]

_YES_NO: dict[str, Tests] = {
    "yes": (1, "yes", "y", "true", "t"),
    "no": (0, -1, "no", "n", "false", "f"),
}
_SIDE_WORDS: dict[str, Tests] = {"left": ("left", "l"), "right": ("right", "r")}
_OMISSION_WORDS = ("omission", "omitted", "omit", "none", "no response", "miss", "missed")


def decode_cases(
    cells: Cells, coding: Coding | None, key: str, needed: Mask | None = None
) -> Cases:
    """Which case holds on each row. A code that is neither fails its session where `needed`."""
    result = np.full(len(cells.record), UNKNOWN, np.int8)
    if coding is None:
        return result
    column = None if coding.column is None else cells.column(coding.column)
    cases = coding.cases
    if column is not None and not any(cases.values()):
        cases = _usual_sides(column) if isinstance(coding, Sides) else _YES_NO
    (one, ones), (other, others) = cases.items()
    first, second = _passes(cells, column, ones), _passes(cells, column, others)
    if not others or not ones:  # only one case is described, and the rest are the other
        first, second = (first, ~first) if ones else (~second, second)
    needed = np.ones(len(result), bool) if needed is None else needed
    cells.fail(
        first & second & needed,
        lambda _: f"`{key}` is both {one} and {other}. Correct `{key}` in the protocol's [trials].",
    )
    if column is not None:
        blank = column.missing | (key == "choice" and column.matches(_OMISSION_WORDS))
        cells.fail(
            ~(first | second | blank) & needed,
            lambda row: (
                f"{coding.column!r} is {column.text(row)!r}, which is neither {one} "
                f"({_codes(ones)}) nor {other} ({_codes(others)}). Correct the cell, or give the "
                f"codes in a protocol: {key} = {{ column = ..., {one} = ..., {other} = ... }}."
            ),
        )
    result[first], result[second] = 1, 0
    return result


def decode_labels(
    cells: Cells, coding: Labels | None, key: str, needed: Mask | None = None
) -> Texts:
    """Each row's label: the name of the case that holds, or else the cell's text in lower case."""
    labels = np.full(len(cells.record), "", object)
    if coding is None:
        return labels
    needed = np.ones(len(labels), bool) if needed is None else needed
    column = None if coding.column is None else cells.column(coding.column)
    holds = {name: _passes(cells, column, tests) for name, tests in coding.cases.items()}
    for name, rows in holds.items():
        labels[rows] = _label(name)
    cells.fail(
        (sum(holds.values()) > 1) & needed,
        lambda row: (
            f"`{key}` is both {' and '.join(name for name in holds if holds[name][row])}. "
            f"Correct `{key}` in the protocol's [trials]."
        ),
    )
    if column is None:
        return labels
    blank = column.missing | (
        key in ("choice", "chosen_stimulus") and column.matches(_OMISSION_WORDS)
    )
    if not holds:
        texts = np.array([_label(text) for text in column.levels.to_pylist()], object)
        return np.where(blank, labels, texts[column.index])
    cells.fail(
        (labels == "") & ~blank & needed,
        lambda row: (
            f"{coding.column!r} is {column.text(row)!r}, which is not a code of "
            f"{' or '.join(holds)}. Correct the cell, or add it to `{key}` in the protocol."
        ),
    )
    return labels


def _label(text: str) -> str:
    return canonical(unicodedata.normalize("NFKC", text))


def _usual_sides(column: Column) -> dict[str, Tests]:
    """1 and 2 are left and right by custom. Beside a 0 or a -1, a 1 could be either."""
    if column.matches(["<1", ">2"]).any():
        return _SIDE_WORDS
    return {side: (*words, code) for code, (side, words) in enumerate(_SIDE_WORDS.items(), 1)}


def _codes(tests: Tests) -> str:
    return ", ".join(map(str, tests))


def _passes(cells: Cells, column: Column | None, tests: Tests) -> Mask:
    passes = np.zeros(len(cells.record), bool)
    codes: list[Code] = []
    for test in tests:
        if isinstance(test, dict):
            each = [cells.column(name).matches(wanted) for name, wanted in test.items()]
            passes |= np.logical_and.reduce(each)
        elif column is None:
            passes |= cells.column(test if isinstance(test, int) else str(test)).is_set()
        else:
            codes.append(test)
    return passes if column is None else passes | column.matches(codes)


def decode_latency(cells: Cells, latency: Latency | None, key: str) -> Floats:
    """Seconds, or NaN where the step did not happen."""
    if latency is None:
        return np.full(len(cells.record), np.nan)
    if latency.column:
        ticks = _first_given([cells.numbers(name) for name in latency.column])
        ticks[ticks == 0] = np.nan
    else:
        start, end = (_first_time(cells, names) for names in (latency.start, latency.end))
        ticks = np.where((end != 0) | cells.zero_is_a_time, end - start, np.nan)
    cells.fail(
        ticks < 0,
        lambda row: f"`{key}` comes out as {ticks[row]:g}. Check its columns in the protocol.",
    )
    unit = latency.unit or cells.tick_s
    return np.round(ticks * (SECONDS_PER_UNIT[unit] if isinstance(unit, str) else unit), 6)


def _first_time(cells: Cells, names: tuple[Name, ...]) -> Floats:
    times = [cells.times(name) for name in names]
    return np.fmin.reduce(times) if cells.zero_is_a_time else _first_given(times)


def _first_given(columns: list[Floats]) -> Floats:
    result = columns[0].copy()
    for column in columns[1:]:
        result = np.where(np.isnan(result) | ((result == 0) & ~np.isnan(column)), column, result)
    return result
