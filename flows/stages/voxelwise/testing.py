"""Runs the voxel-wise tests as steps, and gathers their tables and images."""

import re
from typing import Any

import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics.scan_protocols import PROTOCOL
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step, StepResult
from flows.engine.workers import usable_cores
from flows.stages.voxelwise import steps
from flows.stages.voxelwise.plan import TermTest, plan_tests
from flows.stages.voxelwise.report import describe_tests
from flows.study.tables.catalogue import TABLES

PUBLISHED = (steps.STATISTIC, steps.TFCE, steps.CORRECTED_P)


def run_tests(run: Run) -> StageResult:
    result, tests = StageResult(), list[TermTest]()
    for asked in run.study.settings.voxelwise:
        try:
            tests += list(plan_tests(run, asked))
        except InputError as error:
            result.problems.append(Problem(f"voxel-wise analysis {asked.name}", str(error)))
    rows = []
    for test in (test for test in tests if test.refusal):
        rows.append(_keys(test) | _row(test, StepResult(error=test.refusal)))
        what = f"voxel-wise test {test.asked.name} at {test.timepoint}"
        result.problems.append(Problem(what, str(test.refusal)))
    tests = [test for test in tests if not test.refusal]
    names = _file_names(tests)
    threads = -(-(run.study.settings.workers or usable_cores()) // max(len(tests), 1))
    jobs = [_step(run, test, name, threads) for test, name in zip(tests, names, strict=True)]
    clusters, finished = [pd.DataFrame()], {}
    for test, name, done in zip(
        tests, names, run.runner.run("permute the maps", jobs), strict=True
    ):
        rows.append(_keys(test) | _row(test, done))
        if done.error:
            result.problems.append(Problem(f"voxel-wise test {name}", done.error))
            continue
        finished[name] = (test, done)
        clusters.append(done.value[1].assign(**_keys(test)))
        result.files |= {f"voxelwise/{name}_{file}": done.files[file] for file in PUBLISHED}
    columns = [column.name for column in TABLES["voxelwise"].columns]
    result.tables["voxelwise"] = pd.DataFrame(rows, columns=columns)
    result.tables["clusters"] = pd.concat(clusters, ignore_index=True)
    describe_tests(run, result, finished)
    return result


def _file_names(tests: list[TermTest]) -> list[str]:
    """Such as amygdala/pre_sex-by-group, with a number if the labels alone do not differ."""
    names: list[str] = []
    for test in tests:
        label = f"{test.timepoint.replace(' - ', '-minus-')}_{test.term.replace(':', '-by-')}"
        name = f"{test.asked.name}/{re.sub(r'[^A-Za-z0-9_+-]+', '-', label)[:120]}"
        taken = name.casefold() in map(str.casefold, names)
        names.append(f"{name}-{len(names) + 1}" if taken else name)
    return names


def _step(run: Run, test: TermTest, name: str, threads: int) -> Step:
    asked = test.asked
    arguments = {"animals": test.maps, "design": test.design, "space": test.space}
    how = {"permutations": asked.permutations, "sides": asked.sides, "seed": asked.random_seed}
    return Step(
        f"permute {name}",
        steps.run_test,
        arguments | how | {"alpha": asked.alpha},
        writes_to=run.study.derivatives / "voxelwise" / name,
        isolated=True,
        memory_gb=0.5,
        tuning={"threads": threads},
    )


def _keys(test: TermTest) -> dict[str, str]:
    return {"analysis": test.asked.name, "timepoint": test.timepoint, "term": test.term}


def _row(test: TermTest, done: StepResult) -> dict[str, Any]:
    row = {
        "formula": f"{test.formula} + {PROTOCOL}" if test.protocols else str(test.formula),
        "direction": test.design.direction,
        "permuted": test.design.scheme,
        "n.animals": len(test.animals),
        "reason": done.error,
    }
    if done.error:
        return row
    summary, _ = done.value
    if summary["best.p.value"] > test.asked.alpha:
        row["reason"] = (
            f"The design allows too few permutations ({test.design.scheme}) for any p to be below "
            f"{summary['best.p.value']:.2g}, so finding nothing means nothing."
        )
    return row | summary
