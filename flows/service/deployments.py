"""The service's runner: registers each study's deployments, runs them, and starts quick runs."""

import asyncio
import logging
import signal
import tempfile
import time
from contextlib import suppress
from uuid import UUID

import httpx
from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.states import Cancelled, Crashed, State
from prefect.types.entrypoint import EntrypointType

from flows.errors import USER_ERRORS
from flows.service.flow import served_flow, study_tag
from flows.service.schedules import StudySchedule, skip_all_but_last_missed_run
from flows.service.trigger import Trigger, unpublished
from flows.stages.run import STAGES
from flows.study.folder import Study, is_running, open_study
from flows.web.config import Config

LOOK_SECONDS = 2.0
SERVER_WAIT_SECONDS = 150
# A run that ended while the server was away stays unfinished there, though it holds no lock.
LOST_SECONDS = 300
WHOLE, QUICK = "whole study", "after uploads"
# Without this tag, a paused deployment was paused by a service as it stopped, and not by a person.
KEEPS_PAUSE = "rodent-pheno"
DEPLOYMENTS = {
    WHOLE: (list(STAGES), "Every stage, slow steps included."),
    "behaviour": (["behaviour"], "Read the session files, and fit the models."),
    "imaging": (["imaging"], "Process the scans."),
    "statistics": (["statistics"], "Test the tables that the other stages last published."),
    QUICK: (["behaviour", "statistics"], "Starts by itself after new files or decisions."),
}
UNFINISHED = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]

log = logging.getLogger("rodent-pheno")


def run_deployments(config: Config) -> None:
    # Prefect makes /tmp/runner_storage, which then shuts out every other user of the machine.
    tempfile.tempdir = str(config.home)
    with suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(_serve(config))


async def _register(client: PrefectClient, runner: Runner, key: str, name: str) -> UUID:
    """Make or update a deployment. Its schedules, and whether it is paused, stay as they are."""
    stages, description = DEPLOYMENTS[name]
    deployment = RunnerDeployment.from_flow(
        served_flow,
        name=f"{key} {name}",
        description=description,
        parameters={"study": key, "stages": stages, "slow_steps": name != QUICK},
        tags=[study_tag(key), KEEPS_PAUSE],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    deployment.model_fields_set.discard("schedules")
    # The form then offers this study alone, and the server refuses any other.
    deployment._parameter_openapi_schema.properties["study"]["enum"] = [key]
    deployment.paused = False
    with suppress(ObjectNotFound):
        known = await client.read_deployment_by_name(deployment.full_name)
        deployment.paused = known.paused and KEEPS_PAUSE in known.tags
    return await runner.aadd_deployment(deployment)


async def _serve(config: Config) -> None:
    # Runs wait their turn on the study's lock. A limit of Prefect's would outlive a crash.
    # Schedules go on while the service is off, so that a missed run can be made up.
    runner = Runner(name="rodent-pheno", limit=None, prefetch_seconds=1, pause_on_shutdown=False)
    async with get_client() as client:
        await _wait_for_server(client, config)
        watchers = []
        for key in config.studies:
            ids = {name: await _register(client, runner, key, name) for name in DEPLOYMENTS}
            watchers.append(_Watcher(client, config, key, ids))
            await skip_all_but_last_missed_run(client, list(ids.values()))
            await watchers[-1].resume_interrupted()
        watching = asyncio.create_task(_watch(config, watchers))
        try:
            await runner.start()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            watching.cancel()


async def _wait_for_server(client: PrefectClient, config: Config) -> None:
    deadline = time.monotonic() + SERVER_WAIT_SECONDS
    while (error := await client.api_healthcheck()) and time.monotonic() < deadline:
        await asyncio.sleep(0.5)
    try:
        if error is None:
            await client.read_flows(limit=1)
            return
    except httpx.HTTPStatusError as refusal:
        error = refusal
    raise SystemExit(
        f"Error: Prefect at {config.api_address} cannot be used: {str(error).splitlines()[:1]}. "
        "Check the address, and that PREFECT_API_AUTH_STRING holds its user:password."
    )


async def _watch(config: Config, watchers: list["_Watcher"]) -> None:
    while True:
        with suppress(OSError):
            (config.home / "runner.heartbeat").touch()
        for watcher in watchers:
            await watcher.look()
        await asyncio.sleep(LOOK_SECONDS)


class _Watcher:
    """Follows a study's schedule setting, and keeps at most one quick run of it under way."""

    def __init__(
        self, client: PrefectClient, config: Config, key: str, deployments: dict[str, UUID]
    ) -> None:
        self._client, self._key, self._deployment = client, key, deployments[QUICK]
        self._schedule = StudySchedule(client, deployments[WHOLE], config.home)
        self._folder = config.studies[key]
        self._trigger = Trigger()
        self._run: UUID | None = None
        self._last_sign_of_life = 0.0
        self._last_fault = ""

    async def resume_interrupted(self) -> None:
        """Close the runs that the last service left unfinished, and ask for them again."""
        again = {}
        for run in await self._unfinished():
            await self._close(run)
            is_wanted = run.state_type != StateType.CANCELLING
            if run.deployment_id and run.deployment_id != self._deployment and is_wanted:
                again[run.deployment_id] = run
        for deployment, run in again.items():
            await self._client.create_flow_run_from_deployment(
                deployment, parameters=run.parameters, name=run.name
            )

    async def look(self) -> None:
        try:
            study = await asyncio.to_thread(open_study, self._folder)
            if await self._is_busy(study):
                return
            changes = await asyncio.to_thread(unpublished, study)
            if not (changes and is_running(study)) and self._trigger.is_due(
                changes, time.monotonic()
            ):
                await self._start()
            await self._schedule.follow(study.settings.service)
            self._last_fault = ""
        except Exception as error:
            # A study.toml in mid-edit, or a server that is away, must not end the watch.
            if str(error) != self._last_fault:
                is_ours = not isinstance(error, (*USER_ERRORS, httpx.HTTPError))
                log.warning("%s: %s", self._key, error, exc_info=is_ours)
            self._last_fault = str(error)

    async def _is_busy(self, study: Study) -> bool:
        if self._run:
            with suppress(ObjectNotFound):
                run = await self._client.read_flow_run(self._run)
                if run.state_type == StateType.SCHEDULED or is_running(study):
                    self._last_sign_of_life = time.monotonic()
                if run.state and not run.state.is_final():
                    if time.monotonic() - self._last_sign_of_life < LOST_SECONDS:
                        return True
                    await self._close(run)
                if run.state_type in (StateType.CANCELLED, StateType.CANCELLING):
                    self._trigger.is_cancelled = True
            self._run = None
        return False

    async def _start(self) -> None:
        # Nothing holds the study's lock, so a stage that still shows as running was killed.
        for run in await self._unfinished():
            if run.parent_task_run_id:
                await self._close(run)
        run = await self._client.create_flow_run_from_deployment(
            self._deployment, name=f"{self._key}: quick update"
        )
        self._run, self._last_sign_of_life = run.id, time.monotonic()

    async def _unfinished(self) -> list[FlowRun]:
        which = {"tags": {"all_": [study_tag(self._key)]}, "state": {"type": {"any_": UNFINISHED}}}
        return await self._client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(which)
        )

    async def _close(self, run: FlowRun) -> None:
        state: State[None] = Crashed(message="Its process was killed. Its finished steps are kept.")
        if run.state_type == StateType.CANCELLING:
            state = Cancelled()
        await self._client.set_flow_run_state(run.id, state, force=True)
