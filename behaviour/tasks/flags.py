"""Turns a task's quality checks into its table of flags."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def raised_flags(table: pd.DataFrame, checks: Mapping[Any, tuple[pd.Series, str]]) -> pd.DataFrame:
    """`session_id`, `flag` and `reason`, in the order of `table`, which has a row per session.

    Each flag has a mask of the sessions that raise it, and a reason to fill from their rows.
    """
    rows = [
        (session_id, flag, reason.format(**values))
        for flag, (raised, reason) in checks.items()
        for session_id, values in table[raised].to_dict("index").items()
    ]
    result = pd.DataFrame(rows, columns=["session_id", "flag", "reason"], dtype="str")
    order = np.argsort(table.index.get_indexer(result["session_id"]), kind="stable")
    return result.iloc[order].reset_index(drop=True)
