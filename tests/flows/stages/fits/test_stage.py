"""The fits stage."""

from pathlib import Path

import numpy as np
import pytest

import behaviour
from behaviour.fitting.choices import from_trials
from behaviour.fitting.map import fit_map
from behaviour.modelling.data import prepare_data
from behaviour.modelling.executor import Executor
from behaviour.models.catalogue import get_model
from behaviour.tasks.registry import get_task
from flows.engine.fingerprint import Fingerprinter
from flows.engine.runner import dispatch_in_threads
from flows.errors import StudyError
from flows.stages.fits import stage
from flows.stages.fits.plan import make_plan, study_sessions, study_specs, thesis_job
from flows.stages.run import open_run
from flows.stages.sessions.stage import run_stage as run_sessions
from flows.stages.statistics.defaults import default_analyses
from flows.stages.statistics.plan import model_jobs
from flows.study.folder import open_study
from flows.study.settings.by_task import task_options
from flows.study.settings.study import Settings
from flows.study.tables.catalogue import TABLES
from tests.flows.stages.fits.in_process import dispatch_here
from tests.flows.studies import add_table, make_study, session_table

SETTINGS = """workers = 1
[sessions]
up_to_reversal = 4
[fitting]
models = ["ql2", "ql4", "no-learning"]
"""


def run_fits(study, dispatch=dispatch_here):
    """The stage's result, its tables as they would be published, and the steps that it ran."""
    with open_run(open_study(study.root), dispatch) as run:
        run.tables.update(run_sessions(run).tables)
        before = len(run.runner.computed)
        result = stage.run_stage(run)
        tables = {name: TABLES[name].conform(table) for name, table in result.tables.items()}
        return result, run.tables | tables, run.runner.computed[before:]


def session(animal, day, **how):
    return session_table(animal, f"2026-03-{day:02}", trials=60, seed=int(animal) * day, **how)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A first run, a second with nothing changed, and a third with one more session."""
    study = make_study(tmp_path_factory.mktemp("fits") / "study", SETTINGS)
    tables = [session(animal, day) for animal in ("007", "008", "009") for day in (13, 14)]
    tables[0].loc[5, ["choice", "reward"]] = ["omitted", 0]
    add_table(study, "first.csv", *tables)
    first, second = run_fits(study), run_fits(study)
    add_table(study, "more.csv", session("008", 15))
    return first, second, run_fits(study)


def test_the_statistics_get_the_pooled_map_of_the_included_choices(runs):
    result, tables, _ = runs[0]
    assert not result.problems
    trials, main = (
        tables["trials"],
        tables["parameters"].query("role == 'main' and animal == '007'"),
    )
    used = trials[trials["included"] & (trials["animal"] == "007")]
    expected = fit_map(get_model("ql4+bias+carry"), from_trials(used))
    assert dict(zip(main["parameter"], main["estimate"], strict=True)) == expected.estimates
    assert expected.n_trials == 79
    held = tables["fit_sessions"].set_index("fit_id").loc[main["fit_id"].iloc[0], "session_id"]
    assert held.tolist() == used["session_id"].unique().tolist()
    thesis = tables["parameters"].query("role == 'thesis'")
    assert set(thesis[["model", "method", "unit"]].itertuples(index=False)) == {
        ("ql4", "grid", "session")
    }


def test_the_library_gives_the_studys_numbers(runs):
    _, tables, _ = runs[0]
    main = tables["parameters"].query("role == 'main'")
    again = behaviour.fit(tables["trials"]).parameters
    assert again[["fit_id", "estimate"]].equals(main[["fit_id", "estimate"]].reset_index(drop=True))


def test_the_per_trial_values_add_up_to_the_likelihood(runs):
    _, tables, _ = runs[0]
    values = tables["trial_values"].merge(tables["trials"], on=["session_id", "trial"])
    chosen = values["p_left"].where(values["choice"] == "left", 1 - values["p_left"])
    main = tables["fits"].query("role == 'main'").set_index("fit_id")["log_likelihood"]
    assert np.log(chosen).groupby(values["fit_id"]).sum().to_dict() == pytest.approx(main.to_dict())


def test_the_checks_start_from_the_studys_own_measures(runs):
    _, tables, _ = runs[0]
    whole = tables["measures"][tables["measures"]["block"].isna()]
    both = tables["predicted_measures"].merge(whole, on=["session_id", "measure"])
    assert len(both) == len(tables["predicted_measures"]) == 6 * 5
    assert both["observed"].tolist() == both["value"].tolist()


def test_the_report_says_how_the_main_model_ranked(runs):
    result, tables, _ = runs[0]
    assert [each.title for each in result.sections] == [
        "Model fits",
        "Model comparison",
        "Model checks",
    ]
    row = tables["model_comparison"].query("unit == 'timepoint' and model == 'ql4+bias+carry'")
    assert f"ranks {row['rank'].item()} of 4" in result.sections[1].blocks[0].text
    assert len(result.files) == 7


def test_a_second_run_computes_nothing(runs):
    assert runs[1][2] == []
    assert runs[1][1]["parameters"].equals(runs[0][1]["parameters"])


def test_a_new_session_redoes_only_the_fits_that_hold_it(runs):
    _, tables, computed = runs[2]
    fits = [name for name in computed if name.startswith(("fit ", "check "))]
    assert len(fits) == 3 + 4 + 4 + 1
    assert all("008" in name for name in fits)
    assert not any("03-13" in name or "03-14" in name for name in fits)
    before, after = (
        each["parameters"].query("animal == '009'")["estimate"] for each in (runs[0][1], tables)
    )
    assert before.tolist() == after.tolist()


def test_em_recovery_and_a_failing_model_in_one_study(tmp_path):
    settings = """workers = 1
[fitting]
models = ["ql2", "mine.py:BROKEN"]
grid = ["timepoint"]
map = []
em = ["timepoint"]
main_model = "ql4"
main_unit = "session"
recovery_simulations = 8
priors = { beta = [0.0, 0.001] }
"""
    study = make_study(tmp_path / "study", settings)
    (study.root / "mine.py").write_text(
        "from behaviour.models.model import Model, Rule\n"
        "def learn(p, state, trial): state[5] = 1\n"
        "BROKEN = Model('broken', Rule(learn, ()), ())\n"
    )
    tables = [session(animal, day) for animal in ("007", "008", "009") for day in (13, 14)]
    tables[0]["reward"] = 0
    add_table(study, "all.csv", *tables)
    result, tables, _ = run_fits(study, dispatch_in_threads)  # A worker runs the file itself.
    assert result.also_read == [study.root / "mine.py"]
    reasons = " ".join(problem.reason for problem in result.problems)
    assert "IndexError" in reasons
    assert "at least 5" in reasons
    assert tables["fits"]["model"].value_counts().to_dict() == {"ql4": 6, "ql2": 3}
    parameters = tables["parameters"].query("model == 'ql4'")
    assert parameters.query("parameter == 'beta'")["estimate"].to_numpy() == pytest.approx(
        1, abs=0.01
    )
    # With no reward at all, nothing is learned, and only kappa says anything about the animal.
    assert parameters[parameters["role"].isna()]["parameter"].tolist() == [
        "alpha_reward",
        "alpha_nonreward",
        "beta",
    ]
    assert tables["recovery"]["n"].tolist() == [8] * 4


def test_a_daily_weight_splits_no_fit_and_a_dose_does(tmp_path):
    settings = "workers = 1\n[fitting]\nmodels = []\n[sessions]\nfactor_table = 'doses.csv'\n"
    study = make_study(tmp_path / "study", settings)
    rows = [
        f"007,2026-03-{day},{'veh' if day < 15 else 'drug'},{287 + day}" for day in range(13, 17)
    ]
    (study.root / "doses.csv").write_text("\n".join(["animal,date,dose,weight", *rows]))
    add_table(study, "all.csv", *(session("007", day) for day in range(13, 17)))
    with open_run(open_study(study.root)) as run:
        run.tables.update(run_sessions(run).tables)
        data = prepare_data(study_sessions(run, "reversal"), [get_model("ql2")], Executor())
    pooled = [(len(u.session_ids), u.columns["weight"]) for u in data.units("timepoint")]
    assert pooled == [(2, 300.5), (2, 302.5)]


def test_em_is_one_step_over_all_animals(tmp_path):
    settings = 'workers = 1\n[fitting]\nmodels = ["ql2"]\ngrid = []\nmap = []\nem = ["session"]\n'
    study = make_study(tmp_path / "study", settings)
    add_table(
        study, "all.csv", *(session(a, day) for a in ("007", "008", "009") for day in (13, 14))
    )
    result, tables, computed = run_fits(study)
    assert not result.problems
    assert sum("by em" in name for name in computed) == 2
    assert tables["model_comparison"].query("method == 'em'")["ibic"].notna().tolist() == [True] * 2


def plan_of(task="reversal", preset="default", **fitting):
    task, settings = get_task(task), Settings(preset=preset, fitting=fitting)
    options = task_options(settings, task.name)
    specs = study_specs(task, options, Path())
    return make_plan(task, options, specs, options.main_method or task.models.method)


def test_the_default_and_the_thesis_plans():
    default, thesis = plan_of(), plan_of(preset="thesis")
    assert default.main == ("ql4+bias+carry", "map", "timepoint")
    assert len(default.jobs) == 9 + 10 + 10
    assert (thesis.main, thesis_job(thesis)) == (("ql4", "grid", "session"), None)


def test_a_setting_reaches_only_the_models_that_use_it():
    specs = plan_of(grids={"hazard": {"first": 0.1, "last": 0.5, "step": 0.2}}).specs
    assert specs["bl"].model.parameter("hazard").grid == (0.1, 0.3, 0.5)
    fingerprint = Fingerprinter(str)
    assert fingerprint(specs["ql4"]) == fingerprint(plan_of().specs["ql4"])


FINE = {"first": 0.001, "last": 0.999, "step": 0.0002}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"main_model": "ql9"}, "no model 'ql9'"),
        ({"grids": {"kapa": [0]}}, "No model has a parameter 'kapa'"),
        ({"grids": {"beta": [0, 1]}}, "beta cannot be 0"),
        ({"grids": {"kappa": [1, 0]}}, "ascending"),
        ({"grids": {"kappa": {"first": 0, "last": 1, "step": 1e-12}}}, "over 100,000"),
        ({"priors": {"kappa": [0, 0]}}, "SD above 0"),
        ({"grids": {"alpha_reward": FINE, "alpha_nonreward": FINE}}, "too fine"),
        ({"models": ["prt-belief"]}, "prt-belief is another task's model"),
        ({"main_model": "ddm", "main_method": "grid"}, "has no grid"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(StudyError, match=f"study.toml.*{message}"):
        plan_of(**settings)


def test_a_diffusion_model_is_fitted_as_the_main_one_is_but_never_on_a_grid():
    plan = plan_of(models=("ql3", "ddm"), main_method="grid", main_unit="session")
    assert [job.method for job in plan.jobs if job.model == "ddm"] == ["map", "map"]
    diffusion = [job for job, role in plan.roles.items() if role == "diffusion"]
    assert diffusion == [("ddm", "map", "session")]


def test_a_task_has_its_own_models_and_method():
    assert {job[1:] for job in plan_of("reward", "thesis").jobs} == {("em", "timepoint")}


def test_a_diffusion_model_gets_its_own_comparison_times_and_analysis(tmp_path):
    settings = """workers = 1
    [design]
    factors = ["sex"]
    [fitting]
    models = ["ql2", "ddm"]
    main_model = "ql2"
    grid = []
    map = ["timepoint"]
    """
    study = make_study(tmp_path / "study", settings)
    times = 0.4 + np.random.default_rng(0).lognormal(-0.5, 0.6, 60)
    add_table(study, "a.csv", *(session(each, 13, response_time=times) for each in ("007", "008")))
    result, tables, _ = run_fits(study)
    assert not result.problems and "figures/reversal-response-times-1.png" in result.files
    assert tables["model_comparison"]["rank"].tolist() == [1, 1]
    counts = tables["response_times"].groupby("animal")[["observed", "fitted"]].sum()
    assert counts.to_numpy() == pytest.approx(np.full((2, 2), 60), rel=0.02)
    with open_run(open_study(study.root)) as run:
        run.tables.update(tables)
        (job,) = model_jobs(run, default_analyses(run)[-1])
    assert job.asked.name == "diffusion" and "boundary" in set(job.rows["outcome"])


def test_stimuli_that_change_sides_are_fitted_as_stimuli(tmp_path):
    settings = "workers = 1\n[fitting]\nmodels = []\ngrid = []\nmap = []\n"
    study = make_study(tmp_path / "study", settings)
    tables = []
    for day in (13, 14):
        table = session("007", day, block_length=30)
        swapped = np.random.default_rng(day).random(len(table)) < 0.5
        for name in ("choice", "correct_side"):
            table[name] = np.where((table[name] == "left") != swapped, "left", "right")
        table["left_stimulus"] = np.where(swapped, "marble", "fan")
        tables.append(table.assign(right_stimulus=np.where(swapped, "fan", "marble")))
    add_table(study, "pictures.csv", *tables)
    result, tables, _ = run_fits(study)
    assert not result.problems
    assert set(tables["parameters"].query("role == 'main'")["model"]) == {
        "rl2-side-stim+bias+carry"
    }
    task = get_task("reversal").as_run_in(tables["trials"])
    assert "rlddm-stim" in task.models.misfit(get_model("rlddm"))
    assert not any(
        task.models.misfit(get_model(name)) for name in (*task.models.compared, "ddm", "rlddm-stim")
    )
