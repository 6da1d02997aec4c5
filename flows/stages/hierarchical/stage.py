"""The hierarchical part of the behaviour stage."""

from flows.stages.stage import Run, StageResult


def run_stage(run: Run) -> StageResult:
    return StageResult()
