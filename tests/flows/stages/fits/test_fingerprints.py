"""What makes a study fit again, and what does not."""

import shutil
from contextlib import suppress

import pytest

import behaviour
from flows.engine import code
from flows.engine.fingerprint import Fingerprinter
from flows.study.files import sha256_of

RAT = {"alpha": 0.05, "reward_sensitivity": 4, "instruction_sensitivity": 1.5, "initial_bias": 0}


class Planned(Exception):
    pass


class FirstCall(behaviour.Executor):
    def execute(self, title, calls):
        self.call = calls[0]
        raise Planned


def first_call(trials, model, method):
    executor = FirstCall()
    with suppress(Planned):
        behaviour.fit(trials, model, method=method, executor=executor)
    return executor.call


def key_of(call):
    return Fingerprinter(sha256_of).of_call(call.function, call.arguments)


def forget_code():
    for function in (code.code_digest, code._examine, code._examine_statement, code._read_module):
        function.cache_clear()


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A copy of the library's source, from which fingerprints are then made."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(code.INSTALL_ROOT / "behaviour", tmp_path / "behaviour", ignore=ignored)
    monkeypatch.setattr(code, "INSTALL_ROOT", tmp_path)
    forget_code()
    yield tmp_path / "behaviour"
    forget_code()


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")
    forget_code()


def test_captions_figures_and_other_tasks_reach_no_fit_but_its_own_rule_does(source):
    trials = behaviour.simulate("prt-action", RAT, animals=5)
    calls = [first_call(trials, "prt-action", method) for method in ("map", "em", "mcmc")]
    before = list(map(key_of, calls))
    edit(source / "tasks/reward/report.py", "block by block", "by block")
    edit(source / "tasks/reward/plots.py", "Block, counted", "Blocks, counted")
    edit(source / "tasks/reward/measures.py", "Response bias (log b)", "Bias")
    edit(source / "tasks/reversal/measures.py", "np.arange(-5, 25)", "np.arange(-5, 30)")
    edit(source / "models/pavlovian.py", "MAX_STIMULI = 512", "MAX_STIMULI = 256")
    assert list(map(key_of, calls)) == before
    edit(source / "models/reward.py", "*= 1 - p.alpha", "*= 1 - p.alpha / 2")
    assert not set(map(key_of, calls)) & set(before)


def test_a_file_that_a_users_model_reads_is_among_the_arguments(tmp_path):
    (tmp_path / "rate.txt").write_text("0.3")
    (tmp_path / "mine.py").write_text(
        "from behaviour.models.q_learning import QL3\n"
        f"MINE = QL3.fix(alpha=float(open({str(tmp_path / 'rate.txt')!r}).read()))\n"
    )
    trials = behaviour.simulate("ql2", {"alpha": 0.4, "beta": 0.3})
    before = key_of(first_call(trials, f"{tmp_path}/mine.py:MINE", "map"))
    (tmp_path / "rate.txt").write_text("0.4")
    assert key_of(first_call(trials, f"{tmp_path}/mine.py:MINE", "map")) != before
