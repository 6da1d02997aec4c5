"""The registry of file formats. A file is recognised by its content, whatever it is called."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from behaviour.errors import InputError, file_error
from behaviour.names import listing, suggestion
from behaviour.protocols.schema import FORMAT_SECTIONS, Protocol
from behaviour.readers.file_format import FileFormat, InputFile, RawFile
from behaviour.readers.formats.abet_events import ABET_EVENTS
from behaviour.readers.formats.abet_report import ABET_REPORT
from behaviour.readers.formats.klimbic import KLIMBIC
from behaviour.readers.formats.medpc import MEDPC
from behaviour.readers.formats.prt_text import PRT_TEXT
from behaviour.readers.formats.trial_table import TRIAL_TABLE

# In the order in which they are tried. Those that look only at the text come before those that
# split it into cells, which can fail, and a table takes whatever is left.
FORMATS = [MEDPC, PRT_TEXT, KLIMBIC, ABET_EVENTS, ABET_REPORT, TRIAL_TABLE]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsed rows and XML have no cycles, and the search for cycles slows as they grow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def open_file(path: Path, protocols: Sequence[Protocol] = ()) -> tuple[FileFormat, RawFile]:
    """A file's format and its sessions. A table needs `protocols` to be split into them."""
    file = InputFile(path, protocols)
    for file_format in FORMATS:
        if (raw_file := file_format.read(file)) is None:
            continue
        if not raw_file.animals:
            raise file_error(
                "empty_file",
                "it holds no sessions: nothing follows its header. Check that it is a session "
                "file, and export it again.",
            )
        if others := list(file.other_sheets()):
            raw_file.notes.append(f"Sheets that are not read: {listing(others)}.")
        return file_format, raw_file
    raise file_error(
        "not_a_session_file",
        f"it is XML of the kind <{getattr(file.xml, 'tag', '')[:40]}>, not an ABET II export "
        "(<AbetSession> or <LiEvent>). Export the raw data or an analysis report.",
    )


def check_protocol(protocol: Protocol) -> None:
    """Refuse a protocol whose `format` is unknown, or whose sections do not suit that format."""
    known = {file_format.name: file_format for file_format in FORMATS}
    where = f"The protocol {protocol.name!r}"
    if (file_format := known.get(protocol.format)) is None:
        raise InputError(
            f"{where}: there is no `format` {protocol.format!r}."
            f"{suggestion(protocol.format, known)} Choose from: {', '.join(known)}."
        )
    for section in FORMAT_SECTIONS:
        is_given = getattr(protocol, section) is not None
        if section in file_format.needs and not is_given:
            raise InputError(
                f"{where}: the format {protocol.format!r} needs the section [{section}]."
            )
        if is_given and section not in (*file_format.needs, *file_format.allows):
            raise InputError(
                f"{where}: [{section}] does not apply to the format {protocol.format!r}."
            )
