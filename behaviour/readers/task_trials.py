"""From a protocol and its rows to the trials of a task with its own choices and columns."""

import numpy as np

from behaviour.protocols.schema import RICH, Protocol, TrialKeys
from behaviour.readers.coding import (
    UNKNOWN,
    Cases,
    Texts,
    agree,
    as_cases,
    decode_cases,
    decode_labels,
    either,
    is_yes,
    two_names,
)
from behaviour.readers.rows import RawRows, count_before, session_start
from behaviour.readers.sheet import Floats, Indices, Mask
from behaviour.readers.trials import (
    DecodedTrials,
    common_extras,
    decode_rewards,
    given_blocks,
    refuse_too_many_blocks,
    refuse_unmarked_omissions,
    response_times,
    trial_rows,
)
from behaviour.tasks.record import Task, TrialColumn
from behaviour.tasks.registry import get_task


def decode_task(raw: RawRows, protocol: Protocol) -> DecodedTrials:
    """Sessions that cannot be decoded are noted in `raw.findings`."""
    task, keys = get_task(protocol.task), protocol.trials
    raw = trial_rows(raw, protocol)
    omitted = is_yes(raw, keys.omitted, "omitted")
    choice, instructed = _alternatives(raw, keys, task, ~omitted)
    own = {
        column.name: _own_column(raw, keys, column)
        for column in task.own_columns
        if column.name in getattr(keys.own, column.kind) and column.name != task.instructed_by
    }
    watched = _watched(task, own, len(omitted))
    correct = decode_cases(raw, keys.correct, "correct", ~omitted)
    source = keys.own.text.get("choice", keys.correct)
    chose = ((correct if source is keys.correct else choice) != UNKNOWN) & ~omitted
    if source and source.column is None:
        refuse_unmarked_omissions(raw, ~chose & ~omitted & ~watched)
    raw.fail(
        chose & watched,
        f"by `{task.watched}` this trial asks for no choice, and yet it has one.",
    )
    if task.instructed_by:
        own[task.instructed_by] = np.array([*task.choices[::-1], ""], object)[instructed]
        choice = either(choice, agree(instructed, correct))
        raw.fail(
            chose & (agree(correct, agree(choice, instructed)) == 0),
            f"`correct` contradicts `choice` and `{task.instructed_by}`. Check each.",
        )
        correct = agree(choice, instructed)
    choice[~chose] = correct[~chose] = UNKNOWN
    _require_cells(raw, task, own, chose | watched)
    extras = common_extras(raw, keys) | own
    return DecodedTrials(
        record=raw.record,
        choice=choice,
        reward=_rewards(raw, keys, task, chose, watched),
        correct=correct,
        correct_side=np.full_like(choice, UNKNOWN),
        block=_blocks(raw, keys),
        response_time=response_times(raw, keys, chose),
        extras=extras,
        choices=task.choices,
    )


def _alternatives(raw: RawRows, keys: TrialKeys, task: Task, answered: Mask) -> tuple[Cases, Cases]:
    """The choice and the correct choice, as 1 for the first of the task's two."""
    coded, told = keys.own.text, task.instructed_by or ""
    labels = {
        "choice": decode_labels(raw, coded.get("choice"), "choice", answered),
        told: decode_labels(raw, coded.get(told), told, answered),
    }
    if RICH in coded:
        labels = _by_role(raw, decode_labels(raw, coded[RICH], RICH), labels, task)
    for key, each in labels.items():
        _refuse_other_labels(raw, key, np.where(answered, each, ""), task)
    return as_cases(labels["choice"], *task.choices), as_cases(labels[told], *task.choices)


def _refuse_other_labels(raw: RawRows, key: str, labels: Texts, task: Task) -> None:
    advice = "Correct the cell, or give the codes in a protocol"
    if RICH in task.choices:
        advice += f", or say which is rich with `{RICH}`"
    raw.fail(
        ~np.isin(labels, ["", *task.choices]),
        lambda row: (
            f"`{key}` is {labels[row]!r}, which is neither {' nor '.join(task.choices)}. {advice}."
        ),
        column=key,
    )


def _by_role(raw: RawRows, rich: Texts, labels: dict[str, Texts], task: Task) -> dict[str, Texts]:
    """The lab's two names, such as long and short, as rich and lean for each session."""
    of_session = rich[session_start(raw.record)]
    raw.fail(
        (of_session == "") | ((rich != "") & (rich != of_session)),
        f"`{RICH}` is missing, or changes within the session. Give it one value.",
    )
    own = {key: np.where(np.isin(each, task.choices), "", each) for key, each in labels.items()}
    first, second = two_names(raw, [of_session, *own.values()], "alternatives")
    lean = task.choices[1 - task.choices.index(RICH)]
    roles = np.array([lean, RICH, ""], object)
    return {
        key: np.where(each == "", labels[key], roles[as_cases(each, first, second)])
        for key, each in own.items()
    }


def _own_column(raw: RawRows, keys: TrialKeys, column: TrialColumn) -> Floats | Cases | Texts:
    name = column.name
    if column.kind == "flag":
        return decode_cases(raw, keys.own.flag[name], name)
    if column.kind == "text":
        labels = decode_labels(raw, keys.own.text[name], name)
        if column.levels:
            raw.fail(
                ~np.isin(labels, ["", *column.levels]),
                lambda row: f"`{name}` is {labels[row]!r}, not {' or '.join(column.levels)}.",
                column=name,
            )
        return labels
    number = keys.own.number[name]
    values = np.round(raw.numbers(number.column) * number.scale, 12)
    low, high = column.bounds or (-np.inf, np.inf)
    raw.fail(
        (values < low) | (values > high),
        lambda row: (
            f"`{name}` is {values[row]:g}, outside {low:g} to {high:g}. For percentages, give "
            f"`scale` in a protocol: {name} = {{ column = ..., scale = 0.01 }}."
        ),
        column=name,
    )
    return values


def _is_blank(values: np.ndarray) -> Mask:
    if values.dtype == float:
        return np.isnan(values)
    return np.asarray(values == ("" if values.dtype == object else UNKNOWN))


def _watched(task: Task, own: dict[str, np.ndarray], size: int) -> Mask:
    """The trials that have an outcome and ask for no choice."""
    if task.watched not in own:
        return np.zeros(size, bool)
    marks = own[task.watched]
    return marks == 1 if marks.dtype == np.int8 else _is_blank(marks)


def _require_cells(raw: RawRows, task: Task, own: dict[str, np.ndarray], happened: Mask) -> None:
    for column in task.own_columns:
        if column.required and column.name != task.watched:
            raw.fail(
                happened & _is_blank(own[column.name]),
                f"`{column.name}` is missing. Fill in the cell.",
                column=column.name,
            )


def _rewards(raw: RawRows, keys: TrialKeys, task: Task, chose: Mask, watched: Mask) -> Cases:
    if task.choices_rewarded:
        return decode_rewards(raw, keys, chose | watched)
    reward = decode_cases(raw, keys.reward, "reward", watched)
    raw.fail(
        watched & (reward == UNKNOWN),
        f"this trial has neither a reward nor `{task.watched}`. Fill in one of them.",
    )
    # A decision that paid keeps its reward, so that it can be flagged.
    return np.where(watched | (chose & (reward == 1)), reward, np.int8(UNKNOWN))


def _blocks(raw: RawRows, keys: TrialKeys) -> Indices:
    """A correction trial belongs to the block of the trial that it repeats."""
    if keys.block_trials:
        regular = ~is_yes(raw, keys.correction, "correction")
        number = count_before(regular, raw.record) - ~regular
        blocks: Indices = np.maximum(number, 0) // keys.block_trials + 1
    else:
        blocks = given_blocks(raw, keys)
    refuse_too_many_blocks(raw, blocks, "block")
    return blocks
