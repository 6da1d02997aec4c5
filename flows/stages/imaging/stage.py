"""The imaging stage: template, anatomicals, runs, tables and report."""

from flows.engine.stage import Run, StageResult


def run_stage(run: Run) -> StageResult:
    if not run.study.settings.bids_folder and not any(run.study.bids.glob("sub-*")):
        return StageResult()
    # A study without scans never pays for the imaging libraries.
    from flows.stages.imaging.processing import process_scans

    return process_scans(run)
