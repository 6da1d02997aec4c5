"""MED-PC text: sessions of header fields, lettered scalars and lettered arrays."""

import re
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour.errors import InputError
from behaviour.readers.cells import Column, Contents, Floats
from behaviour.readers.dates import join_date_time
from behaviour.readers.medpc_layouts import medpc_cells
from behaviour.readers.values import parse_numbers

_KEY_OR_COMMENT = re.compile(r"\n\r*(?:([A-Za-z][A-Za-z ]{0,30}):|\\)([^\n]*)")
_END_OF_ARRAY = -987.987
_EXPORT_AGAIN = "Copy the file again from the MED-PC computer."


@dataclass
class _Session:
    header: dict[str, str] = field(default_factory=dict)
    arrays: dict[str, Floats] = field(default_factory=dict)
    problem: str = ""


def is_medpc(text: str) -> bool:
    top = text[:5000].replace("\r", "\n")
    return bool(re.search(r"^Start Date: *\d", top, re.M) and re.search(r"^(MSN|Box):", top, re.M))


def read_medpc(text: str) -> Contents:
    sessions = _sessions("\n" + (text if "\n" in text else text.replace("\r", "\n")))
    headers, arrays = [s.header for s in sessions], [s.arrays for s in sessions]
    return Contents(
        format="medpc",
        # MED-PC writes 0 in a field that was left unset.
        animals=["" if h.get("Subject", "0") == "0" else h["Subject"] for h in headers],
        started=[join_date_time(h["Start Date"], h.get("Start Time", "")) for h in headers],
        programs=[(h.get("MSN", ""),) for h in headers],
        sizes=[sum(map(len, own.values())) for own in arrays],
        headers=headers,
        cells=partial(medpc_cells, headers, arrays),
        columns=lambda record: {name: Column.of(v) for name, v in arrays[record].items()},
        problems={record: s.problem for record, s in enumerate(sessions) if s.problem},
        date_order="month-first",
    )


def _sessions(text: str) -> list[_Session]:
    """`text` starts with a line break, so that every line follows one."""
    sessions: list[_Session] = []
    marks = list(_KEY_OR_COMMENT.finditer(text))
    line, counted = 0, 0
    for mark, end in zip(marks, [*(m.start() for m in marks[1:]), len(text)], strict=True):
        line, counted = line + text.count("\n", counted, mark.end()), mark.end()
        key, value, body = mark[1], mark[2].strip(), text[mark.end() : end]
        if key == "Start Date":
            sessions.append(_Session())
        if not sessions:
            continue
        try:
            _take(sessions[-1], key, value, body, line)
        except InputError as error:
            sessions[-1].problem = sessions[-1].problem or f"{error} {_EXPORT_AGAIN}"
    last = sessions[-1]
    if (
        not re.search(r"(\n\s*|[.,]\d{3,}[ \r]*|\n\\[^\n]*)\Z", text[-2000:])
        or "MSN" not in last.header
    ):
        line += text.count("\n", counted)
        last.problem = f"line {line}: the file stops part-way, so it was cut short. {_EXPORT_AGAIN}"
    return sessions


def _take(session: _Session, key: str | None, value: str, body: str, line: int) -> None:
    """Add one "key: value" line or comment, and the rows of numbers that follow it."""
    if key and key != "File" and (key in session.header or key in session.arrays):
        raise InputError(f"line {line}: {key} occurs twice, so a Start Date line is missing.")
    if key and len(key) == 1 and not value:
        session.arrays[key] = _array(body, line)
        return
    if key and len(key) == 1:
        session.header[key] = re.sub(r"[.,]0*$", "", value)
    elif key:
        session.header[key] = value
    if body.strip():
        raise InputError(f"line {line + 1}: {body.strip()[:40]!r} belongs to no array.")


def _array(body: str, line: int) -> Floats:
    """Rows such as "5: 1.000 2.000", each labelled with the index of its first value."""
    if not (stripped := body.replace(":", ": ").strip()):
        return np.zeros(0)
    words = pc.ascii_split_whitespace(pa.array([stripped], pa.large_string())).flatten()
    is_label = np.asarray(pc.ends_with(words, ":"))
    words = pc.ascii_rtrim(words, ":")
    try:
        numbers = words.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        numbers = parse_numbers(words, ",")
    labels = np.flatnonzero(is_label)
    wrong = ~np.isfinite(numbers)
    wrong[labels] |= numbers[labels] != labels - np.arange(len(labels))
    if wrong.any():
        at = int(np.argmax(wrong))
        due = f"the row labelled {at - is_label[:at].sum()}" if is_label[at] else "a number"
        line += max(int(is_label[: at + 1].sum()), 1)
        raise InputError(f"line {line}: expected {due} but found {words[at].as_py()[:40]!r}.")
    values = numbers[~is_label]
    return values[: np.argmax(np.append(values, _END_OF_ARRAY) == _END_OF_ARRAY)]
