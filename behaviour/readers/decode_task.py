"""From a protocol and its rows to the trials of a task with its own choices and columns."""

import numpy as np

from behaviour.protocols.schema import Protocol, Trials
from behaviour.protocols.task_keys import RICH
from behaviour.readers.cells import Cells, Floats
from behaviour.readers.coding import (
    UNKNOWN,
    Cases,
    Texts,
    decode_cases,
    decode_labels,
)
from behaviour.readers.decoded import (
    Decoded,
    agree,
    common_extras,
    count_before,
    decode_rewards,
    either,
    given_blocks,
    refuse_silence,
    response_times,
    session_start,
    trial_rows,
)
from behaviour.readers.grid import Indices, Mask
from behaviour.readers.stimuli import as_cases, two_names
from behaviour.tasks.record import Task, TrialColumn, get_task


def decode_task(cells: Cells, protocol: Protocol) -> Decoded:
    """Sessions that cannot be decoded are noted in `cells.problems`."""
    task, keys = get_task(protocol.task), protocol.trials
    cells = trial_rows(cells, keys, stream=protocol.events is not None)
    omitted = decode_cases(cells, keys.omitted, "omitted") == 1
    choice, instructed = _alternatives(cells, keys, task, ~omitted)
    own = {
        column.name: _own_column(cells, keys, column)
        for column in task.own_columns
        if column.name in getattr(keys.own, column.kind) and column.name != task.instructed_by
    }
    watched = _watched(task, own, len(omitted))
    correct = decode_cases(cells, keys.correct, "correct", ~omitted)
    source = keys.own.text.get("choice", keys.correct)
    chose = ((correct if source is keys.correct else choice) != UNKNOWN) & ~omitted
    if source and source.column is None:
        refuse_silence(cells, ~chose & ~omitted & ~watched)
    cells.fail(
        chose & watched,
        lambda _: f"by `{task.watched}` this trial asks for no choice, and yet it has one.",
    )
    if task.instructed_by:
        own[task.instructed_by] = np.array([*task.choices[::-1], ""], object)[instructed]
        choice = either(choice, agree(instructed, correct))
        cells.fail(
            chose & (agree(correct, agree(choice, instructed)) == 0),
            lambda _: f"`correct` contradicts `choice` and `{task.instructed_by}`. Check each.",
        )
        correct = agree(choice, instructed)
    choice[~chose] = correct[~chose] = UNKNOWN
    _require_cells(cells, task, own, chose | watched)
    extras = common_extras(cells, keys) | own
    return Decoded(
        record=cells.record,
        choice=choice,
        reward=_rewards(cells, keys, task, chose, watched),
        correct=correct,
        correct_side=np.full_like(choice, UNKNOWN),
        block=_blocks(cells, keys),
        response_time=response_times(cells, keys, chose),
        extras=extras,
        choices=task.choices,
    )


def _alternatives(cells: Cells, keys: Trials, task: Task, answered: Mask) -> tuple[Cases, Cases]:
    """The choice and the correct choice, as 1 for the first of the task's two."""
    coded, told = keys.own.text, task.instructed_by or ""
    labels = {
        "choice": decode_labels(cells, coded.get("choice"), "choice", answered),
        told: decode_labels(cells, coded.get(told), told, answered),
    }
    if RICH in coded:
        labels = _by_role(cells, decode_labels(cells, coded[RICH], RICH), labels, task)
    for key, each in labels.items():
        cells.fail(
            (each != "") & ~np.isin(each, task.choices) & answered,
            lambda row, key=key, each=each: (  # type: ignore[misc]
                f"`{key}` is {each[row]!r}, which is neither {' nor '.join(task.choices)}. Correct "
                f"the cell, or give the codes in a protocol"
                + f", or say which is rich with `{RICH}`" * (RICH in task.choices)
                + "."
            ),
        )
    return as_cases(labels["choice"], *task.choices), as_cases(labels[told], *task.choices)


def _by_role(cells: Cells, rich: Texts, labels: dict[str, Texts], task: Task) -> dict[str, Texts]:
    """The lab's two names, such as long and short, as rich and lean for each session."""
    of_session = rich[session_start(cells.record)]
    cells.fail(
        (of_session == "") | ((rich != "") & (rich != of_session)),
        lambda _: f"`{RICH}` is missing, or changes within the session. Give it one value.",
    )
    own = {key: np.where(np.isin(each, task.choices), "", each) for key, each in labels.items()}
    first, second = two_names(cells, [of_session, *own.values()], "alternatives")
    lean = task.choices[1 - task.choices.index(RICH)]
    roles = np.array([lean, RICH, ""], object)
    return {
        key: np.where(each == "", labels[key], roles[as_cases(each, first, second)])
        for key, each in own.items()
    }


def _own_column(cells: Cells, keys: Trials, column: TrialColumn) -> Floats | Cases | Texts:
    name = column.name
    if column.kind == "flag":
        return decode_cases(cells, keys.own.flag[name], name)
    if column.kind == "text":
        labels = decode_labels(cells, keys.own.text[name], name)
        if column.levels:
            cells.fail(
                ~np.isin(labels, ["", *column.levels]),
                lambda row: f"`{name}` is {labels[row]!r}, not {' or '.join(column.levels)}.",
            )
        return labels
    number = keys.own.number[name]
    values = np.round(cells.numbers(number.column) * number.scale, 12)
    low, high = column.bounds or (-np.inf, np.inf)
    cells.fail(
        (values < low) | (values > high),
        lambda row: (
            f"`{name}` is {values[row]:g}, outside {low:g} to {high:g}. For percentages, give "
            f"`scale` in a protocol: {name} = {{ column = ..., scale = 0.01 }}."
        ),
    )
    return values


def _is_blank(values: np.ndarray) -> Mask:
    if values.dtype == float:
        return np.isnan(values)
    return np.asarray(values == ("" if values.dtype == object else UNKNOWN))


def _watched(task: Task, own: dict[str, np.ndarray], size: int) -> Mask:
    if task.watched not in own:
        return np.zeros(size, bool)
    marks = own[task.watched]
    return marks == 1 if marks.dtype == np.int8 else _is_blank(marks)


def _require_cells(cells: Cells, task: Task, own: dict[str, np.ndarray], happened: Mask) -> None:
    for column in task.own_columns:
        if column.required and column.name != task.watched:
            cells.fail(
                happened & _is_blank(own[column.name]),
                lambda _, name=column.name: f"`{name}` is missing. Fill in the cell.",  # type: ignore[misc]
            )


def _rewards(cells: Cells, keys: Trials, task: Task, chose: Mask, watched: Mask) -> Cases:
    if task.choices_rewarded:
        return decode_rewards(cells, keys, chose | watched)
    reward = decode_cases(cells, keys.reward, "reward", watched)
    cells.fail(
        watched & (reward == UNKNOWN),
        lambda _: f"this trial has neither a reward nor `{task.watched}`. Fill in one of them.",
    )
    # A decision that paid keeps its reward, so that it can be flagged.
    return np.where(watched | (chose & (reward == 1)), reward, np.int8(UNKNOWN))


def _blocks(cells: Cells, keys: Trials) -> Indices:
    """A correction trial belongs to the block of the trial that it repeats."""
    if keys.block_trials:
        regular = decode_cases(cells, keys.correction, "correction") != 1
        number = count_before(regular, cells.record) - ~regular
        blocks: Indices = np.maximum(number, 0) // keys.block_trials + 1
    else:
        blocks = given_blocks(cells, keys)
    cells.fail(blocks > np.iinfo(np.int16).max, lambda _: "too many blocks. Check `block`.")
    return blocks
