"""Whether groups are better described by one prior or by one each (Rupprechter 2020, appendix A).

Only scores leave this module. A prior for each group draws its members together, so that a test
of those estimates would find differences where there are none.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices, count_choices
from behaviour.fitting.em import MIN_UNITS, fit_em, integrated_bic
from behaviour.models.model import Model

SHARED, PER_GROUP = "shared", "per group"


def compare_priors(model: Model, units: Sequence[Choices], groups: Sequence[str]) -> pd.DataFrame:
    """A row for the shared prior, and one for the priors per group, whose iBICs are added.

    `groups` names each unit's group. `delta_ibic` is 0 for the better row.
    """
    sizes = _sizes(units, groups)
    apart = [[u for u, own in zip(units, groups, strict=True) if own == group] for group in sizes]
    table = pd.DataFrame([_score(SHARED, model, [units]), _score(PER_GROUP, model, apart)])
    return table.assign(delta_ibic=table["ibic"] - table["ibic"].min())


def _sizes(units: Sequence[Choices], groups: Sequence[str]) -> Counter[str]:
    if len(groups) != len(units) or any(map(pd.isna, groups)):
        raise InputError(f"To compare priors, each of the {len(units)} units needs a group.")
    sizes = Counter(groups)
    if len(sizes) < 2 or min(sizes.values()) < MIN_UNITS:
        found = ", ".join(f"{size} in {group}" for group, size in sizes.items())
        raise InputError(
            f"A prior for each group needs two groups or more, each of at least {MIN_UNITS} "
            f"animals or sessions. There are {found or 'none'}."
        )
    return sizes


def _score(prior: str, model: Model, parts: Sequence[Sequence[Choices]]) -> dict[str, Any]:
    populations = [fit_em(model, units) for units in parts]
    return {
        "prior": prior,
        "n_priors": len(parts),
        "n_fits": sum(map(len, parts)),
        "n_trials": sum(count_choices(each) for units in parts for each in units),
        "converged": all(each.converged for each in populations),
        "ibic": sum(map(integrated_bic, populations, parts)),
    }
