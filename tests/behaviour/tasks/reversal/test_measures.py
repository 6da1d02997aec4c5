import statistics
from itertools import groupby, pairwise, takewhile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.tasks.reversal.measures import MEASURES, measures, up_to_reversal

SIDES = {"L": "left", "R": "right", ".": None}


def session(choices, rewards, sides, name="a"):
    """A trial for each letter; a dot is an omission."""
    blocks = [n for n, (_, run) in enumerate(groupby(sides), 1) for _ in run]
    return pd.DataFrame(
        {
            "session_id": name,
            "choice": pd.array([SIDES[c] for c in choices], dtype="str"),
            "reward": pd.array([int(r) for r in rewards], dtype="Int8"),
            "correct": pd.array(
                [None if c == "." else int(c == s) for c, s in zip(choices, sides, strict=True)],
                dtype="Int8",
            ),
            "block": pd.array(blocks, dtype="Int16"),
            "response_time": [float("nan") if c == "." else n for n, c in enumerate(choices, 1)],
        }
    )


def values(trials, block=0, name="a"):
    table = measures(trials)
    own = table[(table["block"].fillna(0) == block) & (table["session_id"] == name)]
    return dict(zip(own["measure"], own["value"], strict=True))


EXAMPLE = session("RLLL.LRRR", "011001110", "LLLRRRRRL")


def test_a_session_worked_by_hand():
    assert values(EXAMPLE) == pytest.approx(
        {
            "trials": 9, "choices": 8, "omissions": 1, "proportion_omitted": 1 / 9, "rewards": 5,
            "proportion_left": 4 / 8, "proportion_correct": 4 / 8, "reversals": 2,
            "trials_to_criterion": (3 + 4) / 2, "errors_to_criterion": (1 + 2) / 2,
            "perseverative_errors": (2 + 1) / 2, "win_stay": 4 / 5, "lose_shift": 1 / 2,
            "win_stay_correct": 1, "win_stay_incorrect": 0, "lose_shift_incorrect": 1 / 2,
            "response_time": 5, "response_time_correct": 5, "response_time_incorrect": 5,
        }
    )  # fmt: skip


def test_blocks_have_their_own_rows():
    second, last = values(EXAMPLE, 2), values(EXAMPLE, 3)
    assert (second["trials"], second["trials_to_criterion"], second["perseverative_errors"]) == (
        5,
        4,
        2,
    )
    assert "trials_to_criterion" not in last
    assert "perseverative_errors" not in values(EXAMPLE, 1)
    assert set(measures(EXAMPLE)["measure"]) <= {each.name for each in MEASURES}


def test_cutting_at_a_reversal_still_counts_that_reversal():
    cut = up_to_reversal(EXAMPLE, 2)
    assert (len(cut), values(cut)["reversals"], values(cut)["trials_to_criterion"]) == (8, 2, 3.5)
    assert len(up_to_reversal(EXAMPLE, 4)) == 9
    with pytest.raises(InputError):
        up_to_reversal(EXAMPLE, 0)


def test_what_is_unknown_has_no_row_and_is_not_cut():
    unknown = EXAMPLE.assign(correct=pd.NA, block=pd.NA, reward=pd.NA)
    assert not {"reversals", "proportion_correct", "rewards", "win_stay"} & set(values(unknown))
    assert measures(unknown)["block"].isna().all()
    assert len(up_to_reversal(unknown, 1)) == 9
    assert measures(EXAMPLE[:0]).empty


def test_correction_trials_do_not_count_towards_accuracy():
    found = values(session("RLL", "011", "LLL").assign(correction=[0, 1, 0]))
    assert (found["proportion_correct"], found["correction_trials"]) == (0.5, 1)


def by_loop(steps):
    """The same definitions, one trial at a time."""
    made = [step for step in steps if step[0] != "."]
    blocks = [[c == s for c, _, s in run if c != "."] for _, run in groupby(steps, lambda s: s[2])]
    lists = {
        "proportion_correct": [choice == side for choice, _, side in made],
        "win_stay": [a[0] == b[0] for a, b in pairwise(made) if a[1] == "1"],
        "lose_shift_correct": [
            a[0] != b[0] for a, b in pairwise(made) if a[1] == "0" and a[0] == a[2]
        ],
        "trials_to_criterion": [len(block) for block in blocks[:-1]],
        "perseverative_errors": [
            len(list(takewhile(lambda hit: not hit, b))) for b in blocks[1:] if b
        ],
        "reversals": [len(blocks) - 1],
    }
    return {
        name: statistics.mean(map(int, items)) if items else None for name, items in lists.items()
    }


STEP = st.tuples(st.sampled_from("LR."), st.sampled_from("01"), st.sampled_from("LLLR"))


@given(st.lists(st.lists(STEP, min_size=1, max_size=30), min_size=1, max_size=4))
def test_many_sessions_at_once_equal_a_loop_over_each(sessions):
    trials = pd.concat(
        [session(*zip(*s, strict=True), name=str(n)) for n, s in enumerate(sessions)]
    )
    for number, steps in enumerate(sessions):
        found, expected = values(trials, name=str(number)), by_loop(steps)
        assert {name: found.get(name) for name in expected} == pytest.approx(expected)
