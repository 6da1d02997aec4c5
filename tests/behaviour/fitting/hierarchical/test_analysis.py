"""Real models under a hierarchy."""

from dataclasses import replace

import numpy as np
import pytest

from behaviour.fitting.choices import from_arrays
from behaviour.fitting.hierarchical.analysis import fittable, prepare
from behaviour.fitting.hierarchical.density import Density
from behaviour.fitting.hierarchical.request import Sampling, Structure
from behaviour.fitting.hierarchical.sampling import first_guess
from behaviour.fitting.hierarchical.standardise import build_frame
from behaviour.fitting.hierarchical.summaries import posterior_tables
from behaviour.models.catalogue import get_model
from tests.behaviour.reference.reversal_animals import as_units

SHORT = Sampling(chains=2, tune=50, draws=100, retries=0)


def rats(untimed=()):
    """Six rats in two litters, each of which has a treatment of its own."""
    random, choices = np.random.default_rng(0), []
    for rat in range(6):
        times = np.full(40, np.nan) if rat in untimed else 0.3 + random.gamma(2, 0.3, 40)
        choices.append(from_arrays(*random.integers(2, size=(2, 40)), response_time=times))
    return as_units(choices, litter="aaabbb", group="cccddd", sex="fmfmfm")


@pytest.mark.parametrize("name", ["ql4", "rlddm"])
def test_the_joint_gradient_agrees_with_finite_differences(name):
    analysis = prepare(get_model(name), rats(), Structure("sex"))
    guess = first_guess(analysis.model, [u.choices for u in analysis.units], analysis.hierarchy)
    density = Density(build_frame(analysis.hierarchy, guess), analysis.target.new_likelihood())
    point = np.random.default_rng(1).normal(size=density.frame.size) / 2
    steps = 1e-5 * np.eye(len(point))
    expected = [(density.value(point + h) - density.value(point - h)) / 2e-5 for h in steps]
    assert density(point)[1] == pytest.approx(expected, abs=1e-4)


def test_a_rat_with_no_times_is_left_out_of_all_the_models():
    units, refused = fittable([get_model("ql4"), get_model("rlddm")], rats(untimed=[2]))
    assert [unit.id for unit in units] == list("01345")
    assert "response_time" in refused["2"]


def test_threads_change_no_number_and_one_litter_a_group_gives_no_difference():
    analysis = prepare(get_model("ql2"), rats(), Structure("group + sex", varying=("beta",)))
    posterior, threaded = analysis.sample(SHORT), analysis.sample(SHORT, threads=2)
    assert np.array_equal(posterior.draws.x, threaded.draws.x)
    rows = posterior_tables(analysis, posterior)["posterior_contrasts"].set_index("term")
    assert set(rows["parameter"]) == {"beta"}
    assert rows["estimate"].isna().to_dict() == {"group": True, "sex": False}
    assert "only one litter" in rows.at["group", "reason"]


def test_a_run_that_is_too_short_is_repeated_with_more_draws():
    longer = prepare(get_model("ql2"), rats()).sample(replace(SHORT, acceptance=0.99, retries=1))
    assert longer.draws.x.shape[:2] == (2, 200)


def test_with_an_empty_cell_no_coefficient_passes_for_a_main_effect():
    units = as_units([unit.choices for unit in rats()], group="cccddd", sex="fmfmmm")
    analysis = prepare(get_model("ql2"), units, Structure("group * sex"))
    assert any("cells are empty" in note for note in analysis.hierarchy.notes)
    tables = posterior_tables(analysis, analysis.sample(SHORT))
    assert tables["posterior_coefficients"]["estimate"].isna().all()
    means = tables["posterior_means"].query("term == 'group:sex' and parameter == 'beta'")
    assert list(means.loc[means["estimate"].isna(), "level"]) == ["d:f"]
