from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from behaviour.errors import InputError
from behaviour.tasks.timing.comparisons import comparisons, regressions
from behaviour.tasks.timing.learner import extremes, frozen_trial, learn, microstimuli, widths
from behaviour.tasks.timing.published import Printed, against_paper
from behaviour.tasks.timing.settings import Settings
from behaviour.tasks.timing.simulation import draw_upbringing, simulate
from tests.behaviour.reference import timing_learner as plain


@pytest.fixture(scope="module")
def small():
    return simulate(Settings(learners=12, richness=(0.25, 0.75), reward_sizes=(1, 3)))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"reward_microstimuli": False},
        {"scale_by_height": False, "trace_decay": 0.95, "steps": 70, "cue_step": 1},
        {"credit_present": True, "microstimuli": 7},
    ],
)
def test_a_learner_agrees_with_a_loop_written_from_the_equations(changes):
    s = Settings(trials=12, **changes)
    met, basis, table = (
        draw_upbringing(s, "unpredictable", 0.75, 1),
        microstimuli(s),
        plain.tabulate(s),
    )
    ours = learn(basis, met, s)
    weights, values, errors = plain.one_learner(s, table, (met.due * met.rewarded).tolist())
    assert ours.weights[:, ::-1].ravel() == pytest.approx(weights, abs=1e-12)
    assert ours.values == pytest.approx(values, abs=1e-12)
    assert ours.errors == pytest.approx(errors, abs=1e-12)
    for size, step in ((0.0, 0), (2.0, 50)):
        value = plain.trial_features(s, table, step) @ weights
        error = size * (np.arange(1, s.steps + 1) == step) + 0.98 * value[1:] - value[:-1]
        assert frozen_trial(basis, ours.weights[None], s, size)[1][0] == pytest.approx(error)


def test_sharp_microstimuli_learn_the_discounted_reward():
    s = Settings(
        groups={"exact": (0, 0)},
        richness=(1.0,),
        learners=1,
        microstimuli=200,
        basis_width=0.004,
        learning_rate=0.2,
    )
    value = simulate(s).curves.set_index("step")["final_value"]
    assert value[[9, 10, 20, 29]].tolist() == pytest.approx([0, 0.98**19, 0.98**9, 1], abs=0.01)


def test_reward_times_follow_the_truncated_normal():
    met = draw_upbringing(Settings(groups={"a": (15, 0)}, trials=20_000), "a", 0.55, 1)
    expected = stats.truncnorm(-20 / 15, 40 / 15, 30, 15)
    assert [met.due.mean(), met.due.std()] == pytest.approx([expected.mean(), expected.std()], 0.02)
    assert (met.due.min(), met.due.max()) == (10, 70)
    assert met.rewarded.mean() == pytest.approx(0.55, abs=0.01)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("after-cue", [0.2, -0.3]),
        ("from-cue", [0.9, -0.3]),
        ("largest", [-0.3, -0.3]),
        ("at-reward", [0.1, 0.1]),
    ],
)
def test_each_rule_picks_its_extreme(rule, expected):
    errors = np.array([[0, 0.9, 0.2, -0.3, 0.1]] * 2)
    settings = Settings(cue_step=2, extremes=rule)
    assert extremes(errors, 5, np.array([True, False]), settings).tolist() == expected


def test_imprecision_weighs_the_widths_by_the_positive_weights(small):
    assert widths(np.array([[1.0], [0], [0], [0], [1]]), Settings()) == [2]
    first = small.weights.query("group == 'control' and richness == 0.25 and learner == 1")
    kept = first.query("stimulus == 'cue' and weight > 0")
    expected = np.average(kept["width"], weights=kept["weight"])
    assert small.learners["imprecision"][0] == pytest.approx(expected)


def test_a_learner_is_the_same_whoever_else_is_simulated(small):
    alone = replace(small.settings, learners=1, richness=(0.75,), groups={"unpredictable": (10, 3)})
    among = small.learners.query("group == 'unpredictable' and richness == 0.75 and learner == 1")
    pd.testing.assert_frame_equal(simulate(alone).learners, among.reset_index(drop=True))


def test_the_tests_agree_with_scipy(small):
    tests = comparisons(small).query("richness == 0.75 and group == 'unpredictable'")
    tests = tests.set_index(["outcome", "against"])[["statistic", "p.value"]]
    control, other = (g for _, g in small.learners.query("richness == 0.75").groupby("group"))
    two = stats.ttest_ind(other["imprecision"], control["imprecision"])
    one = stats.ttest_1samp(other["asymmetry"], 0)
    assert tests.loc["imprecision", "control"].tolist() == pytest.approx(list(two))
    assert tests.loc["asymmetry", "zero"].tolist() == pytest.approx(list(one))

    fitted = regressions(small).set_index(["outcome", "term"])["estimate"]
    slopes = [
        stats.linregress(rows["richness"], rows["positive_error"]).slope
        for _, rows in small.learners.groupby("group")
    ]
    assert fitted["positive_error", "richness"] == pytest.approx(slopes[0])
    assert fitted["positive_error", "group unpredictable:richness"] == pytest.approx(
        np.diff(slopes)
    )


def test_the_value_at_the_cue_reproduces_and_the_negativity_bias_does_not(small):
    verdict = against_paper(small).set_index("quantity")["verdict"]
    assert verdict["Value at the cue, control: mean"] == "within 20%"
    assert verdict["Asymmetry, unpredictable at 75%: t against 0"] == "not reproduced"
    assert verdict["Asymmetry, control at 95%: t against 0"] == "not simulated"


def test_an_effect_that_could_be_chance_is_not_reproduced():
    assert Printed("1", "d", paper=0.3, ours=0.3, p=0.2).verdict == "not reproduced"
    assert Printed("1", "d", paper=0.3, ours=0.9, p=0.01).verdict == "direction only"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": 60}, "last_reward_step cannot be 70"),
        ({"richness": (75,)}, "richness cannot be"),
        ({"discount": float("nan")}, "discount cannot be nan"),
        ({"groups": {"a": (-1, 2)}}, "groups cannot be"),
        ({"extremes": "max"}, "after-cue or"),
        ({"learners": 10**7}, "too many"),
        ({"learning_rate": 1.0}, "Lower learning_rate"),
    ],
)
def test_bad_settings_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        simulate(Settings(**changes))
