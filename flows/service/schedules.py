"""The schedule of study.toml, beside those that people make or edit in the Prefect UI."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.schedules import CronSchedule
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Cancelled
from pydantic import ValidationError
from tzlocal import get_localzone_name

from flows.errors import SettingError
from flows.study.files import write_text
from flows.study.settings.service import ServiceSettings


class StudySchedule:
    """Hands `service.schedule` to Prefect when the setting changes, and at no other time.

    So the later edit stands, whether it was made in study.toml or in the UI.
    """

    def __init__(self, client: PrefectClient, deployment: UUID, home: Path) -> None:
        self._client, self._deployment = client, deployment
        self._note = home / "schedules" / f"{deployment}.json"

    async def follow(self, settings: ServiceSettings) -> None:
        wanted = [settings.schedule, settings.timezone or get_localzone_name()]
        noted = json.loads(self._note.read_bytes()) if self._note.exists() else {}
        if noted.get("setting") == wanted:
            return
        schedule, made = _parsed(*wanted) if settings.schedule else None, None
        for each in await self._client.read_deployment_schedules(self._deployment):
            if str(each.id) == noted.get("id") or each.schedule == schedule:
                await self._client.delete_deployment_schedule(self._deployment, each.id)
        if schedule:
            active: list[Any] = [(schedule, True)]
            (new,) = await self._client.create_deployment_schedules(self._deployment, active)
            made = str(new.id)
        write_text(self._note, json.dumps({"setting": wanted, "id": made}))


async def skip_all_but_last_missed_run(client: PrefectClient, deployments: list[UUID]) -> None:
    """A service that was off for days finds several scheduled runs overdue. One makes them up."""
    overdue = {
        "deployment_id": {"any_": deployments},
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "expected_start_time": {"before_": datetime.now(UTC)},
    }
    runs = await client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(overdue),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
    )
    seen = []
    for run in filter(lambda run: run.auto_scheduled, runs):
        if (run.deployment_id, run.parameters) in seen:
            message = "It was missed while the service was off, and a later run makes it up."
            await client.set_flow_run_state(
                run.id, Cancelled(name="Missed", message=message), force=True
            )
        seen.append((run.deployment_id, run.parameters))


def _parsed(line: str, zone: str) -> CronSchedule:
    try:
        return CronSchedule(cron=line, timezone=zone)
    except ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise SettingError(f"study.toml: Prefect refuses `service.schedule`. {reason}") from None
