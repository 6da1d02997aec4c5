"""The installed command, with Prefect, on the demo and on real rats."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import scipy.stats

from flows.report.planted import compare_planted
from flows.study.folder import open_study
from flows.study.planted import read_planted

COMMAND = Path(sys.executable).with_name("rodent-pheno")
DESIGNED_TABLES = {
    *("animals", "sessions", "trials", "measures", "fits", "fit_sessions", "parameters", "scans"),
    *("volumes", "connectivity", "anova", "coefficients", "marginal_means", "contrasts"),
    *("correlations", "clusters"),
}


def call(*arguments, status=0):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def flow_states(study):
    with closing(sqlite3.connect(study.state / "prefect" / "prefect.db")) as database:
        return dict(database.execute("select name, state_name from flow_run order by created"))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "study"
    assert str(folder / "results" / "report.html") in call("demo", folder)
    return open_study(folder)


def test_the_demo_finds_what_was_planted(demo):
    tables = {name: demo.result_table(name) for name in ("anova", "marginal_means")}
    compared = compare_planted(read_planted(demo), tables)
    assert len(compared) == 2
    assert compared["found"].all()
    assert list(compared["estimated"]) == pytest.approx(list(compared["planted"]), rel=0.35)
    assert demo.result_table("clusters")["regions"].str.contains("medial orbitofrontal").any()


def test_the_demo_writes_every_table_and_a_self_contained_report(demo):
    for ending in ("csv", "parquet"):
        assert {path.stem for path in demo.results.glob(f"*.{ending}")} >= DESIGNED_TABLES
    page = (demo.results / "report.html").read_text(encoding="utf-8")
    assert "These data are simulated" in page
    assert set(re.findall(r'src="([a-z]+:)?', page)) == {"data:"}
    assert set(demo.result_table("scans")["orientation"]) == {"RAS"}
    assert len(demo.result_table("sessions").query("status == 'ok' or status == 'flagged'")) == 288
    assert all(b"KLIMBIC OUTPUT FILE" in path.read_bytes() for path in demo.raw.glob("*/*"))


def test_a_rerun_computes_nothing_and_a_refused_file_is_no_plain_success(demo):
    assert flow_states(demo) == dict.fromkeys(
        ("study", "behaviour", "imaging", "statistics"), "Completed"
    )
    (demo.inbox / "notes.csv").write_text("nothing here\n")
    said = call("run", demo.root, status=1)
    assert "Steps: 0 computed" in said
    assert "inbox/notes.csv" in said
    assert flow_states(demo)["study"] == "NeedsAttention"


def test_real_rats_reach_a_model_of_kappa_by_sex_and_drug(shared, tmp_path):
    source = shared / "data/behaviour/rat-touchscreen-prl-izquierdo"
    authors = pd.read_csv(source / "authors_by_day.csv")
    call("init", tmp_path)
    rats = authors.drop_duplicates("rati").rename(columns={"rati": "animal"})
    rats[["animal", "sex"]].replace({0: "F", 1: "M"}).to_csv(tmp_path / "animals.csv", index=False)
    (tmp_path / "study.toml").write_text(
        # One pass through 567 sessions takes minutes, and test_crossover.py covers it.
        '[design]\nfactors = ["sex", "drug"]\n[fitting]\none_pass = false\ngrid = []\n'
    )
    call("add", tmp_path, source / "trials.csv.gz", "--protocol", "izquierdo")
    call("run", tmp_path)
    assert "Nothing has changed" in call("run", tmp_path)

    study = open_study(tmp_path)
    whole = study.result_table("measures").query("block.isna()")
    ours = whole.pivot(index="session_id", columns="measure", values="value")
    ids = [f"{row.rati}_phase-{row.phase}_day-{row.day}" for row in authors.itertuples()]
    assert len(ours) == len(ids) == 567
    assert list(ours["trials"][ids]) == list(authors["trials"])
    assert list(ours["proportion_correct"][ids]) == pytest.approx(list(authors["CorrectPercent"]))
    kappa = study.result_table("anova").query("analysis == 'parameters' and outcome == 'kappa'")
    assert list(kappa["term"]) == ["sex", "drug", "sex:drug"]
    assert kappa["den.df"].between(15, 30).all()
    expected = scipy.stats.f.sf(kappa["statistic"], kappa["num.df"], kappa["den.df"])
    assert list(kappa["p.value"]) == pytest.approx(list(expected))


def test_a_mistake_is_a_message(tmp_path):
    assert "is not a study" in call("run", tmp_path, status=1)
    assert "behaviour" in call("run", tmp_path, "--only", "behavior", status=2)
    (tmp_path / "thesis.docx").touch()
    assert "already holds something else" in call("demo", tmp_path, status=1)
