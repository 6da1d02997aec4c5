import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

from behaviour.errors import InputError
from behaviour.tasks.registry import by_task
from behaviour.tasks.value.psychometric import MAX_SLOPE, fit_sigmoids
from behaviour.tasks.value.task import CHOICE_VALUE, PAVLOVIAN

WATCHED = """\
stimulus,offered,choice,reward,response_time
a,,,1,
b,,,0,
a,,,0,
a,0.3,stimulus,,1
a,0.5,offer,,2
a,,,1,
b,0.1,stimulus,,3
b,0.2,offer,,4
a,0.9,,,
c,0.5,offer,,5
"""
FORCED = """\
forced,choice,reward,response_time
0,rich,1,1
0,rich,0,2
1,,0,
0,lean,0,3
1,rich,1,9
0,lean,1,4
1,lean,0,7
0,rich,1,5
"""


def session(text, name="s"):
    trials = pd.read_csv(io.StringIO(text), dtype={"reward": "Int8", "forced": "Int8"})
    return trials.assign(session_id=name, trial=trials.index + 1)


def measured(task, trials, name="s"):
    table = task.measures(trials)
    return table[table["session_id"] == name].set_index("measure")["value"].to_dict()


def test_pavlovian_measures_count_only_what_was_seen_before_each_decision():
    both = pd.concat([session(WATCHED.replace("a,,,0", "c,,,1"), "earlier"), session(WATCHED)])
    found = measured(PAVLOVIAN, both.reset_index(drop=True))
    expected = {"trials": 10, "watched_trials": 4, "choices": 5, "omissions": 1, "rewards": 2}
    expected |= {"unseen_stimuli": 1, "proportion_omitted": 1 / 6, "proportion_correct": 2 / 3}
    expected |= {"proportion_correct_stimulus": 1, "proportion_correct_offer": 0.5}
    expected |= {"proportion_stimulus": 0.4, "proportion_stimulus_tied": 0, "response_time": 3}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_choice_value_measures_keep_free_and_forced_trials_apart():
    assert measured(CHOICE_VALUE, session(FORCED)) == pytest.approx(
        {"trials": 8, "choices": 5, "forced_trials": 2, "omissions": 1, "rewards": 4}
        | {"proportion_omitted": 1 / 8, "proportion_correct": 0.6, "proportion_correct_late": 1 / 3}
        | {"win_stay_free": 1, "lose_shift_free": 1, "win_stay_forced": 0, "lose_shift_forced": 1}
        | {"response_time": 3, "response_time_forced": 8}
    )


@given(st.lists(st.integers(0, 8), min_size=7, max_size=7))
def test_the_sigmoid_is_as_close_as_scipy_s_best(counts):
    x, n, y = np.linspace(-0.3, 0.3, 7), np.array([8, 8, 8, 12, 8, 8, 8]), np.array(counts) / 8
    curve = pd.DataFrame(
        {"session_id": "s", "advantage": x, "choices": n, "proportion_stimulus": y}
    )

    def residuals(p):
        return np.sqrt(n) * (p[0] + 1 / (1 + np.exp(-p[1] * x)) - y)

    bounds = ([-1, -MAX_SLOPE], [1, MAX_SLOPE])
    best = min(least_squares(residuals, [0, s], bounds=bounds).cost for s in (-30, 0, 30))
    assert (residuals(fit_sigmoids(curve).loc["s"].to_numpy()) ** 2).sum() / 2 <= best + 1e-7


def flagged(task, trials):
    return set(task.quality_flags(trials, task.settings())["flag"])


def played(task, name="s"):
    values = {"retention": 0.95} if task is PAVLOVIAN else {"alpha_free": 0.4, "alpha_forced": 0.2}
    return task.simulate(task.models.main, values | {"inverse_temperature": 8}).assign(
        session_id=name
    )


def test_each_fault_of_a_pavlovian_session_is_flagged():
    good = played(PAVLOVIAN)
    choice = good["choice"]
    faults = {
        "low_accuracy": {"choice": choice.map({"offer": "stimulus", "stimulus": "offer"})},
        "one_choice": {"choice": choice.replace("stimulus", "offer")},
        "many_omissions": {"choice": choice.where(good.index > 150)},
        "few_trials": {"choice": choice.where(good.index > 270)},
        "unseen_stimuli": {"stimulus": good["stimulus"].mask(good.index == 299, "new")},
        "decisions_rewarded": {"reward": good["reward"].fillna(1)},
        "no_rewards": {"reward": good["reward"] * 0},
        "all_rewarded": {"reward": good["reward"] * 0 + 1},
        "missing_rewards": {"reward": good["reward"].mask(good.index == 0)},
        "slow_responses": {"response_time": 2200.0},
    }
    assert flagged(PAVLOVIAN, good) == set()
    assert set(faults) == set(PAVLOVIAN.flags)
    for flag, columns in faults.items():
        assert flag in flagged(PAVLOVIAN, good.assign(**columns))


def test_swapped_options_are_flagged_in_most_sessions_and_right_ones_in_none():
    values = {"alpha": 0.3, "inverse_temperature": 5}
    good = CHOICE_VALUE.simulate("choice-one-rate", values, n_sessions=40)
    good["session_id"] = good["session"].astype(str)
    swapped = good.assign(choice=good["choice"].map({"rich": "lean", "lean": "rich"}))
    assert flagged(CHOICE_VALUE, good) == set()
    assert (CHOICE_VALUE.quality_flags(swapped, None)["flag"] == "rewards_inverted").sum() > 30


@pytest.mark.parametrize("task", [PAVLOVIAN, CHOICE_VALUE], ids=lambda task: task.name)
def test_a_session_with_no_choice_is_measured_and_flagged(task):
    silent = played(task).assign(timepoint="all", group="all", animal="a")
    silent["choice"] = silent["choice"].mask(silent["trial"] > 0)
    assert measured(task, silent)["proportion_omitted"] == 1
    assert flagged(task, silent) == {"few_trials", "many_omissions"}
    assert task.describe({"trials": silent}) == []


@pytest.mark.parametrize("task", [PAVLOVIAN, CHOICE_VALUE], ids=lambda task: task.name)
def test_the_figure_shows_each_group_s_choices(task):
    groups = [played(task, name).assign(animal=name, group=name) for name in ("a", "b")]
    trials = pd.concat(groups, ignore_index=True).assign(timepoint="all")
    (plot,) = task.describe({"trials": trials})[0].plots
    points = plot.function(**plot.arguments).axes[0].containers
    assert [each.get_label() for each in points] == ["a", "b"]
    shares = points[0][0].get_ydata()
    assert shares[-1] > shares[0]


@pytest.mark.parametrize(("task", "column"), [(PAVLOVIAN, "offered"), (CHOICE_VALUE, "forced")])
def test_a_missing_column_is_named(task, column):
    trials = pd.DataFrame({"session_id": ["a"], "stimulus": "a", "choice": None, "reward": 1})
    for function in (task.measures, task.quality_flags):
        with pytest.raises(InputError, match=f"column {column}"):
            function(trials, None)


def test_a_session_of_sightings_alone_has_measures():
    trials = pd.read_csv(io.StringIO(WATCHED))[:3].assign(session_id="a", task="pavlovian")
    ((task, own),) = by_task(trials)
    assert task.measures(own).set_index("measure").at["watched_trials", "value"] == 3
