"""`flows.open_study`, as a notebook or a script uses it."""

import subprocess
import sys

import pytest

import flows
from flows.errors import StudyError
from tests.flows.service.lab import SMALL_FITS
from tests.flows.studies import add_table, make_study, session_table


def test_a_script_with_no_main_guard_runs_a_study_and_a_stale_table_warns(tmp_path):
    made = make_study(tmp_path / "study", SMALL_FITS.split("[statistics]")[0])
    add_table(made, "a.csv", session_table("007", "2026-03-02", trials=50))
    study = flows.open_study(made.root)
    with pytest.raises(StudyError, match="Call `run` first"):
        study.table("trials")
    script = tmp_path / "script.py"
    script.write_text("import flows\nprint(flows.open_study('study').run())\n")
    printed = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True)
    assert printed == "<Status: current; problems: 0>\n"
    assert len(study.table("trials")) == 50
    add_table(made, "b.csv", session_table("008", "2026-03-02"))
    with pytest.warns(UserWarning, match="out of date: session files not yet read: 1"):
        study.table("trials")
    with pytest.raises(StudyError, match="They have animals"):
        study.table("kappa")


def test_problems_of_a_run_do_not_pass_in_silence(tmp_path):
    (make_study(tmp_path).raw / "notes.csv").write_text("nothing here\n")
    with pytest.warns(UserWarning, match="Problems: 1. The first is raw/notes.csv"):
        assert len(flows.open_study(tmp_path).run().problems) == 1
