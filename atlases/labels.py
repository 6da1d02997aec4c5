"""Label tables as they are published: ITK-SNAP, CSV or TSV, with or without a header."""

import csv
import re
from pathlib import Path

from atlases.errors import AtlasError

BRAIN, TISSUES = "brain", ("white_matter", "csf")
RESERVED_NAMES = (BRAIN, *TISSUES)
WHOLE_ATLAS_PREFIX = "atlas_"

_ITK_SNAP_ROW = re.compile(r'\s*(\d+)(?:\s+[\d.]+){6}\s+"(.*)"\s*')
_ID_HEADINGS = ("index", "id", "label id", "label value", "value", "label", "number")
_SIDED_ID_HEADINGS = ("left label value", "right label value")
_NAME_HEADINGS = ("name", "label name", "structure", "region", "roi", "description", "label")
_SIDE = re.compile(r"^(?:left|right) | (?:left|right|l|r)$")


def read_label_table(path: Path) -> dict[int, str]:
    """The name of each label id. The background, id 0, is left out."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise AtlasError(f"{path.name} cannot be read as UTF-8 text: {error}") from error
    lines = [line for line in text.splitlines() if line.strip() and line.lstrip()[0] != "#"]
    matches = [match for line in lines if (match := _ITK_SNAP_ROW.fullmatch(line))]
    if len(matches) == len(lines):
        pairs = [(match[1], match[2]) for match in matches]
    else:
        pairs = _delimited_pairs(lines, path.name)
    names: dict[int, str] = {}
    for label, name in pairs:
        if not re.fullmatch(r"-?\d+(\.0*)?", label):
            raise AtlasError(f"{path.name}: the label id {label!r} is not a whole number.")
        if names.setdefault(int(float(label)), name.strip()) != name.strip():
            raise AtlasError(f"{path.name}: label {label} has two names. Keep one of them.")
    names.pop(0, None)
    if not names:
        raise AtlasError(f"{path.name} names no labels.")
    return names


def region_name_fault(name: str) -> str | None:
    """Why a user cannot give a region this name, which goes into file names and formulas."""
    is_taken = name in RESERVED_NAMES or name.startswith(WHOLE_ATLAS_PREFIX)
    if re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) and not is_taken:
        return None
    return (
        f"{name!r} cannot name a region: use lower-case words joined by _, other than "
        f"{', '.join(RESERVED_NAMES)} and {WHOLE_ATLAS_PREFIX}..."
    )


def plain_name(name: str) -> str:
    """A label's name without case, punctuation or side: "Striatum-L" gives "striatum"."""
    return _SIDE.sub("", _words(name))


def names_a_side(name: str) -> bool:
    return _SIDE.search(_words(name)) is not None


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _delimited_pairs(lines: list[str], file_name: str) -> list[tuple[str, str]]:
    delimiter = max("\t,;", key=lambda mark: sum(mark in line for line in lines))
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
    rows = [row for row in rows if any(row)] or [[""]]
    headings = [_words(cell) for cell in rows[0]]
    if rows[0][0].isdigit() and len(headings) > 1:
        id_columns, name_columns = [0], [1]
    else:
        rows = rows[1:]
        sided = [headings.index(word) for word in _SIDED_ID_HEADINGS if word in headings]
        id_columns = sided or [headings.index(w) for w in _ID_HEADINGS if w in headings][:1]
        name_columns = [headings.index(word) for word in _NAME_HEADINGS if word in headings]
        name_columns = [column for column in name_columns if column not in id_columns]
    if not id_columns or not name_columns:
        raise AtlasError(
            f"{file_name} is not a label table: it starts with {lines[0][:60]!r}. Give an "
            "ITK-SNAP label file, or a CSV or TSV table with the columns index and name."
        )
    rows = [row + [""] * len(headings) for row in rows]
    return [(row[column], row[name_columns[0]]) for row in rows for column in id_columns]
