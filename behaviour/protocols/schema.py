"""The keys of a protocol file. docs/protocols.md explains them with examples."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from behaviour.protocols.task_keys import STIMULI, check_own_keys, check_sides, own_keys
from behaviour.tasks.record import DEFAULT_TASK, get_task
from behaviour.tasks.reversal.rule import ReversalRule

Format = Literal["table", "klimbic", "medpc", "abet-events", "abet-report", "prt-text"]
TotalKind = Literal[
    "trials",
    "choices",
    "omissions",
    "correct",
    "incorrect",
    "percent_correct",
    "rewards",
    "reversals",
]

SESSION_COLUMNS = (
    "record", "animal", "started", "label", "order", "timepoint",
    "program", "format", "protocol", "task", "status", "reason_code", "reason", "blind_reason",
)  # fmt: skip
BLANK = "?"  # what a starter protocol leaves to be filled in
SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "min": 60.0}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _bare(key: str) -> BeforeValidator:
    """Let `reward = "Paid"` stand for `reward = { column = "Paid" }`."""
    return BeforeValidator(lambda v: v if isinstance(v, dict | BaseModel) else {key: v})


# A column's name, or its position from 1. In a stream of events, an event's name or code.
Name = str | int
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Code = str | int | float
Codes = Annotated[tuple[Code, ...], BeforeValidator(_listed)]
# Any one of: a code of `column`; with no `column`, a column that is not zero (an event that
# happened); or a table of columns and codes that must all hold.
Tests = Annotated[tuple[Code | dict[str, Codes], ...], BeforeValidator(_listed)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Coding(Section):
    """How to tell two cases apart."""

    column: Name | None = None

    @property
    def cases(self) -> dict[str, Tests]:
        return {key: tests for key, tests in self if key != "column"}

    def columns(self) -> list[Name]:
        names = [] if self.column is None else [self.column]
        for test in (test for tests in self.cases.values() for test in tests):
            if isinstance(test, dict):
                names += test
            elif self.column is None:
                names.append(test if isinstance(test, int) else str(test))
        return names

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        first = next(iter(self.cases), None)
        if self.column is None and not (first and self.cases[first]):
            raise ValueError("give `column`" + f", or `{first}`" * bool(first))
        return self


class Sides(Coding):
    left: Tests = ()
    right: Tests = ()

    @model_validator(mode="after")
    def _both_sides(self) -> Self:
        if bool(self.left) != bool(self.right):
            raise ValueError("give both `left` and `right`")
        return self


class YesNo(Coding):
    yes: Tests = ()
    no: Tests = ()


class Labels(Coding):
    """Cases under any names. With none, a cell's own text is its label."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Tests]


class Number(Section):
    column: Name
    scale: float = Field(1, gt=0)


class Latency(Section):
    """The first of `column` that is above zero, or `end` minus `start`."""

    column: Names = ()
    start: Names = ()
    end: Names = ()
    unit: Literal["s", "ms", "us", "min"] | Annotated[float, Field(gt=0)] | None = None

    def columns(self) -> list[Name]:
        return [*self.column, *self.start, *self.end]

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.column) == bool(self.start) or bool(self.start) != bool(self.end):
            raise ValueError("give either `column`, or `start` and `end`")
        return self


SidesKey = Annotated[Sides, _bare("column")]
YesNoKey = Annotated[YesNo, _bare("column")]
LatencyKey = Annotated[Latency, _bare("column")]
LabelsKey = Annotated[Labels, _bare("column")]


class OwnKeys(Section):
    """The keys of [trials] whose names and cases depend on the task, sorted by kind."""

    text: dict[str, LabelsKey] = {}
    flag: dict[str, YesNoKey] = {}
    number: dict[str, Annotated[Number, _bare("column")]] = {}

    def columns(self) -> list[Name]:
        codings = (*self.text.values(), *self.flag.values())
        names = [name for coding in codings for name in coding.columns()]
        return names + [number.column for number in self.number.values()]


class Trials(Section):
    choice: SidesKey | None = None
    correct: YesNoKey | None = None
    correct_side: SidesKey | None = None
    first_side: Literal["left", "right"] | SidesKey | None = None
    reward: YesNoKey | None = None
    omitted: YesNoKey | None = None
    correction: YesNoKey | None = None
    skip: YesNoKey | None = None
    included: YesNoKey | None = None
    reversal: YesNoKey | None = None
    left_stimulus: LabelsKey | None = None
    right_stimulus: LabelsKey | None = None
    chosen_stimulus: LabelsKey | None = None
    correct_stimulus: LabelsKey | None = None
    trial: Name | None = None
    block: Name | None = None
    block_trials: int | None = Field(None, ge=1)
    response_time: LatencyKey | None = None
    initiation_time: LatencyKey | None = None
    collection_time: LatencyKey | None = None
    own: OwnKeys = OwnKeys()

    @property
    def has_stimuli(self) -> bool:
        return any(getattr(self, key) for key in (*STIMULI, "correct_stimulus"))

    def columns(self) -> list[Name]:
        names = [name for name in (self.trial, self.block) if name is not None]
        parts = [part for _, part in self if isinstance(part, Coding | Latency | OwnKeys)]
        return names + [name for part in parts for name in part.columns()]


class Session(Section):
    animal: Name | None = None
    animal_in_file_name: re.Pattern[str] | None = None
    date: Name | None = None
    time: Name | None = None
    keys: Names = ()
    timepoint: Name | None = None
    program: Name | None = None

    def columns(self) -> list[Name]:
        single = (self.animal, self.date, self.time, self.timepoint, self.program)
        return [name for name in single if name is not None] + list(self.keys)


class Factor(Section):
    column: Name
    levels: dict[str, Codes] = {}


class Total(Section):
    """The file's `field` should be `each` × the decoded count + `extra`, within `tolerance`."""

    field: Name
    each: float = 1
    extra: float = 0
    tolerance: float = Field(0, ge=0)


class Events(Section):
    start: Names
    end: Names = ()
    allow_unfinished: bool = False


class Report(Section):
    trials: str
    per_correct: Texts = ()
    per_incorrect: Texts = ()


class MedPC(Section):
    encoding: Literal["parallel", "records", "time.code", "code+time", "blocks"]
    array: str | None = None
    arrays: dict[str, str] = {}
    blocks: Texts = ()
    fields: Texts = ()
    length: Texts = ()
    length_offset: int = 0
    first_index: int = Field(0, ge=0)
    tick_s: float = Field(1, gt=0)
    time_digits: int = Field(0, ge=0, le=3)
    code_digits: int = Field(3, ge=1, le=6)
    code_factor: int = Field(10_000, gt=0)

    def columns(self) -> list[str]:
        """The names by which the rest of the protocol knows the parts of a row."""
        named = {"parallel": self.arrays, "records": self.fields, "blocks": ("value", "block")}
        return list(named.get(self.encoding, ("time", "code")))

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needs = {
            "parallel": ["arrays"],
            "records": ["array", "fields"],
            "blocks": ["blocks", "length"],
        }
        for key in needs.get(self.encoding, ["array"]):
            if not getattr(self, key):
                raise ValueError(f"the encoding {self.encoding!r} needs `{key}`")
        return self


class Protocol(Section):
    """What the columns, arrays or events of one program mean."""

    name: str
    description: str = ""
    task: str = DEFAULT_TASK
    format: Format = "table"
    programs: Texts = ()
    columns: Texts = ()
    date_order: Literal["day-first", "month-first"] | None = None
    decimal: Literal[".", ","] | None = None
    session: Session = Session()
    factors: dict[str, Annotated[Factor, _bare("column")]] = {}
    medpc: MedPC | None = None
    events: Events | None = None
    report: Report | None = None
    trials: Trials
    reversal: ReversalRule | None = None
    reversals_between_sessions: bool = False
    settings: dict[str, Any] = {}
    totals: dict[TotalKind, Annotated[Total, _bare("field")]] = {}

    @property
    def reversal_rule(self) -> ReversalRule | None:
        return self.reversal

    def named_columns(self) -> list[str]:
        """Every column that the protocol refers to by name."""
        names = [*self.session.columns(), *self.trials.columns()]
        names += [factor.column for factor in self.factors.values()]
        names += [total.field for total in self.totals.values()]
        return list(dict.fromkeys(name for name in names if isinstance(name, str)))

    @model_validator(mode="before")
    @classmethod
    def _sort_own_keys(cls, keys: Any) -> Any:
        if not (isinstance(keys, dict) and isinstance(keys.get("trials"), dict)):
            return keys
        task, trials = get_task(str(keys.get("task", DEFAULT_TASK))), dict(keys["trials"])
        own: dict[str, dict[str, Any]] = {}
        for name, kind in own_keys(task).items():
            if name in trials:
                own.setdefault(kind, {})[name] = trials.pop(name)
        return keys | {"trials": trials | {"own": own}} if own else keys

    @field_validator("reversal", mode="before")
    @classmethod
    def _in_a_row(cls, rule: Any) -> Any:
        """`correct` with no `window` means that many in a row."""
        if isinstance(rule, dict) and "correct" in rule:
            return {"window": rule["correct"]} | rule
        return rule

    @field_validator("factors")
    @classmethod
    def _free_names(cls, factors: dict[str, Factor]) -> dict[str, Factor]:
        for name in factors.keys() & {*SESSION_COLUMNS, "session", "session_id", "file", "trials"}:
            raise ValueError(f"{name!r} is already a column of the sessions table: rename it")
        return factors

    @model_validator(mode="after")
    def _can_be_decoded(self) -> Self:
        sections = {"medpc": "medpc", "abet-events": "events", "abet-report": "report"}
        if (section := sections.get(self.format)) and getattr(self, section) is None:
            raise ValueError(f"the format {self.format!r} needs the section [{section}]")
        for section, formats in (("medpc", ["medpc"]), ("report", ["abet-report"]),
                                 ("events", ["medpc", "abet-events"])):  # fmt: skip
            if getattr(self, section) and self.format not in formats:
                raise ValueError(f"[{section}] does not apply to the format {self.format!r}")
        if self.medpc and self.events and not {"time", "code"} <= set(self.medpc.columns()):
            raise ValueError("[events] needs fields or arrays named `time` and `code` in [medpc]")
        if self.format == "table" and self.programs and self.session.program is None:
            raise ValueError("`programs` needs `program` in [session]: the column that names it")
        task = get_task(self.task)
        try:
            task.settings.model_validate(self.settings)
        except ValidationError as error:
            fault = error.errors()[0]
            raise ValueError(
                f"[settings] {' '.join(map(str, fault['loc']))}: {fault['msg']}"
            ) from None
        if task.has_reversals:
            check_sides(self)
        else:
            check_own_keys(self, task)
        return self
