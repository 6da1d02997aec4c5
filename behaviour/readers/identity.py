"""The labels and IDs that a file gives its sessions. Studies store them, so they never change."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import pandas as pd

from behaviour.names import name_key
from behaviour.tasks.record import DEFAULT_TASK

# What files call the box, once `name_key` has taken out case, spaces and punctuation.
BOX_HEADING = "(box|chamber|environment)(index|id|no|nr|num|number|name)?"
_BOX = re.compile(
    r"(?:(?:box|chamber|env[a-z]*)[\W_]*)?0*(\d{1,3}|[a-z]\d{0,2})(?: *\[\d+\])?", re.I
)


def box_of(fields: Mapping[str, str]) -> str:
    """The box's number or letter among a session's fields. Any other text is left out."""
    for heading, text in fields.items():
        if re.fullmatch(BOX_HEADING, name_key(heading)) and (match := _BOX.fullmatch(text)):
            return match[1].upper()
    return ""


def file_stem(file_name: str) -> str:
    """The name without its extensions. The ".3" of a file named after mouse 10.3 is not one."""
    return re.sub(r"(\.[A-Za-z]{2,4})?(\.gz)?$", "", PurePath(file_name).name)


def _safe(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", text)


def canonical(value: str) -> str:
    """A label without its case and spacing, and day 2.0, as a spreadsheet may save it, as 2."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", " ".join(value.casefold().split()))


def session_label(keys: Sequence[str], values: Sequence[str]) -> str:
    """Such as "phase-0_day-1"."""
    pairs = zip(keys, values, strict=True)
    return "_".join(f"{name_key(key)}-{_safe(canonical(value))}" for key, value in pairs if value)


def session_ids(sessions: pd.DataFrame, file_name: str, *, by_file: bool = False) -> pd.Series:
    """IDs such as R07_2024-03-01T1015 or CA10_phase-0_day-1; failing both, the file's name.

    Other tasks than reversal learning are named too: R07_reward_day-1. `by_file` uses the file's
    name in any case. Two sessions can get one ID here; `behaviour.sessions.copies` settles that.
    """
    stem = _safe(file_stem(file_name))
    columns = (sessions[name].tolist() for name in ("animal", "task", "started", "label"))
    ids = []
    for animal, task, started, label in zip(*columns, strict=True):
        stamp = f"{started:%Y-%m-%dT%H%M}".removesuffix("T0000") if pd.notna(started) else ""
        parts = [
            _safe(animal) if pd.notna(animal) else "",
            task if pd.notna(task) and task != DEFAULT_TASK else "",
            *([stamp, label] if (stamp or label) and not by_file else [stem]),
        ]
        ids.append("_".join(dict.fromkeys(filter(None, parts))))
    return pd.Series(ids, index=sessions.index, dtype="str", name="session_id")
