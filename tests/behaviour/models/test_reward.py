"""The compiled learners against the published equations, written out in plain Python."""

import numpy as np
import pytest

from behaviour.errors import InputError
from behaviour.fitting.choices import from_trials
from behaviour.fitting.map import log_likelihood
from behaviour.models.catalogue import get_model
from behaviour.models.reward import LAYOUT
from tests.behaviour.reference import reward_animals as plain

BOUNDED = {"alpha": 0.2, "alpha_perseveration": 0.02, "inverse_temperature": 5.0}


def ours(name, trials, parameters):
    return log_likelihood(get_model(name), from_trials(trials, LAYOUT), parameters)


@pytest.mark.parametrize("name", plain.MODELS)
def test_the_four_learners_follow_the_equations_across_sessions(name):
    rng = np.random.default_rng(1)
    p = plain.draw_rat(name, rng)
    sessions, learner = plain.play_rat(name, p, rng, 3), plain.Learner(name, p)
    expected = sum(plain.replay(learner, each) for each in sessions)
    assert ours(name, plain.as_trials(sessions), p) == pytest.approx(expected, rel=1e-10)


def test_the_baseline_keeps_its_first_bias():
    trials = plain.as_trials([[(0, 0, 1), (1, 0, 0), (0, 0, 1)]])
    found = ours("prt-no-learning", trials, {"instruction_sensitivity": 2, "initial_bias": 0.5})
    assert found == pytest.approx(-np.log1p(np.exp([-2.5, 1.5, -2.5])).sum())


@pytest.mark.parametrize("scores", [(0, 1), (-1.5, -1.5), (0.5, 0, 2.2)])
def test_the_bounded_learner_follows_the_equations_at_each_sessions_score(scores):
    rng = np.random.default_rng(2)
    p = BOUNDED | {"scaling_perseveration": 0.8, "scaling_inverse_temperature": -0.2}
    sessions = [plain.play(plain.BoundedLearner(p, score), rng) for score in scores]
    trials = plain.as_trials(sessions).assign(score=np.repeat(scores, 100))
    for name, values in (("compression-scaled", p), ("compression", BOUNDED)):
        learners = [plain.BoundedLearner(values, score) for score in scores]
        expected = sum(map(plain.replay, learners, sessions))
        assert ours(name, trials, values) == pytest.approx(expected, rel=1e-9)


def test_runaway_perseveration_keeps_a_finite_likelihood():
    trials = plain.as_trials([[(0, 0, 1)] * 200 + [(1, 1, 0)]])
    p = {"alpha": 1, "alpha_perseveration": 1, "inverse_temperature": 2000}
    assert -np.inf < ours("compression", trials, p) < -100


def test_the_scaled_learner_asks_for_its_score():
    p = BOUNDED | {"scaling_perseveration": 0, "scaling_inverse_temperature": 0}
    with pytest.raises(InputError, match="score"):
        ours("compression-scaled", plain.as_trials([[(0, 0, 1)]]), p)
