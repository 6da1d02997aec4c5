"""What a task adds to its main fits: its own tables, and a prior for each group against one."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from behaviour.fitting.tables import Fitted, stack
from behaviour.fitting.units import KEYS
from behaviour.statistics.variables import require_columns
from flows.engine.stage import Run, StageResult
from flows.engine.step import Step
from flows.stages.fits.check_steps import compare_group_priors, tabulate_fit
from flows.stages.fits.checks import folder_for, grouped_problems
from flows.stages.fits.inputs import TaskData
from flows.stages.fits.plan import Plan
from flows.stages.sessions.inclusion import study_rules

# Fewer fits than this say little about the spread between animals.
FEWEST_FOR_A_PRIOR = 5


def own_fit_tables(
    run: Run, result: StageResult, plan: Plan, data: TaskData, main: Sequence[Fitted]
) -> dict[str, pd.DataFrame]:
    task = plan.task
    if not [t for t in task.own_tables if t.per == "fit"]:
        return {}
    settings = study_rules(run.study, data.sessions)[task.name].settings
    wanted = ["session_id", *task.trial_columns, *data.own.columns]
    trials = data.trials[data.trials.columns.intersection(wanted)]
    rows_of = trials.groupby("session_id", sort=False).indices
    steps = [
        Step(
            f"tabulate the fit of {fit.unit.id}",
            tabulate_fit,
            {
                "task": task.name,
                "spec": plan.specs[fit.model],
                "estimates": fit.estimates,
                "trials": trials.iloc[[row for s in fit.unit.session_ids for row in rows_of[s]]],
                "settings": settings,
                "seed": fit.unit.id,
            },
            writes_to=folder_for(run, f"tables of {fit.unit.id}"),
        )
        for fit in main
    ]
    done = run.runner.run(f"tabulate {task.name} fits", steps)
    result.problems += grouped_problems(steps, done)
    tables = stack(
        {
            path.stem: pd.read_parquet(path).assign(
                fit_id=fit.id, **{key: fit.unit.columns[key] for key in KEYS}
            )
            for path in each.files.values()
        }
        for fit, each in zip(main, done, strict=True)
        if not each.error
    )
    numbers = data.sessions.set_index("session_id")["session"]
    return {
        name: table.join(numbers, on="session_id") if "session_id" in table else table
        for name, table in tables.items()
    }


def animal_factors(run: Run) -> list[str]:
    """The design's factors that belong to the animals."""
    return [name for name in run.study.settings.design.factors if name in run.tables["animals"]]


def group_priors(
    run: Run, result: StageResult, plan: Plan, data: TaskData, main: Sequence[Fitted]
) -> dict[str, pd.DataFrame]:
    """Unasked, a factor whose groups are still too small is passed over."""
    asked, animals = data.own.compare_priors_by, run.tables["animals"].set_index("animal")
    require_columns(animals, asked or ())
    usual = animal_factors(run) if plan.task.models.compares_priors else []
    steps = {}
    for factor in usual if asked is None else asked:
        of_animal = animals[factor].dropna().astype("str")
        known = [fit.unit for fit in main if fit.unit.columns["animal"] in of_animal.index]
        groups = [of_animal[unit.columns["animal"]] for unit in known]
        sizes = Counter(groups).values()
        if asked or (len(sizes) > 1 and min(sizes) >= FEWEST_FOR_A_PRIOR):
            steps[factor] = Step(
                f"compare {plan.task.name} priors by {factor}",
                compare_group_priors,
                {
                    "spec": plan.specs[plan.main[0]],
                    "units": [unit.choices for unit in known],
                    "groups": groups,
                },
            )
    done = run.runner.run(f"compare {plan.task.name} priors", list(steps.values()))
    result.problems += grouped_problems(list(steps.values()), done)
    labels = {"task": plan.task.name, "model": plan.main[0]}
    return stack(
        {"group_priors": pd.DataFrame(each.value).assign(factor=factor, **labels)}
        for factor, each in zip(steps, done, strict=True)
        if not each.error
    )
