"""The fast search against visiting every cell."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.fitting.choices import from_arrays, model_for
from behaviour.fitting.grid import fit_grid, likelihood_profile
from behaviour.models.catalogue import SIDE_MODELS, get_model
from behaviour.models.parameters import steps
from tests.behaviour.reference import reversal_models as brute
from tests.behaviour.reference.reversal_animals import draw_rat, play

NAMES = [*SIDE_MODELS, "ql4+bias+carry", "ql-forgetting+bias+carry", "bl-memory+carry"]


def thinned(name, most):
    """The model with a few values of each grid, both ends kept, so that brute force is quick."""
    model = get_model(name)
    keep = max(3, int(most ** (1 / len(model.names))))
    places = {
        p: np.unique(np.linspace(0, len(p.grid) - 1, keep).astype(int)) for p in model.parameters
    }
    return model.configured(grids={p.name: tuple(p.grid[i] for i in places[p]) for p in places})


def assert_exact(model, choices):
    grids = {each.name: each.grid for each in model_for(model, choices).parameters}
    every = brute.exhaustive(grids, brute.as_sessions(choices))
    fit = fit_grid(model, choices)
    assert fit.values.tolist() == brute.first_best(grids, every)
    assert fit.log_likelihood == pytest.approx(every.max(), abs=2e-8)


def rat(seed, **task):
    rng = np.random.default_rng(seed)
    return np.concatenate(play(draw_rat(rng, carry=0.5), rng, **task))


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(0, 15)), min_size=1, max_size=60
    )
)
def test_any_choices_give_the_cell_that_brute_force_finds(name, rows):
    choice, reward, chance = np.array(rows).T
    assert_exact(thinned(name, 20_000), from_arrays(choice, reward, np.cumsum(chance == 15)))


@pytest.mark.parametrize("name", SIDE_MODELS)
def test_the_whole_default_grid_agrees(name):
    assert_exact(get_model(name), rat(1, n_sessions=1, n_trials=40 if name == "bl-prior" else 120))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("choice", "reward"),
    [
        ([0], [1]),
        ([1] * 40, [1, 0, 1, 1] * 10),
        ([0, 1, 1, 0, 0] * 8, [0] * 40),
        ([0, 1] * 20, [1] * 40),
    ],
    ids=["one trial", "one side", "no rewards", "alternating"],
)
def test_degenerate_sessions_agree_and_break_ties_alike(name, choice, reward):
    assert_exact(thinned(name, 100_000), from_arrays(choice, reward))


@pytest.mark.parametrize("name", NAMES)
def test_five_thousand_trials_agree(name):
    assert_exact(thinned(name, 3000), rat(2, n_sessions=2, n_trials=2500, last_reversal=0))


def test_a_tie_goes_to_the_lowest_values():
    fit = fit_grid(get_model("ql3"), from_arrays([0], [1]))
    assert fit.estimates == {"alpha": 0.001, "beta": 0.005, "kappa": -1}
    assert all(row["at_bound"] and not row["identified"] for row in fit.parameter_rows())


def test_the_thesis_grid_has_its_printed_size():
    assert [len(each.grid) for each in get_model("ql4").parameters] == [20, 20, 34, 21]


def test_a_wider_grid_frees_a_clipped_kappa():
    rng = np.random.default_rng(3)
    sticky = play(
        draw_rat(rng) | {"kappa": 2.0}, rng, n_sessions=1, n_trials=1000, last_reversal=0
    )[0]
    clipped = fit_grid(get_model("ql3"), sticky).parameter_rows()[-1]
    wide = get_model("ql3").configured(grids={"kappa": steps(-3, 3, 0.1)})
    freed = fit_grid(wide, sticky).parameter_rows()[-1]
    assert (clipped["estimate"], clipped["at_bound"]) == (1, True)
    assert (freed["estimate"], freed["at_bound"]) == (pytest.approx(2, abs=0.4), False)


def test_the_profile_is_the_best_of_the_other_parameters():
    model, choices = thinned("ql3", 1000), rat(4, n_sessions=1)
    every = brute.exhaustive({p.name: p.grid for p in model.parameters}, brute.as_sessions(choices))
    expected = [every.max(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    found = likelihood_profile(model, choices)["log_likelihood"]
    assert found.to_numpy() == pytest.approx(np.concatenate(expected), abs=2e-8)


def test_a_grid_past_the_limit_is_refused():
    fine = dict.fromkeys(["alpha_reward", "alpha_nonreward"], steps(0, 1, 0.0001))
    with pytest.raises(InputError, match="too fine"):
        fit_grid(get_model("ql4").configured(grids=fine), from_arrays([0], [1]))
