"""What must hold for every task in the registry."""

import numpy as np
import pandas as pd
import pytest

from behaviour.tasks.registry import TASKS

REVERSAL = TASKS["reversal"]
every_task = pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)


def played(task):
    model = task.models.get(task.models.main)
    values = {each.name: each.grid[len(each.grid) // 3] for each in model.parameters}
    trials = task.simulate(model, values, n_sessions=1, seed=0)
    return trials.assign(session_id="s", response_time=1.0)


def whole(task, trials):
    table = task.measures(trials)
    return table[table["block"].isna()].set_index("measure")["value"]


def flagged(task, trials):
    return set(task.quality_flags(trials, task.settings())["flag"])


@every_task
def test_every_measure_has_one_definition(task):
    defined = [each.name for each in task.measure_definitions]
    assert len(set(defined)) == len(defined)
    assert {*task.measures(played(task))["measure"], *task.tested_measures} <= set(defined)
    assert not any(
        "_" in each.label for each in (*task.measure_definitions, *task.flag_definitions)
    )


@every_task
@pytest.mark.parametrize("seed", range(3))
def test_what_was_forced_is_no_choice_and_no_omission(task, seed):
    trials = played(task)
    forced = (np.random.default_rng(seed).random(len(trials)) < 0.3) & trials["choice"].notna()
    trials["forced"] = forced.astype(int)
    other = trials["choice"].map(dict(zip(task.choices, task.choices[::-1], strict=True)))
    swapped = trials.assign(
        choice=trials["choice"].mask(forced, other), response_time=np.where(forced, 50.0, 1.0)
    )
    if "correct" in trials:
        swapped["correct"] = trials["correct"].mask(forced, 1 - trials["correct"])
    one, two = whole(task, trials), whole(task, swapped)
    assert (one["choices"], one["omissions"]) == (trials["choice"].count() - forced.sum(), 0)
    free = [name for name in one.index if "forced" not in name]
    assert one[free].equals(two[free])


@every_task
def test_one_blank_reward_is_flagged_and_removes_no_measure(task):
    trials = played(task)
    blank = trials.assign(reward=trials["reward"].mask(trials.index == trials["reward"].idxmin()))
    assert list(whole(task, blank).index) == list(whole(task, trials).index)
    assert whole(task, blank)["rewards"] == whole(task, trials)["rewards"]
    assert flagged(task, blank) - flagged(task, trials) == {"missing_rewards"}


@every_task
def test_a_session_in_which_everything_paid_is_flagged(task):
    trials = played(task)
    paid = trials.assign(reward=trials["reward"] * 0 + 1)
    raised = flagged(task, paid) - flagged(task, trials)
    assert raised & {"all_rewarded", "errors_rewarded"} and raised <= set(task.flags)


def test_a_flawless_session_has_earned_its_rewards():
    trials = pd.DataFrame({"session_id": "s", "choice": "left", "reward": [1] * 30, "correct": 1})
    assert "all_rewarded" not in flagged(REVERSAL, trials)
    assert "all_rewarded" in flagged(REVERSAL, trials.assign(correct=np.nan))


@pytest.mark.parametrize("tie", [0, 7, 15, 29])
def test_a_trial_with_no_better_side_removes_no_reversal(tie):
    trials = pd.DataFrame({"session_id": "s", "choice": "left", "reward": 1, "correct": [1.0] * 30})
    trials["block"] = np.repeat([1.0, 2.0], 15)
    trials.loc[tie, ["block", "correct"]] = np.nan
    found = whole(REVERSAL, trials)
    assert (found["reversals"], found["trials_to_criterion"]) == (1, 16 if tie == 15 else 15)


def test_a_correct_side_that_jumps_about_is_flagged():
    trials = played(REVERSAL)
    assert "side_varies" not in flagged(REVERSAL, trials)
    assert "side_varies" in flagged(REVERSAL, trials.assign(block=np.nan, reversal=np.nan))
