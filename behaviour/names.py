"""Matching the names that people type, and quoting them in messages."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from behaviour.errors import InputError
from behaviour.reasons import Reason


@lru_cache(maxsize=10_000)
def name_key(name: str) -> str:
    """What is left of a name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def find_name(names: Iterable[str], name: str) -> str | None:
    """The one of `names` that is `name`, exactly or else by `name_key`."""
    names = list(names)
    if name in names:
        return name
    key = name_key(name)
    found = list(dict.fromkeys(other for other in names if key and name_key(other) == key))
    if len(found) > 1:
        detail = f"{found[0]!r} and {found[1]!r} could both be {name!r}. Rename one."
        raise InputError(Reason("protocol_misfit", detail=detail))
    return found[0] if found else None


def suggestion(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or nothing."""
    nearest = get_close_matches(name, list(names), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def listing(names: Sequence[object], limit: int = 12) -> str:
    """The first few names, for a message."""
    shown = ", ".join(repr(str(name)[:80]) for name in names[:limit])
    return shown + (f" and {len(names) - limit} more" if len(names) > limit else "")
