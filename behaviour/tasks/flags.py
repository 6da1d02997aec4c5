"""The quality checks that tasks share, and the table of flags that checks raise."""

import numpy as np
import pandas as pd

Checks = dict[str, tuple[pd.Series, str]]


def raised_flags(table: pd.DataFrame, checks: Checks) -> pd.DataFrame:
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


def effort_checks(table: pd.DataFrame, min_choices: int, max_omitted: float) -> Checks:
    """Every task's checks that the animal took part."""
    return {
        "few_trials": (
            table["choices"] < min_choices,
            f"{{choices:.0f}} choices, fewer than {min_choices}",
        ),
        "many_omissions": (
            table["proportion_omitted"] > max_omitted,
            "{omissions:.0f} of {trials:.0f} trials omitted, {proportion_omitted:.0%} of those "
            "that asked for a response",
        ),
    }


def recording_checks(table: pd.DataFrame, min_choices: int, max_response_time_s: float) -> Checks:
    """Signs of a faulty box or protocol."""
    return {
        "no_rewards": (
            (table["rewards"] == 0) & (table["choices"] >= min_choices),
            "none of {trials:.0f} trials was rewarded: check the feeder and the protocol",
        ),
        "slow_responses": (
            table["response_time"] > max_response_time_s,
            "the median response took {response_time:.0f} s: check the protocol's unit",
        ),
    }
