"""When a test of animals' estimates would mislead, because their prior draws them unequally."""

from typing import Literal

import numpy as np
import pandas as pd

from behaviour.statistics.formula import Formula
from behaviour.statistics.layout import factor_columns
from behaviour.statistics.scales import SCALES
from behaviour.statistics.variables import group_codes, numbers

Shrinkage = Literal["empirical_bayes", "conditions", "unequal_trials", "unlike_groups"]

# Fits whose groups' numbers of choices differ by more than this factor are shrunk unequally.
MAX_TRIAL_RATIO = 1.25
# Groups that lie this far apart on one parameter's scale bias the others' estimates unequally.
FAR_APART = {"logit": 1.0, "log": 0.6, "identity": 1.0}
CAUSES: dict[Shrinkage, str] = {
    "conditions": "Conditions that take turns in an animal give their estimates unequal "
    "information, which can pass for an effect.",
    "empirical_bayes": "Empirical Bayes draws every estimate toward one mean, so differences come "
    "out too small, and an effect on one parameter shows in others.",
    "unequal_trials": "The groups have unequal numbers of choices, so the prior draws their "
    "estimates unequally, which can pass for an effect.",
    "unlike_groups": "The groups differ so much in one parameter that this can show in the "
    "estimates of the others.",
}


def find_shrinkage(rows: pd.DataFrame, formula: Formula) -> Shrinkage | None:
    """Why these rows of the `parameters` table should not be tested as they are, if so.

    They are of one model and method, and hold every parameter that is to be looked at. Unequal
    numbers of choices are seen if they have `n_trials`.
    """
    if not {"fit_id", "method", "unit", "animal", "timepoint", "session"} <= set(rows):
        return None
    fits = rows[rows["method"].isin(["map", "em", "grid"])].drop_duplicates("fit_id")
    fits = fits.dropna(subset=formula.columns)
    if fits.duplicated(["animal", "timepoint", "session", *fits.filter(["model", "method"])]).any():
        return "conditions"
    if (fits["method"] == "em").any():
        return "empirical_bayes"
    fits = fits[(fits["method"] == "map") & (fits["unit"] != "session")]
    if fits.empty:
        return None
    cells = pd.Series(group_codes(fits, factor_columns(formula, fits)), index=fits["fit_id"])
    if "n_trials" in fits:
        typical = fits["n_trials"].groupby(cells.to_numpy()).mean()
        if typical.max() > MAX_TRIAL_RATIO * typical.min():
            return "unequal_trials"
    return "unlike_groups" if _are_far_apart(rows, cells) else None


def _are_far_apart(rows: pd.DataFrame, cells: pd.Series) -> bool:
    """`cells` is each fit's group, by its ID."""
    if not {"parameter", "estimate", "scale"} <= set(rows):
        return False
    for (_, scale), own in rows[rows["scale"].isin(FAR_APART)].groupby(["parameter", "scale"]):
        with np.errstate(all="ignore"):
            values = pd.Series(SCALES[scale].forward(numbers(own["estimate"])))
        means = values.groupby(own["fit_id"].map(cells).to_numpy()).mean()
        if means.max() - means.min() > FAR_APART[scale]:
            return True
    return False
