"""Recognise a file by its content, whatever it is called."""

from collections.abc import Sequence
from pathlib import Path

from behaviour.errors import InputError
from behaviour.protocols.schema import Protocol
from behaviour.readers.cells import Contents
from behaviour.readers.source import read_content
from behaviour.readers.table import Table, read_grid
from behaviour.readers.trial_table import expected_headings, locate_table


def open_file(path: Path, name: str, protocols: Sequence[Protocol] = ()) -> Contents | Table:
    """A machine's file as sessions, or a table that a protocol has yet to split into them."""
    content = read_content(path, name)
    grid = read_grid(content, name, expected_headings(protocols))
    table = locate_table(grid, name, protocols)
    if not len(table.rows):
        raise InputError(f"{name} has no rows.")
    return table
