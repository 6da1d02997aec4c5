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

from behaviour.tasks.record import DEFAULT_TASK, Task
from behaviour.tasks.registry import get_task
from behaviour.tasks.reversal.rule import ReversalRule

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
    "record", "animal", "started", "label", "timepoint",
    "program", "format", "protocol", "task", "status", "reason_code", "reason", "blind_reason",
)  # fmt: skip
# The sections that belong to a format, and not to every protocol.
FORMAT_SECTIONS = ("medpc", "events", "report")
STIMULI = ("left_stimulus", "right_stimulus", "chosen_stimulus")
# The keys of [trials] that speak of sides and reversals.
SIDE_KEYS = ("correct_side", "first_side", "reversal", "correct_stimulus", *STIMULI)
RICH = "rich"
# As a factor, it keeps a fit from carrying what was learned across a change of the rich stimulus.
RICH_FACTOR = "rich_was"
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


class ProtocolSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Coding(ProtocolSection):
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
            raise ValueError(f"give `column`, or `{first}`" if first else "give `column`")
        return self


class SideCoding(Coding):
    left: Tests = ()
    right: Tests = ()

    @model_validator(mode="after")
    def _both_sides(self) -> Self:
        if bool(self.left) != bool(self.right):
            raise ValueError("give both `left` and `right`")
        return self


class YesNoCoding(Coding):
    yes: Tests = ()
    no: Tests = ()


class LabelCoding(Coding):
    """Cases under any names. With none, a cell's own text is its label."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Tests]


class NumberKeys(ProtocolSection):
    column: Name
    scale: float = Field(1, gt=0)


class LatencyKeys(ProtocolSection):
    """The first of `column` that is above zero, or `end` minus `start`."""

    column: Names = ()
    start: Names = ()
    end: Names = ()
    unit: Literal["s", "ms", "us", "min"] | Annotated[float, Field(gt=0)] | None = None

    def columns(self) -> list[Name]:
        return [*self.column, *self.start, *self.end]

    def response_columns(self) -> tuple[Name, ...]:
        """Those that hold nothing unless the step was completed."""
        return self.column or self.end

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.column) == bool(self.start) or bool(self.start) != bool(self.end):
            raise ValueError("give either `column`, or `start` and `end`")
        return self


SidesKey = Annotated[SideCoding, _bare("column")]
YesNoKey = Annotated[YesNoCoding, _bare("column")]
LatencyKey = Annotated[LatencyKeys, _bare("column")]
LabelsKey = Annotated[LabelCoding, _bare("column")]


class OwnKeys(ProtocolSection):
    """The keys of [trials] whose names and cases depend on the task, sorted by kind."""

    text: dict[str, LabelsKey] = {}
    flag: dict[str, YesNoKey] = {}
    number: dict[str, Annotated[NumberKeys, _bare("column")]] = {}

    def columns(self) -> list[Name]:
        codings = (*self.text.values(), *self.flag.values())
        names = [name for coding in codings for name in coding.columns()]
        return names + [number.column for number in self.number.values()]


class TrialKeys(ProtocolSection):
    choice: SidesKey | None = None
    correct: YesNoKey | None = None
    correct_side: SidesKey | None = None
    first_side: Literal["left", "right"] | SidesKey | None = None
    reward: YesNoKey | None = None
    omitted: YesNoKey | None = None
    correction: YesNoKey | None = None
    forced: YesNoKey | None = None
    skip: YesNoKey | None = None
    included: YesNoKey | None = None
    reversal: YesNoKey | None = None
    left_stimulus: LabelsKey | None = None
    right_stimulus: LabelsKey | None = None
    chosen_stimulus: LabelsKey | None = None
    correct_stimulus: LabelsKey | None = None
    trial: Names = ()
    source_trial: Name | None = None
    sort_by: Name | None = None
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
        single = (*self.trial, self.source_trial, self.sort_by, self.block)
        names = [name for name in single if name is not None]
        parts = [part for _, part in self if isinstance(part, Coding | LatencyKeys | OwnKeys)]
        return names + [name for part in parts for name in part.columns()]

    def outcome_columns(self) -> list[Name]:
        """Those that say how a trial ended."""
        chosen = (self.choice, self.own.text.get("choice"), self.chosen_stimulus)
        codings = (*chosen, self.correct, self.reward, self.omitted)
        return [name for coding in codings if coding for name in coding.columns()]


class SessionKeys(ProtocolSection):
    animal: Name | None = None
    animal_in_file_name: re.Pattern[str] | None = None
    date: Name | None = None
    time: Name | None = None
    keys: Names = ()
    optional_keys: Texts = ()
    timepoint: Name | None = None
    program: Name | None = None

    @property
    def names_sessions(self) -> bool:
        """Whether it names anything that tells one animal's sessions apart."""
        return any((self.keys, self.date, self.timepoint))

    def columns(self) -> list[Name]:
        single = (self.animal, self.date, self.time, self.timepoint, self.program)
        return [name for name in single if name is not None] + list(self.keys)


class FactorKeys(ProtocolSection):
    column: Name
    levels: dict[str, Codes] = {}


class TotalKeys(ProtocolSection):
    """The file's `field` should be `each` × the decoded count + `extra`, within `tolerance`."""

    field: Name
    each: float = 1
    extra: float = 0
    tolerance: float = Field(0, ge=0)


class EventKeys(ProtocolSection):
    start: Names
    end: Names = ()
    allow_unfinished: bool = False


class ReportKeys(ProtocolSection):
    trials: str
    per_correct: Texts = ()
    per_incorrect: Texts = ()


class MedPCKeys(ProtocolSection):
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


class Protocol(ProtocolSection):
    """What the columns, arrays or events of one program mean."""

    name: str
    description: str = ""
    task: str = DEFAULT_TASK
    format: str = "table"
    programs: Texts = ()
    columns: Texts = ()
    ignore: Texts = ()
    date_order: Literal["day-first", "month-first"] | None = None
    decimal: Literal[".", ","] | None = None
    session: SessionKeys = SessionKeys()
    factors: dict[str, Annotated[FactorKeys, _bare("column")]] = {}
    medpc: MedPCKeys | None = None
    events: EventKeys | None = None
    report: ReportKeys | None = None
    trials: TrialKeys
    reversal: ReversalRule | None = None
    reversals_between_sessions: bool = False
    settings: dict[str, Any] = {}
    totals: dict[TotalKind, Annotated[TotalKeys, _bare("field")]] = {}

    @property
    def reversal_rule(self) -> ReversalRule | None:
        return self.reversal

    def used_columns(self) -> list[Name]:
        """Every column that the protocol refers to, by name or by position."""
        names = [*self.session.columns(), *self.trials.columns()]
        names += [factor.column for factor in self.factors.values()]
        names += [total.field for total in self.totals.values()]
        return list(dict.fromkeys(names))

    def named_columns(self) -> list[str]:
        """Every column that the protocol refers to by name."""
        return [name for name in self.used_columns() if isinstance(name, str)]

    def factor_names(self) -> list[str]:
        return [*self.factors, RICH_FACTOR] if RICH in self.trials.own.text else list(self.factors)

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
    def _free_names(cls, factors: dict[str, FactorKeys]) -> dict[str, FactorKeys]:
        taken = {*SESSION_COLUMNS, "session", "session_id", "file", "trials", RICH_FACTOR}
        for name in factors.keys() & taken:
            raise ValueError(f"{name!r} is already a column of the sessions table: rename it")
        return factors

    @model_validator(mode="after")
    def _can_be_decoded(self) -> Self:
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
            _check_sides(self)
        else:
            _check_own_keys(self, task)
        return self


def own_keys(task: Task) -> dict[str, str]:
    """The keys that a task adds to [trials], or reads in its own way, with their kinds."""
    if task.has_reversals:
        return {}
    named = ["choice", RICH] if RICH in task.choices else ["choice"]
    return dict.fromkeys(named, "text") | {each.name: each.kind for each in task.own_columns}


def _check_sides(protocol: Protocol) -> None:
    trials = protocol.trials
    if trials.block_trials:
        raise ValueError("`block_trials` does not apply here: blocks end at reversals")
    if trials.first_side and protocol.reversal is None and trials.block is None:
        raise ValueError("`first_side` needs a [reversal] rule or a `block` column")
    placed = trials.left_stimulus or trials.right_stimulus
    if trials.has_stimuli and not (placed or (trials.choice and trials.chosen_stimulus)):
        raise ValueError("[trials] needs `left_stimulus`, or `chosen_stimulus` with `choice`")
    if trials.has_stimuli and trials.first_side:
        raise ValueError("stimuli change sides, so give `correct_stimulus` and not `first_side`")
    better = trials.correct_side or trials.first_side or trials.correct_stimulus
    if not (trials.choice or trials.chosen_stimulus or (trials.correct and better)):
        raise ValueError("[trials] needs `choice`, or `correct` with `correct_side`")


def _check_own_keys(protocol: Protocol, task: Task) -> None:
    trials, own = protocol.trials, protocol.trials.own
    foreign = [key for key in SIDE_KEYS if getattr(trials, key)]
    foreign += [key for key in ("reversal", "reversals_between_sessions") if getattr(protocol, key)]
    if foreign or "reversals" in protocol.totals:
        raise ValueError(f"`{[*foreign, 'reversals'][0]}` does not apply to the {task.name} task")
    for column in task.own_columns:
        if column.required and column.name not in getattr(own, column.kind):
            raise ValueError(f"the {task.name} task needs `{column.name}` in [trials]")
    if not ("choice" in own.text or (trials.correct and task.instructed_by)):
        needed = "`choice` or `correct`" if task.instructed_by else "`choice`"
        raise ValueError(f"[trials] needs {needed}")
    if not trials.reward:
        raise ValueError(f"the {task.name} task needs `reward` in [trials]")
    if trials.block and trials.block_trials:
        raise ValueError("give `block` or `block_trials`, not both")
    # With `rich`, the two alternatives go by the lab's own names, the same in every key.
    named = {key: set(own.text[key].cases) for key in (RICH, "choice", task.instructed_by or "")
             if key in own.text and own.text[key].cases}  # fmt: skip
    wanted = next(iter(named.values()), set()) if RICH in own.text else set(task.choices)
    for key, cases in named.items():
        if cases != wanted or len(cases) != 2:
            names = " and ".join(sorted(wanted)) if len(wanted) == 2 else "two names"
            raise ValueError(f"`{key}` needs codes for {names}, but has {', '.join(sorted(cases))}")
