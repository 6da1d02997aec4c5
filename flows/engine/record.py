"""results/run.json: what made a set of results, and what each stage put in it."""

import uuid
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from flows.engine.report_content import ReportSection
from flows.engine.stage import Problem
from flows.engine.step import MachineFault
from flows.study.folder import Study

RECORD_FILE = "run.json"


class InputDigests(BaseModel):
    """A digest for each of a stage's declared inputs that is not a file."""

    settings: dict[str, str] = {}
    facts: dict[str, str] = {}
    stages: dict[str, str] = {}
    program: str = ""


class StageRecord(BaseModel):
    finished: datetime
    sources: dict[str, str] = {}
    """The SHA-256 of each file that the stage read."""
    made_from: InputDigests = InputDigests()
    postponed: list[str] = []
    """The slow work that a quick run left out."""
    is_old: bool = False
    """Whether these results were kept only because the stage failed or had to wait."""
    machine_faults: list[MachineFault] = []
    tables: list[str]
    files: list[str]
    sections: list[ReportSection]
    methods: list[str]
    problems: list[Problem]


class RunIdentity(BaseModel):
    """A served run has the ID and the name that the Prefect UI shows."""

    id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    name: str = "rodent-pheno run"
    quick: bool = False
    """Whether the slow steps were left out."""


class RunRecord(BaseModel):
    study: str
    run: RunIdentity = RunIdentity(id="")
    finished: datetime
    versions: dict[str, str]
    settings: dict[str, Any]
    stages: dict[str, StageRecord]

    @property
    def problems(self) -> list[Problem]:
        return [problem for stage in self.stages.values() for problem in stage.problems]


def now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)


def read_record(study: Study) -> RunRecord | None:
    """The record of the published results, or None if there are none that can be used."""
    try:
        return RunRecord.model_validate_json((study.results / RECORD_FILE).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
