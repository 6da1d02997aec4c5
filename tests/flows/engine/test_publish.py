"""Results survive a slip in the settings, a stage that fails, and a quick run."""

import shutil

import pytest

from flows.engine.record import RunIdentity
from flows.errors import SettingError
from flows.stages.run import run_study
from flows.stages.status import study_status
from flows.study.folder import open_study
from tests.flows.service.lab import RATS, SMALL_FITS, small_study
from tests.flows.studies import add_table, session_table


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("published") / "study")
    edit(study, "[fitting]", "[fitting]\nrecovery_simulations = 10")
    add_table(study, "a.csv", *(session_table(r, "2026-03-02", seed=int(r[1:])) for r in RATS[:6]))
    assert run_study(study.root).record.problems == []
    return study


@pytest.fixture
def study(finished, tmp_path):
    return open_study(shutil.copytree(finished.root, tmp_path / "study"))


def edit(study, old, new):
    path = study.root / "study.toml"
    assert old in SMALL_FITS
    path.write_text(path.read_text().replace(old, new))


def published(study, pattern="*"):
    return {p.name: p.read_bytes() for p in study.results.glob(pattern) if p.is_file()}


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('main_model = "ql3"', 'main_model = "ql4+bais"', "bais"),
        ("[fitting]", '[design]\nfactors = ["genotype", "drgu"]\n[fitting]', "drgu"),
        ("[fitting]", '[fitting]\nconditions = ["drgu"]', "drgu"),
        ('formula = "genotype"', 'formula = "genotpye"', "genotpye"),
    ],
)
def test_a_faulty_setting_publishes_nothing(study, old, new, named):
    before = published(study)
    edit(study, old, new)
    with pytest.raises(SettingError, match=named):
        run_study(study.root)
    assert published(study) == before


def test_a_stage_that_fails_keeps_its_last_results_marked_as_old(study):
    before = published(study, "*.csv")
    settings = (study.root / "study.toml").read_text()
    edit(study, "[fitting]", '[sessions]\nfactor_table = "lost.csv"\n[fitting]')
    summary = run_study(study.root)
    assert [problem.subject for problem in summary.record.problems] == ["behaviour"]
    assert published(study, "*.csv") == before
    assert "from an earlier run" in summary.report.read_text(encoding="utf-8")
    (study.root / "study.toml").write_text(settings)
    assert {"parameters", "anova"} <= set(study_status(study).out_of_date_tables)
    assert "from an earlier run" not in run_study(study.root).report.read_text(encoding="utf-8")
    assert study_status(study).is_current


def test_a_quick_run_keeps_the_slow_work_that_it_skips_and_says_so(study):
    before = published(study, "recovery.csv")
    summary = run_study(study.root, ("behaviour", "statistics"), identity=RunIdentity(quick=True))
    assert published(study, "recovery.csv") == before != {}
    assert "a quick update left out: model recovery" in summary.report.read_text(encoding="utf-8")
    assert "recovery" in study_status(study).out_of_date_tables


def test_a_users_own_files_in_results_are_moved_aside(study):
    own = {"notes.txt": "mine", "figures/edited.svg": "<svg/>", ".Rhistory": "plot(x)"}
    for name, text in own.items():
        (study.results / name).write_text(text)
    run_study(study.root)
    (aside,) = (study.root / "moved-from-results").iterdir()
    moved = {
        p.relative_to(aside).as_posix(): p.read_text() for p in aside.rglob("*") if p.is_file()
    }
    assert moved == own
