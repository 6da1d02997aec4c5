"""results/run.json: what made a set of results, and what each stage put in it."""

import uuid
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from flows.engine.fingerprint import Fingerprinter
from flows.engine.stage import Problem, StageResult
from flows.report.content import Section
from flows.study.files import sha256_of
from flows.study.folder import Study

RECORD_FILE = "run.json"


class StageRecord(BaseModel):
    finished: datetime
    inputs: str
    """What must be unchanged for a later run to keep these results."""
    sources: dict[str, str] = {}
    """The SHA-256 of each file that the stage read."""
    tables: list[str]
    files: list[str]
    sections: list[Section]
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


@dataclass(frozen=True)
class Part:
    """A stage's share of the results."""

    result: StageResult
    finished: datetime
    inputs: str
    sources: dict[str, str] = field(default_factory=dict)

    @classmethod
    def new(cls, result: StageResult, inputs: str = "") -> Self:
        return cls(result, now(), inputs)

    def record(self) -> StageRecord:
        return StageRecord(
            finished=self.finished,
            inputs=self.inputs,
            sources=self.sources,
            tables=list(self.result.tables),
            files=list(self.result.files),
            sections=self.result.sections,
            methods=self.result.methods,
            problems=self.result.problems,
        )


def now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)


def digest_of(inputs: Any) -> str:
    return Fingerprinter(sha256_of)(inputs)


def read_record(study: Study) -> RunRecord | None:
    """The record of the published results, or None if there are none that can be used."""
    try:
        return RunRecord.model_validate_json((study.results / RECORD_FILE).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def carry_over(study: Study, earlier: RunRecord | None, name: str, inputs: str) -> Part | None:
    """A stage's published results, if they are all still there and were made from `inputs`."""
    stage = earlier.stages.get(name) if earlier else None
    if stage is None or stage.inputs != inputs:
        return None
    tables = {table: study.results / f"{table}.parquet" for table in stage.tables}
    files = {file: study.results / file for file in stage.files}
    if not all(path.is_file() for path in (*tables.values(), *files.values())):
        return None
    frames = {table: pd.read_parquet(path) for table, path in tables.items()}
    result = StageResult(frames, files, stage.sections, stage.methods, stage.problems)
    return Part(result, stage.finished, stage.inputs, stage.sources)
