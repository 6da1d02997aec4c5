"""Which levels and coefficients a design gets, and what is refused."""

import numpy as np
import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.fitting.hierarchical.posterior import Diagnostics
from behaviour.fitting.hierarchical.structure import build_hierarchy
from behaviour.models.catalogue import get_model

QL3 = get_model("ql3")
RAT = np.arange(48) // 4
SESSIONS = pd.DataFrame(
    {
        "animal": RAT.astype(str),
        "litter": (RAT // 2).astype(str),
        "group": np.array(["a", "b", "c"])[RAT // 2 % 3],
        "timepoint": np.tile(["pre", "pre", "post", "post"], 12),
        "score": np.sin(RAT),
    }
)


def levels(rows, formula):
    return [level.name for level in build_hierarchy(QL3, rows, formula).levels]


def test_sessions_are_nested_in_time_points_animals_and_litters():
    nested = ["litter", "animal", "litter:timepoint", "animal:timepoint", "unit"]
    assert levels(SESSIONS, "group * timepoint") == nested
    assert levels(SESSIONS.iloc[::4], "group") == ["litter", "animal"]
    assert levels(SESSIONS, "group + (1 | litter)") == ["litter", "animal", "unit"]


def test_the_prior_ignores_the_order_of_levels_and_the_units_of_a_score():
    group = pd.Categorical(SESSIONS["group"], ["c", "a", "b"])
    recoded = SESSIONS.assign(group=group, score=500 + 100 * SESSIONS["score"])
    first, second = (build_hierarchy(QL3, r, "group + score").columns for r in (SESSIONS, recoded))
    assert first @ first.T == pytest.approx(second @ second.T)


def test_only_the_varying_parameters_get_effects():
    free = build_hierarchy(QL3, SESSIONS, "group", varying=["kappa"]).free
    assert free.tolist() == [[True, True, True], [False, False, True], [False, False, True]]


def test_units_without_a_score_are_left_out_and_said_to_be():
    rows = SESSIONS.assign(score=SESSIONS["score"].mask(RAT == 1))
    hierarchy = build_hierarchy(QL3, rows, "score")
    assert list(hierarchy.design.rows.index) == list(np.flatnonzero(RAT != 1))
    assert "4 of 48 units have no score, and were left out." in hierarchy.notes


@pytest.mark.parametrize(
    ("model", "rows", "formula", "message"),
    [
        ("bl-memory", SESSIONS, "1", r"bl-memory\(memory=1\)"),
        ("ql3", SESSIONS.iloc[:8], "1", "at least 3"),
        ("ql3", SESSIONS, "kappa ~ group", "Leave kappa ~ out"),
        ("ql3", SESSIONS, "0 + group", "needs its intercept"),
        ("ql3", SESSIONS, "gruop", "no column 'gruop'"),
    ],
)
def test_a_mistake_is_named(model, rows, formula, message):
    with pytest.raises(InputError, match=message):
        build_hierarchy(get_model(model), rows, formula)


@pytest.mark.parametrize(
    "change",
    [
        *({"r_hat": 1.02}, {"unit_r_hat": 1.1}, {"ess_bulk": 399}, {"ess_tail": 399}),
        *({"divergences": 1}, {"r_hat": np.nan}, {"ess_tail": np.nan}),
    ],
)
def test_each_check_can_fail_a_fit(change):
    good = Diagnostics(1.0, 1.0, 1000, 1000, 0)
    assert good.row()["converged"]
    assert not good._replace(**change).row()["converged"]
