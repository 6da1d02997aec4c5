"""Recognise a file by its content, whatever it is called."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from behaviour.errors import InputError
from behaviour.protocols.schema import Protocol
from behaviour.readers.abet_events import events_of_xml, find_events, read_abet_events
from behaviour.readers.abet_report import grid_of_report_xml, read_abet_report, report_header
from behaviour.readers.cells import Contents
from behaviour.readers.klimbic import is_klimbic, read_klimbic
from behaviour.readers.medpc import is_medpc, read_medpc
from behaviour.readers.prt_text import is_prt_text, read_prt_text
from behaviour.readers.table import Table, read_grid
from behaviour.readers.trial_table import expected_headings, fitting_protocols, locate_table
from behaviour.source import read_content


def open_file(path: Path, name: str, protocols: Sequence[Protocol] = ()) -> Contents | Table:
    """A machine's file as sessions, or a table that a protocol has yet to split into them."""
    opened = _open(read_content(path, name), name, protocols)
    if not len(opened.rows if isinstance(opened, Table) else opened.animals):
        first = ", ".join(opened.names)[:80] if isinstance(opened, Table) else ""
        raise InputError(
            f"{name} holds no sessions: nothing follows its header{first and f' ({first!r})'}. "
            "Check that it is a session file, and export it again."
        )
    return opened


def _open(content: str | bytes, name: str, protocols: Sequence[Protocol]) -> Contents | Table:
    if isinstance(content, str):
        if content[:1000].lstrip().startswith("<"):
            with _collector_paused():
                return _read_xml(content, name)
        if is_medpc(content):
            return read_medpc(content)
        if is_prt_text(content):
            return read_prt_text(content)
    grid = read_grid(content, name, expected_headings(protocols))
    if is_klimbic(grid):
        return read_klimbic(grid)
    if events := find_events(grid):
        return read_abet_events(*events, name)
    header = report_header(grid)
    # A table of trials may well have kept ABET II's headings for its schedule and date.
    if header is not None and not fitting_protocols(grid.row(header), protocols):
        return read_abet_report(grid, header, name)
    return locate_table(grid, name, protocols)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """An XML tree has no cycles, and searching it for them costs more the larger it grows."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _read_xml(text: str, name: str) -> Contents:
    if "<!DOCTYPE" in text:  # entities can be declared nowhere else, so none is ever expanded
        raise InputError(
            f"{name} declares a DOCTYPE, which no ABET II export does, so it is not read. "
            "Export the session again as XML or CSV."
        )
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(
            f"{name} is cut short or is not XML ({error}). Export the session again."
        ) from error
    if root.tag == "AbetSession":
        return read_abet_events(*events_of_xml(root), name)
    if root.tag == "LiEvent":
        return read_abet_report(grid_of_report_xml(root), 0, name)
    raise InputError(
        f"{name} is XML of the kind <{root.tag[:40]}>, not an ABET II export (<AbetSession> or "
        "<LiEvent>). Export the raw data or an analysis report."
    )
