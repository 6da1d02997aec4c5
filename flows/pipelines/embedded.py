"""Runs the study flow on a Prefect server that lasts only as long as the run."""

from pathlib import Path
from typing import TYPE_CHECKING

from flows.console import console
from flows.pipelines.environment import use_private_server
from flows.pipelines.server import HOST, free_port, prefect_server
from flows.study.folder import open_study, run_lock

if TYPE_CHECKING:
    from flows.stages.run import RunSummary, StageName


def run_embedded(folder: Path, only: "StageName | None" = None) -> "RunSummary":
    """Call this once in a process, before anything has imported Prefect."""
    study = open_study(folder)
    home, port = study.state / "prefect", free_port()
    # Locked first, because two servers cannot set up one database at the same time.
    with run_lock(study):
        use_private_server(home, f"http://{HOST}:{port}/api")
        with prefect_server(port, home / "server.log") as wait_until_ready:
            console.print("Starting Prefect")
            from flows.pipelines.study import finish_reporting, run_study_flow

            wait_until_ready()
            try:
                return run_study_flow(str(study.root), only)
            finally:
                finish_reporting()
