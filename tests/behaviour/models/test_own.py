"""A user's own model file, and the files behind it."""

import subprocess
import sys

import pandas as pd
import pytest

import behaviour
from behaviour.models.own import load_file

MODEL = """
import json
from pathlib import Path
from behaviour.models.model import Model, Rule
from my_constants import GAIN

START = json.loads(Path(__file__).with_name("start.json").read_text())

def start(p, state):
    state[0] = START

def learn(p, state, trial):
    state[trial.choice] += GAIN * trial.reward

MINE = Model("mine", Rule(learn, (), start), ())
"""
LOG_ODDS = """
from behaviour.models.model import WHOLE, Model, Rule
from behaviour.models.parameters import SIDE_BIAS

def look(p, state, trial):
    state[0] = p.side_bias

def learn(p, state, trial):
    pass

MINE = Model("mine", Rule(learn, ("side_bias",), look=look), (SIDE_BIAS,), (WHOLE,), ())
"""
TRIALS = {"choice": ["left", "left", "right"], "reward": [1, 1, 0]}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "my_constants.py").write_text("GAIN = 0.1")
    (tmp_path / "start.json").write_text("0.0")
    (tmp_path / "mine.py").write_text(MODEL)
    yield tmp_path / "mine.py"
    sys.modules.pop("my_constants", None)


def values_of(file):
    return behaviour.fit(pd.DataFrame(TRIALS), f"{file}:MINE").trial_values


def test_what_it_imports_and_reads_is_recorded_even_if_already_imported(file, monkeypatch):
    monkeypatch.syspath_prepend(file.parent)
    __import__("my_constants")
    assert [each.name for each in load_file(file).also_read] == ["my_constants.py", "start.json"]
    assert load_file(file) is load_file(file)


def test_an_edit_to_either_reaches_the_compiled_rule_in_this_process_and_the_next(file):
    assert values_of(file)["value_left"].tolist() == pytest.approx([0, 0.1, 0.2])
    file.with_name("my_constants.py").write_text("GAIN = 0.3")
    assert values_of(file)["value_left"].tolist() == pytest.approx([0, 0.3, 0.6])
    file.with_name("start.json").write_text("0.5")
    code = f"""import behaviour, pandas
print(behaviour.fit(pandas.DataFrame({TRIALS}), r"{file}:MINE").trial_values["value_left"][1])"""
    assert float(subprocess.check_output([sys.executable, "-c", code])) == pytest.approx(0.8)


def test_log_odds_are_never_given_as_values(file):
    file.write_text(LOG_ODDS)
    values = values_of(file)
    assert values[["value_left", "value_right", "prediction_error"]].isna().all(axis=None)
    assert values["p_left"].between(0.5, 2 / 3).all()
