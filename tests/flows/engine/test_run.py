"""Whole runs: what is published, what is redone, and what a failure costs."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from behaviour.errors import InputError
from flows.cli.app import main
from flows.errors import StudyError
from flows.stages.run import run_study
from flows.study.folder import open_study
from flows.study.tables.catalogue import TABLES
from flows.study.tables.csv import as_csv
from tests.flows.studies import add_table, make_study, session_table

RATS = [f"{number:03}" for number in range(1, 9)]
GROUPS = ["<b>+/+</b>", "=1+1"]
ANIMALS = "animal,genotype\n" + "".join(f"{rat},{GROUPS[int(rat) % 2]}\n" for rat in RATS)
SETTINGS = 'name = "<b>+/+</b> rats"\n[design]\nfactors = ["genotype"]\n'


def add_day(study, day, rats=RATS):
    tables = [
        session_table(rat, f"2026-03-{day:02} 10:00", trials=80, seed=100 * day + int(rat))
        for rat in rats
    ]
    return add_table(study, f"day{day}.csv", *tables)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = make_study(tmp_path_factory.mktemp("run") / "study", SETTINGS, ANIMALS)
    add_day(study, 2)
    add_day(study, 3)
    assert run_study(study.root).record.problems == []
    return study


@pytest.fixture
def study(finished, tmp_path):
    """A copy elsewhere, under a name with a space and an accent."""
    return open_study(shutil.copytree(finished.root, tmp_path / "étude 2"))


def csv_files(study):
    return {path.name: path.read_bytes() for path in study.results.glob("*.csv")}


def test_a_second_run_computes_nothing_even_after_a_move(study):
    before = csv_files(study)
    summary = run_study(study.root)
    assert summary.computed == []
    assert csv_files(study) == before
    assert not study.scratch.exists()


def test_one_more_session_redoes_only_the_fits_that_hold_it(study):
    add_day(study, 1, ["003"])  # An earlier day, which shifts this rat's session numbers.
    computed = run_study(study.root).computed
    links = study.result_table("fit_sessions").query("session_id == '003_2026-03-01T1000'")
    fits = study.result_table("fits").merge(links, on="fit_id").itertuples()
    holding = {f"fit {fit.model} by {fit.method} to {fit.unit_id}" for fit in fits}
    assert {name for name in computed if name.startswith("fit ")} == holding != set()
    assert sum(name.startswith("read ") for name in computed) == 1


def test_results_are_rebuilt_the_same_from_the_originals(study):
    before = csv_files(study)
    for folder in (study.results, study.derivatives, study.state):
        shutil.rmtree(folder)
    run_study(study.root)
    assert csv_files(study) == before


def test_the_data_package_describes_what_was_written(finished):
    package = json.loads((finished.results / "datapackage.json").read_text(encoding="utf-8"))
    assert {resource["path"] for resource in package["resources"]} == set(csv_files(finished))
    for resource in package["resources"]:
        text = pd.read_csv(finished.results / resource["path"], dtype=str, keep_default_na=False)
        fields, table = resource["schema"]["fields"], finished.result_table(resource["name"])
        assert [field["name"] for field in fields] == list(text) == list(table)
        assert all(field["description"] for field in fields)
        assert (text == "NA").equals(table.isna())
        assert not text.duplicated(resource["schema"]["primaryKey"]).any()
        for link in resource["schema"].get("foreignKeys", ()):
            other = finished.result_table(link["reference"]["resource"])
            assert len(table.merge(other[link["fields"]])) == len(table)


def test_labels_stay_text_in_the_report_and_in_spreadsheets(finished):
    page = (finished.results / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "&lt;b&gt;+/+" in page
    assert ",'=1+1" in (finished.results / "animals.csv").read_text()
    assert set(finished.result_table("animals")["genotype"]) == set(GROUPS)
    labels = pd.DataFrame({"x": ["+/+", "-/-", "-5", "@a", "-cmd|x", "+SUM(A1)"]})
    assert as_csv(labels).split() == ["x", "+/+", "-/-", "-5", "'@a", "'-cmd|x", "'+SUM(A1)"]


def test_a_file_that_can_no_longer_be_read_stops_nothing_else(study):
    add_day(study, 4)
    next(study.raw.glob("*/day4.csv")).write_bytes(b"\0")
    (problem,) = run_study(study.root).record.problems
    assert problem.subject.endswith("day4.csv")
    assert len(study.result_table("sessions")) == 16
    assert len(study.result_table("anova"))


def test_statistics_are_kept_by_only_unless_their_tables_changed(study):
    assert "statistics" in run_study(study.root, "behaviour").record.stages
    assert (study.results / "anova.csv").exists()
    add_day(study, 4, ["001"])
    assert "statistics" not in run_study(study.root, "behaviour").record.stages
    assert not (study.results / "anova.csv").exists()
    run_study(study.root, "statistics")
    in_stages = csv_files(study)
    assert run_study(study.root).computed == []
    assert csv_files(study) == in_stages


def test_only_statistics_respects_an_exclusion_made_since(study):
    assert main(["exclude", str(study.root), "001", "--reason", "ill"]) == 0
    run_study(study.root, "statistics")
    assert set(study.result_table("models")["n.animals"].dropna()) == {7}  # constants get no model


def test_a_slip_in_the_animals_table_leaves_the_results_as_they_were(study):
    before = csv_files(study)
    (study.root / "animals.csv").write_text(ANIMALS + "001,x\n")
    with pytest.raises(InputError, match="listed twice"):
        run_study(study.root)
    assert csv_files(study) == before


def test_a_second_run_is_refused_until_the_first_is_dead(study):
    hold = (
        "import sys; from flows.study.folder import *\n"
        "with run_lock(open_study(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, study.root], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(StudyError, match="Another run"):
            run_study(study.root)
        holder.kill()
    assert run_study(study.root).computed == []


def test_status_says_what_is_waiting(study, capsys):
    add_day(study, 4, ["001"])
    assert main(["status", str(study.root)]) == 0
    said = capsys.readouterr().out
    assert "session files not yet read: 1" in said
    assert "Sessions: 16 ok" in said


def test_an_empty_study_runs(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    assert main(["init", str(tmp_path)]) == 1
    assert run_study(tmp_path).record.problems == []
    assert {path.stem for path in (tmp_path / "results").glob("*.csv")} <= set(TABLES)
