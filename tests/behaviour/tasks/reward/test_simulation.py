import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.models.catalogue import get_model
from behaviour.tasks.reward.measures import session_measures
from behaviour.tasks.reward.quality import observed_pay
from behaviour.tasks.reward.settings import RewardSettings
from behaviour.tasks.reward.simulation import Schedule, draw_stimuli, simulate_sessions
from behaviour.tasks.reward.surrogates import surrogate_table
from tests.behaviour.reference import reward_animals as plain
from tests.behaviour.reference.reward_studies import played

RAT = {
    "alpha": 0.03,
    "certainty": 0.4,
    "reward_sensitivity": 4.0,
    "instruction_sensitivity": 1.5,
    "initial_bias": 0.0,
}


@given(st.integers(1, 250), st.integers(0, 1000))
def test_every_block_is_balanced_and_no_run_is_longer_than_five(pairs, seed):
    stimuli = draw_stimuli(2 * pairs, np.random.default_rng(seed))
    assert {stimuli[first : first + 100].mean() for first in range(0, 2 * pairs, 100)} == {0.5}
    assert max(len(list(run)) for _, run in itertools.groupby(stimuli)) <= 5


def test_correct_responses_pay_60_and_20_percent_and_errors_never():
    trials = simulate_sessions("prt-belief", RAT, n_sessions=200, seed=0)
    assert observed_pay(trials) == pytest.approx([0.6, 0.2], abs=0.015)
    assert trials.loc[trials["correct"] == 0, "reward"].sum() == 0
    assert trials.equals(simulate_sessions("prt-belief", RAT, n_sessions=200, seed=0))


def test_what_cannot_be_simulated_is_refused():
    with pytest.raises(InputError, match="even number"):
        Schedule(n_trials=99)
    with pytest.raises(InputError, match="not a model of the reward task"):
        simulate_sessions("ql2", {"alpha": 0.1, "beta": 1}, n_sessions=1, seed=0)
    with pytest.raises(InputError, match="at most 1,000,000 trials"):
        simulate_sessions("prt-belief", RAT, n_sessions=10**6, seed=0)


def test_surrogates_have_the_bias_of_rats_simulated_apart():
    rng = np.random.default_rng(0)
    rats = [plain.as_trials(plain.play_rat("prt-belief", RAT, rng, 2)) for _ in range(300)]
    pooled = [session_measures(each.assign(session_id="all"))["log_b"].item() for each in rats]
    table = surrogate_table(get_model("prt-belief"), RAT, rats[0])
    whole, first, second = table.itertuples()
    assert (whole.log_b, whole.n, whole.n_surrogates) == (pooled[0], 200, 500)
    assert whole.surrogate_log_b == pytest.approx(np.mean(pooled), abs=0.025)
    expected = np.quantile(pooled, [0.025, 0.975])
    assert [whole.surrogate_low, whole.surrogate_high] == pytest.approx(expected, abs=0.06)
    assert first.surrogate_log_b + 0.1 < second.surrogate_log_b


def test_surrogates_pass_over_omissions_and_corrections(written):
    trials = written("RR+ L- RL RR LL " * 4).assign(correction=[0, 0, 0, 1, 0] * 4)
    sure = RAT | {"instruction_sensitivity": 50}
    table = surrogate_table(get_model("prt-belief"), sure, trials, RewardSettings(surrogates=40))
    assert table["n"].tolist() == [12, 12]
    assert table["surrogate_log_b"].tolist() == pytest.approx([np.log10(8.5 / 4.5) / 2] * 2)


def test_beta_buys_complexity_and_perseveration_buys_efficiency():
    weak, habitual, strong, strong_habitual = (
        played(beta, rate, 150).mean() for beta in (2, 8) for rate in (0.001, 0.03)
    )
    assert strong["policy_complexity"] > 3 * weak["policy_complexity"]
    assert strong["reward_rate"] > weak["reward_rate"] + 0.05
    assert habitual["inefficiency"] < weak["inefficiency"] - 0.008
    assert habitual["policy_complexity"] < weak["policy_complexity"]
    # Perseveration pays only where capacity is low.
    assert habitual["reward_rate"] > weak["reward_rate"]
    assert strong_habitual["reward_rate"] < strong["reward_rate"]
