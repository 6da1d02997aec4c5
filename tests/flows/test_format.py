"""A study as format 1 stores it. Every later version must open it whole: never edit it."""

import shutil
from pathlib import Path

import pytest

from behaviour.readers.folders import visible_files
from flows.cli.app import main
from flows.stages.run import run_study
from flows.study.folder import open_study

STORED = Path(__file__).with_name("format-1")
# Correct choices of 40, counted when the sessions were simulated.
CORRECT = {
    "pre": {"007": 30, "008": 29, "009": 32, "010": 34},
    "post": {"007": 28, "008": 31, "009": 27, "010": 26},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = shutil.copytree(STORED, tmp_path_factory.mktemp("stored") / "study")
    assert run_study(folder).record.problems == []
    return open_study(folder)


def test_its_sessions_are_read_and_its_decisions_still_hold(study):
    sessions = study.result_table("sessions").set_index("session_id")
    assert dict(sessions["status"][sessions["status"] != "ok"]) == {
        "007_2026-04-13T1015~35466e": "excluded"
    }
    scores = study.result_table("measures").query(
        "measure == 'proportion_correct' and block.isna()"
    )
    counted = (40 * scores.pivot(index="animal", columns="timepoint", values="value")).round()
    assert counted.to_dict() == CORRECT
    assert set(study.result_table("parameters")["model"]) == {"ql3"}
    assert list(study.result_table("anova").query("analysis == 'accuracy'")["term"]) == ["stress"]


def test_its_scans_meet_its_own_atlas_and_frozen_template(study):
    scans = study.result_table("scans")
    assert (list(scans["status"]), set(scans["space"])) == (["ok", "ok"], {"study"})
    both = study.result_table("volumes").query("side == 'both'")
    volumes = both.pivot(index="animal", columns="region", values="volume_mm3")
    assert list(volumes["own_region"]) == pytest.approx(list(volumes["caudate_putamen"]))


def test_a_run_changes_nothing_that_is_stored(study):
    for path in visible_files(STORED):
        assert (study.root / path.relative_to(STORED)).read_bytes() == path.read_bytes()


def test_status_judges_a_copy_by_its_content(study, tmp_path, capsys):
    copy = shutil.copytree(study.root, tmp_path / "copy")
    (copy / "animals.csv").touch()
    main(["status", str(copy)])
    assert "out of date" not in capsys.readouterr().out
    (copy / "animals.csv").write_text((STORED / "animals.csv").read_text().replace("F,a", "M,a"))
    next(copy.glob("raw/*/post.csv")).unlink()
    main(["status", str(copy)])
    assert "out of date: animals.csv was edited, files removed: 1." in capsys.readouterr().out


@pytest.mark.parametrize("command", ["run", "status"])
def test_a_newer_format_is_refused_untouched(command, tmp_path, capsys):
    (tmp_path / "study.toml").write_text("format = 2\nunheard_of = true\n")
    assert main([command, str(tmp_path)]) == 1
    assert "Upgrade rodent-pheno" in " ".join(capsys.readouterr().err.split())
    assert [path.name for path in tmp_path.iterdir()] == ["study.toml"]
