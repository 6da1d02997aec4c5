"""`em` with no correlations, on the reward task, against SciPy and against what was planted."""

import numpy as np
import pytest

from behaviour.fitting.em import fit_em, integrated_bic
from behaviour.models.catalogue import get_model
from tests.behaviour.reference import reward_animals as plain
from tests.behaviour.reference.reward_studies import (
    TESTED,
    as_unit,
    deficit_study,
    draw_study,
    ibics,
    scipy_em,
)


def test_the_shortcuts_end_where_plain_em_does():
    model, rats = get_model("prt-no-learning"), draw_study("prt-belief", 0)[1][:8]
    units = [as_unit(each[:1]) for each in rats]
    population = fit_em(model, units)
    mean, ibic, iterations = scipy_em(model, [each[0] for each in rats])
    assert population.mean == pytest.approx(mean, abs=0.005)
    assert integrated_bic(population, units) == pytest.approx(ibic, abs=1)
    assert population.iterations < iterations
    assert population.covariance[0, 1] == 0


def test_the_means_standard_error_is_its_spread_between_studies():
    model, rng = get_model("prt-no-learning"), np.random.default_rng(0)
    populations = []
    for _ in range(60):
        rats = [plain.draw_rat("prt-action", rng) | {"alpha": 0} for _ in range(16)]
        units = [as_unit(plain.play_rat("prt-action", p, rng, 1)) for p in rats]
        populations.append(fit_em(model, units))
    spread = np.std([each.mean for each in populations], axis=0, ddof=1)
    errors = np.mean([each.mean_error for each in populations], axis=0)
    assert errors == pytest.approx(spread, rel=0.2)


def test_the_belief_model_wins_on_its_own_rats():
    scores = ibics("prt-belief", 0)
    assert min(scores, key=scores.get) == "prt-belief"


@pytest.mark.parametrize(("lowered", "other"), [TESTED, TESTED[::-1]])
def test_a_deficit_shows_in_the_parameter_that_has_it(lowered, other):
    studies = [deficit_study(lowered, seed) for seed in range(5)]
    found, leaked = (np.mean([row[f"d {name}"] for row in studies]) for name in (lowered, other))
    assert found > 0.6
    assert abs(leaked) < found / 2
