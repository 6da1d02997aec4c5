"""The voxel-wise part of the statistics stage."""

from flows.engine.stage import Run, StageResult


def run_stage(run: Run) -> StageResult:
    if not run.study.settings.voxelwise:
        return StageResult()
    # A study with no such test never pays for the imaging libraries.
    from flows.stages.voxelwise.testing import run_tests

    return run_tests(run)
