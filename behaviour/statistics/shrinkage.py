"""When a test of animals' estimates would mislead, because their prior draws them unequally."""

from typing import Literal

import pandas as pd

from behaviour.statistics.formula import Formula
from behaviour.statistics.variables import group_codes, is_factor

Shrinkage = Literal["empirical_bayes", "conditions", "unequal_trials"]

# Fits whose groups' numbers of choices differ by more than this factor are shrunk unequally.
MAX_TRIAL_RATIO = 1.25
CAUSES: dict[Shrinkage, str] = {
    "conditions": "Conditions that take turns in an animal give their estimates unequal "
    "information, which can pass for an effect.",
    "empirical_bayes": "Empirical Bayes draws every estimate toward one mean, so differences come "
    "out too small, and an effect on one parameter shows in others.",
    "unequal_trials": "The groups have unequal numbers of choices, so the prior draws their "
    "estimates unequally, which can pass for an effect.",
}


def find_shrinkage(rows: pd.DataFrame, formula: Formula) -> Shrinkage | None:
    """Why these rows of the `parameters` table should not be tested as they are, if so.

    They are of one model and method. Unequal numbers of choices are seen if they have `n_trials`.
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
    if "n_trials" not in fits or fits.empty:
        return None
    factors = [
        each.column
        for each in formula.predictors
        if is_factor(each, fits) or fits[each.column].nunique() == 2
    ]
    typical = fits["n_trials"].groupby(group_codes(fits, factors)).mean()
    return "unequal_trials" if typical.max() > MAX_TRIAL_RATIO * typical.min() else None
