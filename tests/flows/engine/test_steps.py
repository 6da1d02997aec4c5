"""The step runner: what reruns, and what a failure takes with it."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.engine.fingerprint import Fingerprinter
from flows.engine.manifest import Manifest
from flows.engine.runner import Runner
from flows.engine.step import Step
from flows.engine.workers import Workers
from flows.study.files import sha256_of
from tests.flows import step_functions as work


@contextmanager
def runner_in(folder):
    (folder / "scratch").mkdir(exist_ok=True)
    manifest, workers = Manifest(folder / "manifest.db", folder), Workers(2, folder / "scratch")
    try:
        yield Runner(manifest, workers, folder / "errors.log")
    finally:
        workers.close()
        manifest.close()


def shout(folder, name="loud.txt"):
    """Whether the step had to be run, and its result."""
    step = Step("shout", work.shout, {"path": folder / "in.txt", "name": name}, folder / "out")
    with runner_in(folder) as runner:
        result = runner.run_one(step)
        return bool(runner.computed), result


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "study"
    folder.mkdir()
    (folder / "in.txt").write_text("abc")
    assert shout(folder)[0]
    return folder


def test_a_finished_step_is_not_run_again_even_if_touched_or_moved(folder):
    (folder / "in.txt").touch()
    moved = shutil.move(folder, folder.with_name("moved"))
    ran, result = shout(moved)
    assert (ran, result.value) == (False, 3)
    assert result.files == {"loud.txt": moved / "out" / "loud.txt"}


def test_an_edit_that_keeps_size_and_time_is_noticed(folder):
    before = (folder / "in.txt").stat()
    (folder / "in.txt").write_text("xyz")
    os.utime(folder / "in.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shout(folder)[0]
    assert (folder / "out" / "loud.txt").read_text() == "XYZ"


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("A")])
def test_a_lost_or_damaged_output_is_made_again(folder, damage):
    damage(folder / "out" / "loud.txt")
    assert shout(folder)[0]
    assert (folder / "out" / "loud.txt").read_text() == "ABC"


def test_a_new_setting_reruns_and_removes_the_old_output(folder):
    assert shout(folder, "other.txt")[0]
    assert [path.name for path in (folder / "out").iterdir()] == ["other.txt"]


def test_failures_and_a_dead_worker_cost_only_their_own_steps(tmp_path):
    fates = ["fine"] * 30
    fates[4], fates[13], fates[22] = "mistake", "die", "bug"
    steps = [
        Step(f"step {n}", work.meet_fate, {"fate": fate, "number": n}, tmp_path / "out")
        for n, fate in enumerate(fates)
    ]
    with runner_in(tmp_path) as runner:
        results = runner.run("steps", steps)
    errors = {n: result.error for n, result in enumerate(results) if result.error}
    assert errors.keys() == {4, 13, 22}
    assert errors[4] == "Mend the file."
    assert "memory" in errors[13]
    assert "ZeroDivisionError" in errors[22]
    assert "Traceback" in (tmp_path / "errors.log").read_text()
    assert {int(path.name) for path in (tmp_path / "out").iterdir()} == set(range(30)) - set(errors)
    with runner_in(tmp_path) as runner:
        runner.run("steps", steps)
        assert runner.computed == ["step 4", "step 13", "step 22"]


def test_each_isolated_step_has_a_process_of_its_own(tmp_path):
    steps = [Step(f"scan {n}", work.process_id, {}, isolated=True) for n in range(4)]
    with runner_in(tmp_path) as runner:
        processes = {result.value for result in runner.run("scans", steps)}
    assert len(processes - {os.getpid()}) == 4


def test_steps_too_large_to_share_the_memory_take_turns(tmp_path):
    steps = [
        Step(f"scan {n}", work.hold, {"marker": str(tmp_path / "busy")}, None, True, 1e6)
        for n in range(3)
    ]
    with runner_in(tmp_path) as runner:
        assert [result.error for result in runner.run("scans", steps)] == [None] * 3


def test_a_step_can_return_a_data_frame(tmp_path):
    step = Step("table", work.small_table, {})
    for _ in range(2):
        with runner_in(tmp_path) as runner:
            pd.testing.assert_frame_equal(runner.run_one(step).value, work.small_table())
    assert runner.computed == []


values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([0.5, 1.0, "", "1", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(values, values)
def test_different_arguments_have_different_fingerprints(first, second):
    fingerprint = Fingerprinter(sha256_of)
    assert (fingerprint(first) == fingerprint(second)) == (repr(first) == repr(second))


def test_a_table_counts_by_its_rows_and_their_order_but_not_their_numbers():
    table = pd.DataFrame({"choice": ["left", None, "right"], "reward": [1, 0, 1]})
    fingerprint = Fingerprinter(sha256_of)
    assert fingerprint(table) == fingerprint(table.set_axis([7, 8, 9]))
    assert fingerprint(table) != fingerprint(table[::-1])
    assert fingerprint(np.zeros((2, 3))) != fingerprint(np.zeros((3, 2)))


@given(st.sampled_from(["str", "category", "Int8", "float64", "boolean", "object"]), st.data())
def test_tables_that_differ_in_any_cell_have_different_fingerprints(kind, data):
    values = {"str": "ab", "category": "ab", "boolean": [False, True]}.get(kind, [0, 1])
    cells = st.lists(st.sampled_from([*values, None]), min_size=2, max_size=3)
    first, second = data.draw(cells), data.draw(cells)
    tables = [pd.DataFrame({"a": pd.Series(each, dtype=kind)}) for each in (first, second)]
    assert (len(set(map(Fingerprinter(sha256_of), tables))) == 1) == (first == second)
