"""MED-PC text: sessions of header fields, lettered scalars and lettered arrays."""

import re
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour.errors import InputError, file_error
from behaviour.protocols.schema import BLANK
from behaviour.protocols.starter import KEYS_BY_EVENT
from behaviour.readers.dates import join_date_time
from behaviour.readers.file_format import FileFormat, InputFile, RawFile
from behaviour.readers.formats.medpc_arrays import rows_of_arrays
from behaviour.readers.rows import TextColumn
from behaviour.readers.sheet import Floats
from behaviour.readers.values import parse_numbers
from behaviour.reasons import Reason, reason_of

_KEY_OR_COMMENT = re.compile(r"\n\r*(?:([A-Za-z][A-Za-z ]{0,30}):|\\)([^\n]*)")
_END_OF_ARRAY = -987.987
_COPY_AGAIN = "Copy the file again from the MED-PC computer."


@dataclass
class _Session:
    header: dict[str, str] = field(default_factory=dict)
    arrays: dict[str, Floats] = field(default_factory=dict)
    problem: Reason | None = None


def _read(file: InputFile) -> RawFile | None:
    top = file.text[:5000].replace("\r", "\n")
    first = re.search(r"^Start Date: *\d", top, re.M)
    if not (first and re.search(r"^(MSN|Box):", top, re.M)):
        return None
    text = file.text if "\n" in file.text else file.text.replace("\r", "\n")
    sessions = _sessions("\n" + text)
    notes = []
    if re.search(r"^ *(\d+|[A-Z]):\s", top[: first.start()], re.M):
        notes.append("Values before the first Start Date belong to no session, and are not read.")
    headers, arrays = [s.header for s in sessions], [s.arrays for s in sessions]
    return RawFile(
        # MED-PC writes 0 in a field that was left unset.
        animals=["" if h.get("Subject", "0") == "0" else h["Subject"] for h in headers],
        started=[join_date_time(h["Start Date"], h.get("Start Time", "")) for h in headers],
        programs=[(h.get("MSN", ""),) for h in headers],
        sizes=[sum(map(len, own.values())) for own in arrays],
        headers=headers,
        rows=partial(rows_of_arrays, headers, arrays),
        columns=lambda record: {name: TextColumn.of(v) for name, v in arrays[record].items()},
        problems={record: s.problem for record, s in enumerate(sessions) if s.problem},
        notes=notes,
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
            sessions[-1].problem = sessions[-1].problem or reason_of(error)
    last = sessions[-1]
    if (
        not re.search(r"(\n\s*|[.,]\d{3,}[ \r]*|\n\\[^\n]*)\Z", text[-2000:])
        or "MSN" not in last.header
    ):
        line += text.count("\n", counted)
        detail = f"the file stops part-way, so it was cut short. {_COPY_AGAIN}"
        last.problem = Reason("cut_short", detail=detail, line=line)
    return sessions


def _take(session: _Session, key: str | None, value: str, body: str, line: int) -> None:
    """Add one "key: value" line or comment, and the rows of numbers that follow it."""
    if key and key != "File" and (key in session.header or key in session.arrays):
        raise _damaged(line, f"{key} occurs twice, so a Start Date line is missing")
    if key and len(key) == 1 and not value:
        session.arrays[key] = _array(body, line)
        return
    if key and len(key) == 1:
        session.header[key] = re.sub(r"[.,]0*$", "", value)
    elif key:
        session.header[key] = value
    if body.strip():
        raise _damaged(line + 1, f"{body.strip()[:40]!r} belongs to no array")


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
        raise _damaged(line, f"expected {due} but found {words[at].as_py()[:40]!r}")
    values = numbers[~is_label]
    return values[: np.argmax(np.append(values, _END_OF_ARRAY) == _END_OF_ARRAY)]


def _damaged(line: int, fault: str) -> InputError:
    return file_error("damaged", f"{fault}. {_COPY_AGAIN}", line)


MEDPC = FileFormat(
    name="medpc",
    read=_read,
    part="array",
    needs=("medpc",),
    allows=("events",),
    starter=f"""[medpc]
encoding = "time.code" # or "code+time", "parallel", "records", "blocks"
array = "{BLANK}"
# length = "{BLANK}" # the variable that counts the values in use
tick_s = 1 # seconds in one unit of time

[events]
start = "{BLANK}" # the code that opens a trial
""",
    starter_keys=KEYS_BY_EVENT,
)
