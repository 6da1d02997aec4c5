"""Runs the study flow on a Prefect server that lasts only as long as this process."""

from pathlib import Path

from flows.console import console
from flows.pipelines.environment import use_embedded_prefect
from flows.stages.run import RunSummary, StageName, design_tables
from flows.study.folder import open_study, run_lock


def run_embedded(folder: Path, only: StageName | None = None) -> RunSummary:
    study = open_study(folder)
    # Prefect takes seconds to start, so a slip in the animals table is reported before it does.
    design_tables(study)
    # Locked first, because two servers cannot set up one database at the same time.
    with run_lock(study):
        console.print("Starting Prefect")
        use_embedded_prefect(study.state / "prefect")
        from flows.pipelines.study import run_study_flow

        return run_study_flow(str(study.root), only)
