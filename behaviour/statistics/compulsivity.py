"""Compulsivity groups, from the shocks that animals take to go on seeking a drug.

The method is that of Zühlsdorff (2022, section 4.2.5).
"""

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import Codes, numbers, require_columns

GROUP_NAMES = {2: ("low", "high"), 3: ("low", "medium", "high")}


def compulsivity_groups(
    shocks: pd.DataFrame, *, last_sessions: int = 2, n_groups: int = 3
) -> pd.DataFrame:
    """A row per animal: `mean_shocks` over the last sessions, `compulsivity` and a `reason`.

    `shocks` has `animal`, `session` (a number) and `shocks`. The last sessions are the table's,
    not each animal's own, since shocks grow stronger: an animal that lacks one gets no group.
    """
    table = _checked(shocks)
    wanted = np.unique(table["session"])[-last_sessions:]
    if len(wanted) < last_sessions:
        raise InputError(f"Groups need {last_sessions} sessions of shocks, not {len(wanted)}.")
    wide = table.pivot(index="animal", columns="session", values="shocks")[wanted]
    mean = wide.mean(axis=1, skipna=False)
    known = mean.notna().to_numpy()
    codes = np.full(len(mean), -1)
    codes[known] = k_means(mean.to_numpy()[known], n_groups)
    lacking = "no count for session " + wide.isna().idxmax(axis=1).map("{:g}".format)
    return pd.DataFrame(
        {
            "mean_shocks": mean,
            "compulsivity": pd.Categorical.from_codes(codes, GROUP_NAMES[n_groups], ordered=True),
            "reason": lacking.mask(known),
        }
    ).reset_index()


def k_means(values: Array, n_groups: int) -> Codes:
    """The groups with the least within-group sum of squares, numbered from the lowest.

    In one dimension groups are runs of the sorted values, so dynamic programming finds the true
    optimum (Wang and Song, 2011). There is no random start, and so no seed.
    """
    levels, level_of, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) < n_groups:
        raise InputError(f"{n_groups} groups cannot be made from {len(levels)} different values.")
    n, total = (np.cumsum(np.append(0, part)) for part in (counts, counts * levels))
    # Least squares within groups is most squares between them: the sum of total² / n.
    best = np.append(0, np.full(len(levels), -np.inf))
    starts = np.zeros((n_groups, len(best)), int)
    for group in range(n_groups):
        before, best = best, np.full(len(best), -np.inf)
        for end in range(1, len(best)):
            gains = before[:end] + (total[end] - total[:end]) ** 2 / (n[end] - n[:end])
            starts[group, end], best[end] = gains.argmax(), gains.max()
    codes, end = np.empty(len(levels), np.intp), len(levels)
    for group in reversed(range(n_groups)):
        codes[starts[group, end] : end] = group
        end = starts[group, end]
    return codes[level_of]


def _checked(shocks: pd.DataFrame) -> pd.DataFrame:
    require_columns(shocks, ["animal", "session", "shocks"])
    table = shocks[["animal"]].assign(**{c: numbers(shocks[c]) for c in ("session", "shocks")})
    faults = {
        "has no animal or no session": table[["animal", "session"]].isna().any(axis=1),
        "repeats an animal's session": table.duplicated(["animal", "session"]),
        "has a count that cannot be": (table["shocks"] < 0) | np.isinf(table["shocks"]),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"Row {table.index[rows][0]} of the shocks {fault}. Correct it.")
    return table
