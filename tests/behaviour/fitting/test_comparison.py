import numpy as np
import pandas as pd
import pytest
from scipy import stats

from behaviour.fitting.comparison import (
    compare_models,
    compare_pairs,
    exceedance_probabilities,
    select_models,
)
from behaviour.models.catalogue import get_model


def fits_table(rows):
    table = pd.DataFrame(rows, columns=["unit_id", "model", "max_log_likelihood"])
    k = table["model"].map(lambda name: len(get_model(name).names))
    deviance = -2 * table["max_log_likelihood"]
    return table.assign(
        task="reversal", method="grid", unit="session", animal=table["unit_id"], n_trials=100,
        n_parameters=k, bic=k * np.log(100) + deviance, aic=2 * k + deviance, pseudo_r2=0.1,
        held_out_log_likelihood=np.nan,
        explains=table["model"].map(lambda name: get_model(name).explains),
    )  # fmt: skip


FITS = fits_table(
    [
        *[("a", "ql3", -50), ("a", "ql2", -51), ("a", "bl", -50)],
        *[("b", "ql3", -40), ("b", "ql2", -50), ("b", "bl", -40)],
        ("unfinished", "ql3", -1000),
    ]
)


def test_models_are_compared_on_the_units_that_all_of_them_have():
    table = compare_models(FITS).set_index("model")
    assert table["n_fits"].tolist() == [2, 2, 2]
    assert table["rank"].to_dict() == {"ql3": 1, "bl": 1, "ql2": 3}
    assert table["share_best"].to_dict() == {"ql3": 0.25, "bl": 0.25, "ql2": 0.5}
    assert table.at["ql2", "delta_bic"] == pytest.approx(22 - 2 * np.log(100))


def test_only_nested_pairs_get_a_likelihood_ratio_test():
    models = {name: get_model(name) for name in FITS["model"]}
    pairs = compare_pairs(FITS, models).set_index(["model_a", "model_b"])
    assert pairs["df"].dropna().to_dict() == {("ql2", "ql3"): 2}
    row = pairs.loc["ql2", "ql3"]
    assert (row["statistic"], row["share_significant"], row["share_favouring_b"]) == (22, 0.5, 0.5)
    assert row["p.value"] == pytest.approx(stats.chi2.sf(22, 2))


def test_exceedance_agrees_with_sampling():
    counts = np.array([9.5, 7, 1, 6.2])
    winners = np.random.default_rng(0).dirichlet(counts, 400_000).argmax(axis=1)
    assert exceedance_probabilities(counts) == pytest.approx(
        np.bincount(winners) / len(winners), abs=0.003
    )


def test_certain_evidence_gives_the_beta_binomial_answer():
    selection = select_models(np.array([[0, -200.0]] * 9 + [[-200.0, 0]] * 3))
    equal, varied = stats.binom.pmf(9, 12, 0.5), 1 / 13
    risk, exceedance = equal / (equal + varied), stats.beta.sf(0.5, 10, 4)
    assert selection.frequency == pytest.approx([10 / 14, 4 / 14])
    assert selection.omnibus_risk == pytest.approx(risk)
    assert selection.protected_exceedance[0] == pytest.approx(
        (1 - risk) * exceedance + risk / 2, abs=1e-4
    )


def test_one_extreme_animal_does_not_decide():
    selection = select_models(np.array([[0, -5.0]] * 15 + [[-5000.0, 0]]))
    assert selection.protected_exceedance[0] > 0.99


def test_models_of_choices_never_meet_models_of_choices_and_times():
    fits = fits_table([("a", "ql3", -50), ("a", "ql2", -60), ("a", "ddm", -9), ("a", "rlddm", -99)])
    table = compare_models(fits)
    assert table.loc[table["rank"] == 1, "model"].tolist() == ["ql3", "ddm"]
    pairs = compare_pairs(fits, {name: get_model(name) for name in fits["model"]})
    assert pairs[["model_a", "model_b"]].to_numpy().tolist() == [["ql2", "ql3"], ["ddm", "rlddm"]]
