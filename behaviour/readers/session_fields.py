"""What a protocol says about a session as a whole: its animal, date, label and factors."""

from typing import Any

import numpy as np

from behaviour.protocols.schema import Factor, Name, Protocol
from behaviour.protocols.task_keys import RICH
from behaviour.readers.cells import Cells, Column, Contents
from behaviour.readers.coding import decode_labels
from behaviour.readers.dates import join_date_time
from behaviour.readers.grid import Indices
from behaviour.readers.identity import file_stem, session_label, session_order

Fields = dict[str, Any]

# As a factor, it keeps a fit from carrying what was learned across a change of the rich stimulus.
RICH_FACTOR = "rich_was"


def factor_names(protocol: Protocol) -> list[str]:
    return [*protocol.factors, *[RICH_FACTOR] * (RICH in protocol.trials.own.text)]


def read_fields(
    contents: Contents, cells: Cells, records: Indices, protocol: Protocol, file_name: str
) -> list[Fields]:
    """The session's columns, for each of `records`. Faults go to `cells.problems`."""
    session = protocol.session

    def values(name: Name | None) -> list[str]:
        return [""] * len(records) if name is None else cells.session_values(name, records)

    columns: dict[str, list[Any]] = {"animal": [contents.animals[record] for record in records]}
    if contents.format != "table":  # a table was split into sessions by these already
        if session.animal is not None:
            columns["animal"] = values(session.animal)
        if session.date is not None:
            columns["started"] = list(
                map(join_date_time, values(session.date), values(session.time))
            )
    if session.animal_in_file_name:
        match = session.animal_in_file_name.search(file_stem(file_name))
        columns["animal"] = [(match[match.lastindex or 0] if match else "")] * len(records)
    for record in records[Column.of([animal or "" for animal in columns["animal"]]).missing]:
        cells.problems.setdefault(
            record,
            "no animal is named. Fill in the ID, or set `animal` or `animal_in_file_name` in the "
            "protocol's [session].",
        )

    keys = [key for key in dict.fromkeys([session.timepoint, *session.keys]) if key is not None]
    key_values = {key: values(key) for key in keys}
    per_session = [[key_values[key][at] for key in keys] for at in range(len(records))]
    columns["label"] = [session_label(list(map(str, keys)), own) for own in per_session]
    # A time point's name ("post", "pre") says nothing of its order.
    skipped = int(session.timepoint is not None and session.timepoint not in session.keys)
    columns["order"] = [session_order(own[skipped:]) for own in per_session]
    columns["timepoint"] = [text or None for text in values(session.timepoint)]
    for name, factor in protocol.factors.items():
        columns[name] = _levels(cells, records, name, factor)
    if coding := protocol.trials.own.text.get(RICH):
        labels = decode_labels(cells, coding, RICH, np.zeros(len(cells.record), bool))
        named = dict(zip(cells.record[labels != ""][::-1], labels[labels != ""][::-1], strict=True))
        columns[RICH_FACTOR] = [named.get(record) for record in records]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _levels(cells: Cells, records: Indices, name: str, factor: Factor) -> list[str | None]:
    texts = cells.session_values(factor.column, records)
    if not factor.levels:
        return [text or None for text in texts]
    column = Column.of(texts)
    levels: list[str | None] = [None] * len(texts)
    for level, codes in factor.levels.items():
        for at in np.flatnonzero(column.matches(codes)):
            levels[at] = levels[at] or level
    for at in np.flatnonzero(~column.missing):
        if levels[at] is None:
            cells.problems.setdefault(
                records[at],
                f"{factor.column!r} is {texts[at]!r}, which is no level of the factor {name!r}. "
                "Correct it, or add it to the factor's `levels` in the protocol.",
            )
    return levels
