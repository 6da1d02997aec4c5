import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from behaviour.tasks.reward.information import (
    expected_reward,
    frontier_reward,
    hutter_complexity,
    optimal_policy,
    plug_in_complexity,
)

SCHEDULES = [((0.6, 0.2), 0.5), ((0.8, 0.2), 0.4), ((0.6, 0.2), 0.2), ((0.5, 0.5), 0.5)]


def bits_of(joint):
    margins = entropy(joint.sum(-1), base=2, axis=-1) + entropy(joint.sum(-2), base=2, axis=-1)
    return margins - entropy(joint.reshape(*joint.shape[:-2], 4), base=2, axis=-1)


def test_a_perfect_policy_has_one_bit_and_a_blind_one_none():
    assert plug_in_complexity([[[50, 0], [0, 50]], [[40, 10], [40, 10]]]) == pytest.approx([1, 0])
    assert np.isnan([f(np.zeros((2, 2))) for f in (plug_in_complexity, hutter_complexity)]).all()


def test_hutters_estimate_is_the_mean_over_the_dirichlet_posterior():
    counts = np.array([[9, 1], [3, 6]])
    draws = np.random.default_rng(0).dirichlet(counts.ravel() + 0.1, 200_000).reshape(-1, 2, 2)
    assert hutter_complexity(counts) == pytest.approx(bits_of(draws).mean(), abs=1e-3)


def searched_reward(limit, pays, rich_share):
    """The best of a grid of policies, laid ever more finely around the best so far."""
    shown, best = np.array([rich_share, 1 - rich_share]), np.array([0.5, 0.5])
    for reach in 0.5 / 3 ** np.arange(8):
        axes = [np.clip(centre + np.linspace(-reach, reach, 61), 0, 1) for centre in best]
        right = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        policies = np.where(np.eye(2), right[:, :, None], 1 - right[:, :, None])
        allowed = bits_of(policies * shown[:, None]) <= limit + 1e-12
        reward = np.where(allowed, right @ (shown * pays), 0)
        best = right[reward.argmax()]
    return reward.max()


@pytest.mark.parametrize(("pays", "rich_share"), SCHEDULES)
def test_the_frontier_matches_a_search_over_policies(pays, rich_share):
    limits = np.linspace(0, 1, 11)
    searched = [searched_reward(limit, pays, rich_share) for limit in limits]
    lead = frontier_reward(limits, pays, rich_share) - searched
    assert lead.min() > -1e-6
    assert lead.max() < 1e-4


@pytest.mark.parametrize(("pays", "rich_share"), SCHEDULES)
@pytest.mark.parametrize("beta", [1.0, 4.0, 20.0])
def test_the_optimal_policy_is_where_blahut_arimoto_ends(pays, rich_share, beta):
    marginal = np.array([0.5, 0.5])
    for _ in range(3000):
        policy = marginal * np.exp(beta * np.diag(pays))
        policy /= policy.sum(axis=1, keepdims=True)
        marginal = np.array([rich_share, 1 - rich_share]) @ policy
    assert optimal_policy(beta, pays, rich_share) == pytest.approx(policy, abs=1e-8)


def test_the_frontier_runs_from_always_rich_to_always_right():
    assert frontier_reward([0, 1]) == pytest.approx([0.3, 0.4])


@given(st.lists(st.integers(1, 200), min_size=4, max_size=4))
def test_no_policy_lies_above_the_frontier(cells):
    counts = np.reshape(cells, (2, 2))
    best = frontier_reward(plug_in_complexity(counts), rich_share=counts[0].sum() / counts.sum())
    assert expected_reward(counts) <= best + 1e-7
