import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.power import TTestIndPower

from behaviour.errors import InputError
from behaviour.statistics.model import fit_model
from behaviour.statistics.power import power
from behaviour.statistics.tidy import coefficients


def test_without_litters_it_is_the_power_of_a_t_test(rats):
    table = rats().query("session == 1 and stress == 'after'").drop(columns="litter")
    fit = fit_model(table, "y ~ sex")
    found = power(fit, "sex", [34], difference=0.7 * fit.total_sd, n_simulations=1000).iloc[0]
    assert found["conf.low"] < TTestIndPower().power(0.7, 17, 0.05) < found["conf.high"]
    assert found.litters is None


@pytest.mark.parametrize(("litter_size", "n_litters"), [(None, 12), (2, 24)])
def test_a_treatment_by_litter_has_the_power_of_a_t_test_on_litters(rats, litter_size, n_litters):
    fit = fit_model(rats(48, sessions=1, litter_sd=2), "y ~ treatment + sex")
    litter, animal, litter_by_sex, noise = coefficients(fit).estimate.tail(4) ** 2
    sd = np.sqrt(litter + litter_by_sex / 2 + (animal + noise / 2) * n_litters / 48)
    found = power(fit, "treatment", [48], litter_size=litter_size, difference=2, n_simulations=300)
    assert (found.litters[0], found.failed[0]) == (n_litters, 0)
    assert (
        found["conf.low"][0]
        < TTestIndPower().power(2 / sd, n_litters / 2, 0.05)
        < found["conf.high"][0]
    )


def test_it_repeats_and_says_when_a_size_is_too_small(rats):
    fit = fit_model(rats(), "y ~ treatment * stress")
    first, second = (power(fit, "treatment:stress", [4, 24], n_simulations=20) for _ in range(2))
    assert first.equals(second)
    assert list(first.reason.notna()) == list(first.power.isna()) == [True, False]
    with pytest.raises(InputError, match="no term 'dose'"):
        power(fit, "dose")


def test_littermates_share_their_response_in_the_simulated_studies(rats):
    """Litters differ widely in response, so the effect's test rests on their number alone."""
    table = rats(32, sessions=1, litter_sd=20).assign(timepoint=lambda t: t.stress)
    after = table.stress == "after"
    table["y"] += 5 * np.random.default_rng(0).normal(size=8)[pd.factorize(table.litter)[0]] * after
    fit = fit_model(table, "y ~ stress")
    change = table.assign(y=table.y.where(after, -table.y)).groupby("litter").y.mean() * 2
    found = power(fit, "stress", [32], difference=change.std(), n_simulations=300)
    exact = stats.nct.sf(stats.t.isf(0.025, 7), 7, np.sqrt(8))
    assert found["conf.low"][0] < exact < found["conf.high"][0]


def test_a_treatment_by_cage_within_litters_has_the_power_of_a_paired_test_on_cages(rats):
    table = rats(48, sessions=1).query("stress == 'after'")
    cage = table.animal.astype(int) // 2
    table = table.assign(cage=cage, diet=cage % 2 > 0)
    table["y"] += 5 * np.random.default_rng(0).normal(size=24)[cage] + 20 * np.sin(cage // 2)
    gaps = np.diff(table.y.to_numpy().reshape(12, 2, 2).mean(axis=2))
    fit = fit_model(table, "y ~ diet + (1 | litter) + (1 | cage)")
    found = power(fit, "diet", [32], difference=gaps.std(ddof=1), n_simulations=150)
    assert found.litters[0] == 8
    exact = stats.nct.sf(stats.t.isf(0.025, 7), 7, np.sqrt(8))
    assert found["conf.low"][0] < exact < found["conf.high"][0]
