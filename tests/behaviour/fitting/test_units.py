import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.fitting.choices import by_session, from_trials
from behaviour.fitting.methods import fit_one
from behaviour.fitting.units import make_units, split_fittable
from behaviour.models.catalogue import get_model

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


def test_sessions_without_rewards_are_set_aside():
    unknown = TRIALS.assign(reward=TRIALS["reward"].mask(TRIALS["session_id"] == "b"))
    kept, message = split_fittable(unknown)
    assert set(kept["session_id"]) == {"a", "c", "d"}
    assert message.startswith("Not fitted: b.")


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
