"""Numbers that others computed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from behaviour.fitting.choices import from_arrays
from behaviour.fitting.grid import fit_grid
from behaviour.fitting.kernels.learner import bind
from behaviour.fitting.kernels.posterior import log_likelihoods
from behaviour.fitting.map import log_likelihood
from behaviour.fitting.prediction import trial_values
from behaviour.models.catalogue import get_model
from tests.behaviour.reference.reversal_animals import real_units
from tests.behaviour.reference.reversal_studies import prior_effects


def zhukovsky(shared, number):
    choice, reward = np.loadtxt(shared / f"data/behaviour/rat-reversal-zhukovsky/{number}.txt").T
    return from_arrays(choice - 1, reward)


@pytest.mark.parametrize(
    ("number", "at_point", "best", "at_best"),
    [
        (1, -50.0861, [0.251, 0.455, -0.3], -46.8158),
        (2, -52.4860, [0.401, 0.905, 0.0], -48.2271),
        (4, -215.6292, [0.051, 0.605, 0.1], -155.1921),
    ],
)
def test_q_learning_on_real_rats(shared, number, at_point, best, at_best):
    model, choices = get_model("ql3"), zhukovsky(shared, number)
    point = {"alpha": 0.4, "beta": 0.5, "kappa": 0.2}
    assert log_likelihood(model, choices, point) == pytest.approx(at_point, abs=5e-5)
    fit = fit_grid(model, choices)
    assert (fit.values.tolist(), fit.log_likelihood) == (best, pytest.approx(at_best, abs=5e-5))


@pytest.mark.parametrize(
    ("number", "name", "expected"),
    [
        (1, "bl", -51.1363),
        (1, "bl-memory(memory=2)", -51.3343),
        (4, "bl-memory(memory=1)", -193.0732),
        (4, "bl-memory(memory=2)", -203.5541),
    ],
)
def test_the_bayesian_learner_on_real_rats(shared, number, name, expected):
    point = {"hazard": 0.2, "beta": 0.5, "kappa": 0.2}
    found = log_likelihood(get_model(name), zhukovsky(shared, number), point)
    assert found == pytest.approx(expected, abs=5e-5)


def test_the_belief_follows_the_template_authors_figures():
    evidence = [int(digit) for digit in "101111110111110001000001000001"]
    choices = from_arrays([0] * 31, [*evidence, 0])
    belief = trial_values(get_model("bl"), choices, {"hazard": 1 / 25, "beta": 1, "kappa": 0})
    expected = [0.66, 0.490588, 0.594926, 0.797853, 0.418430, 0.314958]
    # Those are for a continuous q; the model has 50 points.
    assert belief["value_left"][[1, 2, 3, 14, 17, 30]].tolist() == pytest.approx(expected, abs=3e-4)


def learn_by_sign(p, state, trial):
    """Metha's two rates go by the sign of the error. While values stay within 0 to 1, that is the
    same as going by the reward, as ql4 does."""
    error = trial.reward - state[trial.choice]
    state[trial.choice] += (p.alpha_reward if error > 0 else p.alpha_nonreward) * error


def test_the_metha_authors_aics_at_their_own_parameters(shared):
    folder = shared / "data/behaviour/mouse-prl-metha"
    presses = pd.read_csv(folder / "properlycleanarm2.csv", dtype={"Subject": str})
    presses["lever"] = (presses["Choice"] == 1) == presses["Task"].str.endswith("WTR")
    mice = {
        name: from_arrays(of["lever"], of["Reward"] == 1) for name, of in presses.groupby("Subject")
    }
    names = {
        "alpha": "alpha",
        "alphapos": "alpha_reward",
        "alphaneg": "alpha_nonreward",
        "delta": "kappa",
    }
    errors = {}
    for file in folder.glob("res_*"):
        table = pd.read_csv(file, index_col=0, dtype={"L": str}).set_index("L")
        table.columns = table.columns.str.extract(r"\(([a-zA-Z]+)", expand=False)
        for mouse, row in table.iterrows():
            theirs = {ours: row[name] for name, ours in names.items() if name in row}
            point = {"kappa": 0.0, **theirs, "beta": 1 / row["beta"]}
            model = get_model("ql3" if "alpha" in point else "ql4").configured(start_value=1)
            if (file.name, mouse) == ("res_Drug-arm2_alpha", "6.4"):
                # Its rates are above 1, so its values overshoot, and only their own split fits.
                assert max(point["alpha_reward"], point["alpha_nonreward"]) > 1
                model = replace(model, rule=replace(model.rule, learn=learn_by_sign))
            # Unchecked, since their optimiser strayed outside 0 to 1 for some rates.
            natural = np.array([[point[name] for name in model.names]])
            aic = 2 * (len(theirs) + 1) - 2 * log_likelihoods(bind(model, mice[mouse]), natural)[0]
            errors[file.name, mouse] = abs(aic - row["AIC"])
    assert len(errors) == 160
    # This one is not reproduced from their own equations either.
    missed = {key for key, error in errors.items() if error > 0.05}
    assert missed == {("res_TPGS-arm2_dualmodel", "20.4")}
    assert sum(error < 1e-6 for error in errors.values()) >= 86


@pytest.mark.parametrize("data", ["izquierdo", "metha"])
@pytest.mark.usefixtures("shared")
def test_the_priors_neither_pile_up_nor_squash_real_learning_rates(data):
    rates = prior_effects(real_units(data, "timepoint")).loc[["alpha_reward", "alpha_nonreward"]]
    assert (rates["at prior mean"] < 0.02).all()
    assert (rates["lowest"] < 0.01).all()
    assert (rates["IQR ratio"] > 0.65).all()
