import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from behaviour.errors import InputError
from behaviour.fitting.choices import from_arrays, from_trials
from behaviour.fitting.comparison import extra_parameters
from behaviour.fitting.map import log_likelihood
from behaviour.fitting.methods import fit_all, fit_one
from behaviour.models.catalogue import MODELS, get_model
from behaviour.models.parameters import from_scale, to_scale
from behaviour.tasks.reversal.simulation import simulate_sessions

DOCS = Path(__file__).parents[3] / "docs/models.md"


@pytest.fixture
def own_file(tmp_path):
    """The example in the manual."""
    path = tmp_path / "my_models.py"
    path.write_text(
        re.search(r"```python\n(# my_models.py.*?)```", DOCS.read_text("utf-8"), re.S)[1]
    )
    return path


def test_names_add_terms_and_fix_parameters():
    assert get_model("ql2+carry+bias").names == ("alpha", "carry_over", "beta", "side_bias")
    assert get_model("bl-memory(memory=4, kappa=0)").names == ("hazard", "beta")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ql5", "no model 'ql5'. Choose from: ql2"),
        ("ql4+bias+bias", "Cannot add"),
        ("no-learning+carry", "Cannot add"),
        ("ql4 bias", "not a model's name"),
        ("ql2(kappa=1)", "no free parameter 'kappa'"),
        ("ql2(alpha=2)", "between 0 and 1"),
        ("ql2(beta=0)", "above 0"),
        ("ql2(beta)", "a name and a number"),
        ("bl-memory(memory=11)", "one of 1, 2"),
        ("absent.py:MINE", "does not exist"),
    ],
)
def test_a_bad_name_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        get_model(name)


@pytest.mark.parametrize(
    ("smaller", "larger", "df"),
    [
        ("ql2", "ql3", 1),
        ("ql2", "ql4", 2),
        ("ql3", "ql4+bias+carry", 3),
        ("ql3(kappa=0.5)", "ql3", 1),
        ("ql-forgetting", "ql-differential-forgetting", 1),
        ("bl", "bl-prior", 2),
        ("ql4", "ql3", None),
        ("ql3+bias", "ql4", None),
        ("ql3", "bl-prior", None),
        ("bl", "bl-memory", None),
        ("no-learning", "ql4+bias", None),
    ],
)
def test_which_models_are_nested(smaller, larger, df):
    assert extra_parameters(get_model(smaller), get_model(larger)) == df


def test_scales():
    assert to_scale(0.75, "logit") == pytest.approx(np.log(3))
    assert from_scale(np.log(3), "logit") == pytest.approx(0.75)


def test_a_task_and_its_scales_need_neither_numba_nor_matplotlib():
    code = (
        "import sys; from behaviour.tasks.registry import get_task; get_task('reversal'); "
        "assert not {'numba', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_manuals_own_model_gets_every_method(own_file):
    model, truth = (
        get_model(f"{own_file}:LEAKY"),
        {"alpha": 0.5, "leak": 0.2, "beta": 0.25, "kappa": 0.3},
    )
    units = [from_trials(simulate_sessions(model, truth, n_sessions=6, seed=s)) for s in range(6)]
    for method in ("grid", "map", "em"):
        found = np.mean([fit.values for fit in fit_all(model, method, units)], axis=0)
        assert found == pytest.approx(list(truth.values()), abs=0.09)


def test_an_edited_rule_is_compiled_again(own_file):
    choices, point = from_arrays([0, 1, 0, 0], [1, 1, 0, 1]), {"alpha": 0.5, "beta": 1, "kappa": 0}
    before = log_likelihood(get_model(f"{own_file}:LEAKY"), choices, point | {"leak": 0.5})
    own_file.write_text(own_file.read_text().replace("1 - p.leak", "1 - 0 * p.leak"))
    after = log_likelihood(get_model(f"{own_file}:LEAKY"), choices, point | {"leak": 0.5})
    assert before != after == pytest.approx(log_likelihood(get_model("ql3"), choices, point))


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ("1 - p.leek", "fails with AttributeError"),
        ("state[2]", "fails with IndexError"),
        ("1 / (0 * p.leak)", "no finite likelihood"),
        ("(", "could not be run"),
    ],
)
def test_a_slip_in_a_rule_is_explained(own_file, slip, message):
    own_file.write_text(own_file.read_text().replace("1 - p.leak", slip))
    with pytest.raises(InputError, match=message):
        fit_one(get_model(f"{own_file}:LEAKY"), "grid", from_arrays([0, 1, 0], [1, 1, 0]))


def test_every_parameter_has_a_label_and_a_meaning():
    for model in MODELS.values():
        assert all(each.label and each.description for each in model.parameters), model.name
