"""Several tasks in one study, from files to report."""

import io
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from behaviour.modelling.data import prepare_data
from behaviour.modelling.executor import Executor
from behaviour.models.reward import BELIEF
from behaviour.tasks.registry import TASKS
from flows.cli.app import main
from flows.demo.study import simulate_anhedonia
from flows.errors import StudyError
from flows.report.planted import compare_planted
from flows.stages.fits.plan import study_sessions
from flows.stages.run import open_run, run_study
from flows.study.folder import open_study
from flows.study.planted import read_planted
from flows.study.settings.study import Settings
from flows.study.tables.catalogue import TABLES
from tests.flows.stages.fits.in_process import dispatch_here
from tests.flows.studies import add_table, make_study, run_sessions, session_table

SMALL = """
[tasks.reward]
models = []
surrogates = 40
[tasks.pavlovian]
models = []
[tasks.choice-value]
models = []
[statistics]
plotted_outcomes = 1
[[statistics.correlations]]
name = "across-tasks"
x = { table = "parameters", task = "reward", outcomes = ["reward_s*"], timepoint = "baseline" }
y = { table = "parameters", task = "pavlovian", outcomes = ["retention"] }
"""


def reward_table(animal, started, seed=0, **columns):
    """A rat that is right four times in five, and is paid at 60% and 20%."""
    random = np.random.default_rng(seed)
    is_rich, correct = random.random(120) < 0.5, random.random(120) < 0.8
    paid = correct & (random.random(120) < np.where(is_rich, 0.6, 0.2))
    trials = {"stimulus": np.where(is_rich, "rich", "lean"), "correct": correct, "reward": paid}
    times = np.where(np.arange(120) < 3, 0.01, 1.5)
    return pd.DataFrame(trials).assign(
        animal=animal, started=started, response_time=times, **columns
    )


def test_the_second_demo_goes_from_files_to_report(tmp_path):
    simulate_anhedonia(tmp_path, litters=4)
    settings = tmp_path / "study.toml"
    settings.write_text(settings.read_text().split("[tasks.reward]")[0] + SMALL)
    summary = run_study(tmp_path, dispatch=dispatch_here)
    assert not summary.record.problems
    tables = {path.stem: pd.read_parquet(path) for path in tmp_path.glob("results/*.parquet")}
    sessions = {"choice-value": 16 * 4, "pavlovian": 16 * 2, "reward": 16 * 10}
    assert tables["sessions"]["task"].value_counts().to_dict() == sessions
    assert set(tables["fits"]["method"]) == {"em"} and len(tables["group_priors"]) == 8

    # Half of the rats have the short line as their rich one, and all are paid more for theirs.
    right = tables["trials"].query("task == 'reward' and correct == 1")
    paid = right.pivot_table("reward", "animal", "stimulus")
    assert paid["rich"].between(0.5, 0.7).all() and paid["lean"].between(0.1, 0.3).all()

    found = compare_planted(read_planted(open_study(tmp_path)), tables).set_index("outcome")
    assert found[["estimated", "p"]].notna().all(axis=None)
    planted = found[found["planted"].abs() > 0]
    assert (planted["estimated"] / planted["planted"]).between(0.3, 2).all()
    terms = tables["anova"].groupby("analysis")["term"].agg(set)
    assert "rearing" in terms["reward-after_rewarded"]
    assert "treatment:timepoint:scale(policy_complexity)" in terms["reward-inefficiency"]
    assert tables["correlations"]["n"].tolist() == [16]
    assert "Cohen" in summary.report.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Two rats do reversal learning and the reward task on the same two days."""
    settings = """
    workers = 1
    [sessions]
    first_sessions = 1
    up_to_reversal = 2
    [[timepoints]]
    name = "pre"
    last_day = 2026-03-02
    [[timepoints]]
    name = "post"
    first_day = 2026-03-03
    [tasks.reward]
    drop_outliers = true
    columns = { score = "timepoint=post" }
    """
    study = make_study(tmp_path_factory.mktemp("mixed") / "study", settings)
    runs = [(a, f"2026-03-0{day}") for a in ("007", "008") for day in (2, 3, 4)]
    add_table(study, "a.csv", *(session_table(*run, seed=n) for n, run in enumerate(runs)))
    add_table(study, "b.csv", *(reward_table(*run, seed=n) for n, run in enumerate(runs)))
    return study, run_sessions(study)


def test_each_task_has_its_own_sessions_rules_and_measures(mixed):
    _, result = mixed
    assert not result.problems
    trials, measures = result.tables["trials"], result.tables["measures"]
    included = trials.groupby(["task", "session_id"])["included"].sum()
    assert (list(included["reversal"]), list(included["reward"])) == ([20] * 4, [117] * 6)
    names = measures.groupby("task")["measure"].agg(set)
    assert "win_stay" in names["reversal"] - names["reward"]
    assert "log_b" in names["reward"] - names["reversal"]


def test_a_studys_own_trials_give_its_measures_again(mixed, tmp_path, capsys):
    _, result = mixed
    result.tables["trials"].to_csv(tmp_path / "trials.csv", index=False)
    capsys.readouterr()
    assert main(["measures", str(tmp_path / "trials.csv")]) == 0
    again = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"animal": str})
    keys = ["animal", "task", "timepoint", "measure", "block", "value"]
    one, other = (table.sort_values(keys) for table in (again, result.tables["measures"]))
    assert list(one["measure"]) == list(other["measure"])
    assert list(one["value"]) == pytest.approx(list(other["value"]))


def test_an_animals_sessions_pool_in_order_with_their_score(mixed):
    study, result = mixed
    with open_run(study) as run:
        run.tables.update(result.tables)
        first, _ = prepare_data(study_sessions(run, "reward"), [BELIEF], Executor()).units("animal")
    assert first.session_ids == tuple(f"007_reward_2026-03-0{day}" for day in (2, 3, 4))
    assert first.choices["x"].tolist() == [0] * 117 + [1] * 234


def test_a_setting_of_reversal_learning_is_not_quietly_ignored(tmp_path):
    study = make_study(tmp_path / "study", "workers = 1\n[fitting]\nmain_model = 'prt-action'")
    add_table(study, "b.csv", reward_table("007", "2026-03-02"))
    (problem,) = run_sessions(study).problems
    assert "fitting.main_model" in problem.subject and "[tasks.reward]" in problem.reason


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[tasks.rewards]", "no task 'rewards'"),
        ("[tasks.reversal]", r"under \[sessions\]"),
        ("[tasks.reward]\nsurogates = 50", "Did you mean 'surrogates'"),
        ("[tasks.reward]\nrich_probability = 60", "reward.rich_probability"),
        ("[tasks.reward]\nexclude_flags = ['no_reversal']", "not a flag of the reward task"),
    ],
)
def test_a_tasks_settings_are_checked(tmp_path, settings, message):
    with pytest.raises(StudyError, match=message):
        make_study(tmp_path / "study", settings)


def test_the_manuals_examples_are_valid_and_every_column_is_declared():
    manual = (Path(__file__).parents[4] / "docs/tasks.md").read_text(encoding="utf-8")
    for example in re.findall("```toml(.*?)```", manual, re.DOTALL):
        assert Settings.model_validate(tomllib.loads(example)).tasks
    declared = {column.name for column in TABLES["trials"].columns}
    assert {name for task in TASKS.values() for name in task.trial_columns} <= declared


def test_effects_on_learning_get_a_caution_where_the_animals_did_not_learn(tmp_path):
    rats = [f"R{number}" for number in range(12)]
    animals = "animal,sex\n" + "".join(f"{rat},{'FM'[n % 2]}\n" for n, rat in enumerate(rats))
    settings = '[design]\nfactors = ["sex"]\n[tasks.reward]\nsurrogates = 40\n'
    study = make_study(tmp_path, settings + 'models = ["prt-no-learning"]\n', animals)
    add_table(study, "a.csv", *(reward_table(r, "2026-03-02", n) for n, r in enumerate(rats)))
    page = run_study(study.root, dispatch=dispatch_here).report.read_text(encoding="utf-8")
    assert "By iBIC, prt-no-learning explains these choices better" in page
