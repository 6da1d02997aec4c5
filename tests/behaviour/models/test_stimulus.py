"""The models of stimuli that change sides, against a likelihood written from the thesis's text."""

import math

import numpy as np
import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.fitting.choices import by_session, from_arrays, from_trials, refusal
from behaviour.fitting.comparison import extra_parameters
from behaviour.fitting.grid import fit_grid
from behaviour.fitting.map import fit_map, log_likelihood, to_unbounded
from behaviour.fitting.prediction import trial_values
from behaviour.models import stimulus
from behaviour.models.catalogue import get_model
from behaviour.plots.fits import plot_session
from behaviour.tasks.reversal.measures import reversal_curve, session_measures
from behaviour.tasks.reversal.rule import ReversalRule, find_rule
from behaviour.tasks.reversal.simulation import simulate_like, simulate_sessions

POINT = {
    "alpha": 0.4,
    "alpha_reward": 0.6,
    "alpha_nonreward": 0.25,
    "inverse_temperature": 4.0,
    "kappa": -0.4,
    "kappa_stimulus": 0.7,
    "experience_decay": 0.6,
    "payoff_decay": 0.8,
}


def point(model):
    return {name: POINT[name] for name in model.names}


def plain_log_likelihood(p, trials):
    total = 0.0
    for _, session in trials.dropna(subset="choice").groupby("session_id"):
        value, experience, last_side, last_picture = {}, {}, None, None
        for row in session.itertuples():
            pictures = {"left": row.left_stimulus, "right": row.right_stimulus}
            pull = {
                side: math.exp(
                    p["inverse_temperature"] * value.get(picture, 0)
                    + p.get("kappa", 0) * (side == last_side)
                    + p.get("kappa_stimulus", 0) * (picture == last_picture)
                )
                for side, picture in pictures.items()
            }
            total += math.log(pull[row.choice] / sum(pull.values()))
            last_side, last_picture = row.choice, pictures[row.choice]
            old, weight = value.get(last_picture, 0), experience.get(last_picture, 1)
            if "payoff_decay" in p:
                experience[last_picture] = weight * p["experience_decay"] + 1
                new = (old * p["payoff_decay"] * weight + row.reward) / experience[last_picture]
            else:
                rate = p.get("alpha") or p["alpha_reward" if row.reward else "alpha_nonreward"]
                new = old + rate * (row.reward - old)
            value[last_picture] = new
    return total


def random_trials(pictures=("fan", "marble", "plane", "spider"), n=120):
    rng = np.random.default_rng(0)
    left, right = np.array([rng.choice(pictures, 2, replace=False) for _ in range(n)]).T
    return pd.DataFrame(
        {
            "session_id": np.arange(n) // 50,
            "left_stimulus": left,
            "right_stimulus": right,
            "choice": rng.choice(["left", "right", None], n, p=[0.5, 0.4, 0.1]),
            "reward": rng.integers(2, size=n),
        }
    )


@pytest.mark.parametrize("model", stimulus.MODELS, ids=lambda model: model.name)
def test_the_likelihood_is_that_of_the_text(model):
    trials = random_trials()
    assert log_likelihood(model, from_trials(trials), point(model)) == pytest.approx(
        plain_log_likelihood(point(model), trials)
    )


def test_the_seven_have_the_parameters_of_the_thesis_and_nest():
    assert [len(model.names) for model in stimulus.MODELS] == [2, 3, 3, 4, 4, 5, 3]
    assert extra_parameters(get_model("rl1"), get_model("rl2-side-stim")) == 3
    assert extra_parameters(get_model("rl2-side"), get_model("rl2-stim")) is None


def test_a_stimulus_is_known_again_in_a_session_that_was_read_apart():
    first = pd.DataFrame([(1, "b", "c", "left", 1)], columns=random_trials().columns)
    second = pd.DataFrame([(2, "a", "b", "left", 0)], columns=first.columns)
    choices = np.concatenate([by_session(first)[1], by_session(second)[2]])
    values = {"alpha": 0.5, "carry_over": 0.8, "inverse_temperature": 1}
    table = trial_values(get_model("rl1+carry"), choices, values)
    assert table.loc[1, ["value_left", "value_right"]].tolist() == [0, 0.4]


@pytest.mark.parametrize("name", ["rl2-side-stim", "ewa"])
def test_simulated_parameters_come_back(name):
    model = get_model(name)
    fit = fit_map(model, from_trials(simulate_sessions(model, point(model), n_sessions=30, seed=0)))
    errors = to_unbounded(model, fit.estimates) - to_unbounded(model, point(model))
    assert (np.abs(errors) < 3 * fit.sd).all()
    assert (fit.sd < 0.5).all()


def test_the_grid_finds_the_best_point():
    grids = {"alpha": (0.1, 0.4, 0.8), "inverse_temperature": (1, 3, 9), "kappa_stimulus": (0, 1)}
    model = get_model("rl1-stim").configured(grids=grids)
    trials = simulate_sessions(model, point(model), n_sessions=1, seed=1).assign(session_id=1)
    cells = pd.MultiIndex.from_product(grids.values(), names=grids).to_frame().to_dict("records")
    best = max(cells, key=lambda cell: plain_log_likelihood(cell, trials))
    assert fit_grid(model, from_trials(trials)).estimates == best


def test_measures_and_reversals_follow_the_stimulus():
    model, win_stay_lose_shift = get_model("rl1"), {"alpha": 1, "inverse_temperature": 50}
    trials = simulate_sessions(model, win_stay_lose_shift, n_sessions=4, seed=0)
    trials = trials.rename(columns={"session": "session_id"})
    assert trials["correct_side"].ne(trials["correct_side"].shift()).mean() > 0.4
    assert (session_measures(trials)["win_stay"] == 1).all()
    assert find_rule(trials) == ReversalRule(8, 8)
    curve = reversal_curve(trials, trials["session_id"]).set_index("offset")["value"]
    assert (curve.loc[:-1] == 0).all()
    again = simulate_like(model, win_stay_lose_shift, trials, rule=None, seed=1)
    shown = ["left_stimulus", "right_stimulus", "correct_side", "block"]
    assert again[shown].equals(trials[shown])


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (lambda: from_arrays([0, 1], [1, 0]), "rl1 needs the column left_stimulus"),
        (lambda: from_trials(random_trials(range(200))), "room for 64 stimuli"),
    ],
)
def test_trials_that_a_model_cannot_use_are_refused(choices, message):
    with pytest.raises(InputError, match=message):
        fit_map(get_model("rl1"), choices())
    assert message in refusal(get_model("rl1"), choices())
    assert refusal(get_model("ql2"), choices()) is None


def test_a_sessions_figure_shows_the_stimuli():
    model = get_model("rl1")
    trials = simulate_sessions(model, point(model), n_sessions=1, seed=0)
    figure = plot_session(trials.join(trial_values(model, from_trials(trials), point(model))))
    value_of_a, _ = figure.axes[1].lines
    assert value_of_a.get_label() == "Stimulus A"
    changes = np.diff(value_of_a.get_ydata()) != 0
    assert changes.any()
    assert (trials["chosen_stimulus"][:-1][changes] == "A").all()
