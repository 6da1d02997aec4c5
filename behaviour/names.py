"""Matching the names that people type, and quoting them in messages."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from behaviour.errors import file_error

# The headings of a column of animals' IDs, in any table. If it has several, the first is used.
ANIMAL_HEADINGS = (
    *("animal", "animal_id", "subject", "subject_id", "rat", "rat_id", "mouse", "mouse_id"),
    *("subj", "subj_id", "participant", "participant_id"),
    *(
        f"{noun}_{ending}"
        for noun in ("animal", "subject", "rat", "mouse")
        for ending in ("no", "nr", "num", "number", "code", "name")
    ),
    *("id", "subj_idx", "subj_no", "subj_num", "subj_number"),
    *(f"{noun}_tag" for noun in ("animal", "rat", "mouse")),
)
# The headings of groupings whose animals are alike, and so are not independent of each other.
_CLUSTER_HEADING = re.compile("(litter|dam|mother|cage|homecage)(id|no|nr|num|number|code|name)?")


@lru_cache(maxsize=10_000)
def name_key(name: str) -> str:
    """What is left of a name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def is_cluster_heading(heading: str) -> bool:
    """Whether a column names litters or cages, as `litter_id` and `Home cage` do."""
    return bool(_CLUSTER_HEADING.fullmatch(name_key(heading)))


def find_name(names: Iterable[str], name: str) -> str | None:
    """The one of `names` that is `name`, exactly or else by `name_key`."""
    names = list(names)
    if name in names:
        return name
    key = name_key(name)
    found = list(dict.fromkeys(other for other in names if key and name_key(other) == key))
    if len(found) > 1:
        detail = f"{found[0]!r} and {found[1]!r} could both be {name!r}. Rename one."
        raise file_error("protocol_misfit", detail)
    return found[0] if found else None


def position_of(name: str | int, names: Sequence[str]) -> int:
    """Where a column is, from 0, or -1. A number is a position from 1, unless it is a heading."""
    if (found := find_name(names, str(name))) is not None:
        return names.index(found)
    return int(name) - 1 if str(name).isdecimal() and int(name) <= len(names) else -1


def suggestion(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or nothing."""
    nearest = get_close_matches(name, list(names), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def listing(names: Sequence[object], limit: int = 12) -> str:
    """The first few names, for a message."""
    shown = ", ".join(repr(str(name)[:80]) for name in names[:limit])
    return shown + (f" and {len(names) - limit} more" if len(names) > limit else "")
