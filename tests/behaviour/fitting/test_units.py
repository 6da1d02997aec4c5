import numpy as np
import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.fitting.choices import by_session, from_trials
from behaviour.fitting.map import log_likelihood
from behaviour.fitting.methods import fit_one
from behaviour.fitting.units import make_units
from behaviour.models.catalogue import get_model
from behaviour.models.trial import Layout

TRIALS = pd.DataFrame(
    {
        "session_id": ["a", "a", "a", "b", "b", "c", "d"],
        "choice": ["left", None, "right", None, "right", "left", None],
        "reward": pd.array([1, 0, 0, 0, 1, 1, 0], dtype="Int8"),
    }
)
SESSIONS = pd.DataFrame(
    {
        "session_id": ["a", "b", "c", "d"],
        "animal": "007",
        "task": "reversal",
        "timepoint": "pre",
        "session": [10, 2, 3, 4],
        "dose": ["0", "0", None, "0"],
    }
)


def test_an_omission_leaves_the_previous_choice_and_a_new_session_clears_it():
    choices = from_trials(TRIALS)
    assert choices["choice"].tolist() == [0, 1, 1, 0]
    assert choices["previous"].tolist() == [0, 1, 0, 0]
    assert choices["starts_session"].tolist() == [1, 0, 1, 1]


def test_sessions_are_pooled_in_order_and_within_their_condition():
    units = make_units(SESSIONS, by_session(TRIALS), "timepoint", factors=["dose"])
    assert [(u.session_ids, u.columns["dose"]) for u in units] == [
        (("b", "a"), "0"),
        (("c",), None),
    ]
    assert units[0].choices["choice"].tolist() == [1, 0, 1]
    assert [u.id for u in units] == ["007_reversal_pre_dose-0_pooled", "007_reversal_pre_pooled"]


def test_a_factor_that_varies_within_a_fit_is_missing():
    (unit,) = make_units(SESSIONS, by_session(TRIALS), "timepoint", factors=["dose"], conditions=[])
    assert (unit.session_ids, unit.columns["dose"]) == (("b", "c", "a"), None)


def test_a_covariate_splits_nothing_and_is_averaged():
    sessions = SESSIONS.assign(weight=[300.0, 310.0, np.nan, 1.0])
    (unit,) = make_units(sessions, by_session(TRIALS), "timepoint", factors=["weight"])
    assert (unit.session_ids, unit.columns["weight"]) == (("b", "c", "a"), 305)


def test_two_animals_that_share_a_session_number_stay_apart():
    one = pd.DataFrame({"session": 1, "choice": ["left", "left", "right"], "reward": [1, 1, 0]})
    both = from_trials(pd.concat([one.assign(animal="a"), one.assign(animal="b")]))
    assert both["starts_session"].tolist() == [1, 0, 0, 1, 0, 0]
    model, values = get_model("ql3+carry"), {"alpha": 0.5, "beta": 1, "kappa": 1, "carry_over": 0.9}
    alone = log_likelihood(model, from_trials(one), values)
    assert log_likelihood(model, both, values) == pytest.approx(2 * alone)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: from_trials(TRIALS.assign(reward=-1)), "reward must be 0 or 1"),
        (lambda: from_trials(TRIALS.assign(choice="up")), "left or right, but one is 'up'"),
        (lambda: by_session(TRIALS.iloc[[0, 4, 2]]), "not together"),
        (lambda: fit_one(get_model("ql2"), "map", from_trials(TRIALS.tail(1))), "no choices"),
        (lambda: make_units(SESSIONS, {}, "timepoint", conditions=["drug"]), "'drug'"),
    ],
)
def test_bad_input_is_named(work, message):
    with pytest.raises(InputError, match=message):
        work()


def forced(trials):
    return trials["forced"] == 1


def test_a_watched_trial_teaches_but_is_not_scored():
    trials = pd.DataFrame({"choice": ["left", "right", "right"], "reward": 1, "forced": [0, 1, 0]})
    choices, model = from_trials(trials, Layout(watched=forced)), get_model("ql3")
    # Both sides are worth 0.5 by the last trial, and the last choice made was left.
    expected = np.log(0.5) + np.log(1 / (1 + np.e))
    values = {"alpha": 0.5, "beta": 1, "kappa": 1}
    assert log_likelihood(model, choices, values) == pytest.approx(expected)
    fit = fit_one(model, "grid", choices)
    assert fit.n_trials == 2
    assert fit.log_likelihood == pytest.approx(log_likelihood(model, choices, fit.estimates))
    with pytest.raises(InputError, match="need the column forced"):
        from_trials(trials.drop(columns="forced"), Layout(watched=forced))
