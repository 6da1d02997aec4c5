"""Lets the library's fitting functions run their work as a study's steps."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from behaviour.modelling.executor import Call, CallResult, Executor
from flows.console import console
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step


class StepExecutor(Executor):
    """Failures become the stage's problems, and notes are left in `notes` for the report."""

    def __init__(self, run: Run, result: StageResult) -> None:
        super().__init__()
        self._run, self._result = run, result

    def execute(self, title: str, calls: Sequence[Call]) -> list[CallResult]:
        steps = [
            Step(
                call.name,
                call.function,
                call.arguments,
                writes_to=self._run.study.derivatives / call.folder if call.folder else None,
                isolated=call.is_long,
                memory_gb=call.memory_gb,
                tuning=call.tuning,
            )
            for call in calls
        ]
        results = self._run.runner.run(title, steps)
        return [CallResult(done.value, done.files, done.error) for done in results]

    def show_problem(self, subject: str, reason: str) -> None:
        self._result.problems.append(Problem(subject, reason))

    def show_note(self, message: str) -> None:
        pass

    def threads_for(self, n_calls: int) -> int:
        return max(1, (self._run.study.settings.workers or os.cpu_count() or 1) // n_calls)

    def progress_of(self, name: str) -> Callable[[str], None]:
        return partial(_print_progress, name)


def _print_progress(name: str, news: str) -> None:
    console.print(f"{name}: {news}", style="dim")
