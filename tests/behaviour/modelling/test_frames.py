"""Ordinary pandas steps on a table of trials change no result in silence."""

import numpy as np
import pandas as pd
import pytest

import behaviour
from behaviour.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ANIMALS = pd.DataFrame({"animal": ["sim1", "sim2"], "group": ["control", "stress"]})
STRICT = """task = "reward"
settings = { drop_outliers = true, max_response_time_s = %s }
[session]
animal = "animal"
[trials]
stimulus = "stimulus"
choice = "choice"
reward = "reward"
response_time = "response_time"
"""


@pytest.fixture
def days(tmp_path):
    played = behaviour.simulate(
        "ql2", {"alpha": 0.4, "beta": 0.3}, animals=2, sessions=2, trials=40
    )
    for day, own in played.groupby("session"):
        own = own.drop(columns="session").assign(date=f"2024-03-0{day}")
        own.to_csv(tmp_path / f"day{day}.csv", index=False)
    return sorted(tmp_path.glob("day*.csv"))


def estimates(trials, model="ql2"):
    parameters = behaviour.fit(trials, model, held_out=False).parameters
    return parameters.set_index(["animal", "parameter"])["estimate"].to_dict()


def test_an_index_a_merge_or_a_remark_changes_no_fit(days):
    found = behaviour.read_sessions(days)
    trials, expected = found.trials, estimates(found)
    assert estimates(trials.set_index(["animal", "session"])) == expected
    assert estimates(trials.merge(found.sessions).merge(ANIMALS)) == expected
    assert estimates(trials.assign(notes=trials["session"].map({1: "slow", 2: "fine"}))) == expected
    with pytest.raises(InputError, match="Rename the column 'animal_x'"):
        estimates(trials.merge(found.sessions, on="session_id"))


def test_days_that_were_read_apart_have_no_known_order(days):
    joined = pd.concat([behaviour.read_sessions(day).trials for day in days[::-1]])
    assert estimates(joined) == pytest.approx(estimates(behaviour.read_sessions(days)), abs=1e-4)
    with pytest.raises(InputError, match="order"):
        estimates(joined, "ql2+carry")


def test_a_protocols_settings_outlast_a_merge_and_a_concat(tmp_path, days):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {name: random.choice(["rich", "lean"], 90) for name in ("stimulus", "choice")}
    )
    table = table.assign(animal="sim1", reward=0, response_time=np.tile([1, 1, 3], 30))

    def read(name, limit_s):
        table.to_csv(tmp_path / name, index=False)
        (tmp_path / "p.toml").write_text(STRICT % limit_s)
        return behaviour.read_sessions(tmp_path / name, tmp_path / "p.toml").trials

    trials = read("first.csv", 2)
    for each in (trials.merge(ANIMALS), pd.concat([trials, behaviour.read_sessions(days).trials])):
        notes = []
        behaviour.measures(each, on_note=notes.append)
        assert "Left out 30 trials outside the reward task's limits." in notes
    with pytest.raises(InputError, match="different settings"):
        behaviour.measures(pd.concat([trials, read("second.csv", 5)]))
