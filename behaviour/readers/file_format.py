"""What a format's module is given, and what it hands back.

A format only parses its container into sessions and rows. A protocol gives the rows their meaning.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

from behaviour.errors import InputError, file_error
from behaviour.protocols.plain import expected_headings
from behaviour.protocols.schema import Protocol
from behaviour.readers.dates import DateOrder
from behaviour.readers.rows import RawRows, TextColumn
from behaviour.readers.sheet import Indices, Sheet, sheet_of_rows, sheet_of_text
from behaviour.readers.table import choose_sheet
from behaviour.readers.workbook import read_workbook
from behaviour.reasons import Reason
from behaviour.source import read_content

MAX_XML_TAGS = 10_000_000


@dataclass
class InputFile:
    """A file of unknown format. Each view of it is made when first asked for, and then kept."""

    path: Path
    protocols: Sequence[Protocol] = ()

    @cached_property
    def _content(self) -> str | bytes:
        return read_content(self.path)

    @property
    def text(self) -> str:
        """The decoded text, or "" for a workbook."""
        return self._content if isinstance(self._content, str) else ""

    @cached_property
    def xml(self) -> ElementTree.Element | None:
        """The root element, if the file is XML."""
        return _parse_xml(self.text) if self.text[:1000].lstrip().startswith("<") else None

    @cached_property
    def sheets(self) -> dict[str, Sheet]:
        """A workbook's sheets by name. Delimited text is one sheet, and XML an empty one."""
        if self.xml is not None:
            return {"": sheet_of_rows([])}
        if isinstance(self._content, str):
            return {"": sheet_of_text(self._content)}
        return read_workbook(self._content)

    @cached_property
    def sheet(self) -> Sheet:
        """The sheet that holds the sessions."""
        if len(self.sheets) == 1:
            return next(iter(self.sheets.values()))
        return self.sheets[choose_sheet(self.sheets, expected_headings(self.protocols))]

    def other_sheets(self) -> dict[str, Sheet]:
        """The sheets of a workbook that are not read."""
        if "sheet" not in vars(self):  # the format did not ask for one
            return {}
        return {name: sheet for name, sheet in self.sheets.items() if sheet is not self.sheet}


@dataclass(kw_only=True)
class RawFile:
    """The sessions of one file, as far as they can be known without decoding their trials.

    The lists have an item for each session. A session's place in them is called its `record`.
    """

    animals: list[str]
    started: list[str]  # as written
    programs: list[tuple[str, ...]]  # every name that the session's program goes by
    sizes: list[int]  # how many rows, events or values
    headers: Sequence[Mapping[str, str]]
    # (protocol, records) -> the rows of those sessions, one for each trial
    rows: Callable[[Protocol, Indices], RawRows]
    # (record) -> that session's columns, arrays or events, for `inspect` to show
    columns: Callable[[int], dict[str, TextColumn]]
    problems: dict[int, Reason] = field(default_factory=dict)
    warnings: dict[int, str] = field(default_factory=dict)  # for `inspect`: faults that may come
    notes: list[str] = field(default_factory=list)  # what was left out of the file as a whole
    # If a protocol decides which rows make a session: the first and last line of each, and its box.
    lines: list[tuple[int, int]] | None = None
    boxes: list[str] | None = None
    date_order: DateOrder | None = None  # if the format fixes it
    # If the format picks among the protocols: those that fit, or why none does.
    protocols: Sequence[Protocol] | None = None
    misfit: InputError | None = None
    # Whether `animals` and `started` already follow the protocol's [session].
    follows_protocol: bool = False
    # As in `SessionFile`.
    named_by_file: bool = False
    is_listed_in_order: bool = True


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    """One kind of session file. `behaviour.readers.formats.FORMATS` lists them."""

    name: str  # a protocol's `format`
    # The file's sessions, or None if it is not of this format.
    read: Callable[[InputFile], RawFile | None]
    part: str = "column"  # what its files call a column: an array, an event, a series
    needs: tuple[str, ...] = ()  # the sections that its protocols must have
    allows: tuple[str, ...] = ()  # and those that they may have
    shipped_protocol: str | None = None  # reads it unasked, if the format fixes the task
    starter: str = ""  # the TOML of its sections, for a starter protocol
    starter_keys: Mapping[str, str] = field(default_factory=dict)  # in place of the usual ones


def _parse_xml(text: str) -> ElementTree.Element:
    if "<!DOCTYPE" in text:  # entities can be declared nowhere else, so none is ever expanded
        raise file_error(
            "not_a_session_file",
            "it declares a DOCTYPE, which no box's export does, so it is not read. Export the "
            "session again as XML or CSV.",
        )
    if text.count("<") > MAX_XML_TAGS:
        detail = f"it has over {MAX_XML_TAGS:,} XML tags, the limit for one file. Export it as CSV."
        raise file_error("too_large", detail)
    try:
        return ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        detail = f"it is cut short or is not XML ({error}). Export the session again."
        raise file_error("cut_short", detail) from error
