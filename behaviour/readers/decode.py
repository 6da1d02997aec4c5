"""From a protocol and its rows to reversal trials. What the file leaves implied is derived.

Where two stimuli change sides, the work is done on the stimuli, and turned back into sides last.
"""

import numpy as np
import pandas as pd

from behaviour.protocols.schema import Protocol, Trials
from behaviour.readers.cells import Cells, first_rows
from behaviour.readers.coding import UNKNOWN, Cases, decode_cases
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
from behaviour.readers.stimuli import Stimuli, read_stimuli
from behaviour.tasks.reversal.rule import ReversalRule


def decode_reversal(cells: Cells, protocol: Protocol) -> Decoded:
    """Sessions that cannot be decoded are noted in `cells.problems`."""
    keys, rule = protocol.trials, protocol.reversal
    cells = trial_rows(cells, keys, stream=protocol.events is not None)
    stimuli = read_stimuli(cells, keys)
    choice, correct, chose = _responses(cells, keys, stimuli)
    correction = decode_cases(cells, keys.correction, "correction") == 1
    counted = chose & ~correction
    block = given_blocks(cells, keys)
    side = stimuli.better(cells, decode_cases(cells, keys.correct_side, "correct_side"))
    if keys.first_side and not keys.correct_side:
        side = _sides_from_first(cells, protocol, block, choice, correct, counted)
    side = _fill_omissions(either(side, agree(choice, correct)), chose, cells.record)
    choice = np.where(chose, either(choice, agree(side, correct)), np.int8(UNKNOWN))
    cells.fail(
        chose & (choice == UNKNOWN),
        lambda _: "the correct side is missing, so the side chosen is unknown. Fill in the cell.",
    )
    cells.fail(
        (correct != UNKNOWN) & (correct != agree(choice, side)),
        lambda _: "`correct` contradicts `choice` and `correct_side`. Check their codes.",
    )
    correct = agree(choice, side)
    swapped = (np.diff(side, prepend=0) != 0) & ~first_rows(cells.record)
    sided = ~np.isin(cells.record, cells.record[side == UNKNOWN])
    # A lab's `block` column may count something else, so the sides decide where they are known.
    block = np.where(sided, count_before(swapped, cells.record) + swapped + 1, block)
    cells.fail(block > np.iinfo(np.int16).max, lambda _: "too many blocks. Check `correct_side`.")

    extras = common_extras(cells, keys) | stimuli.columns(choice)
    met = np.roll((np.diff(block, prepend=0) > 0) & ~first_rows(cells.record), -1)
    if rule:
        met = _meets_rule(rule, cells.record, correct == 1, counted)
        _check_rule(cells, rule, met, block, counted & sided)
    expected = (sided if rule else block > 0) & (not protocol.reversals_between_sessions)
    extras["reversal"] = np.where(expected, met, UNKNOWN).astype(np.int8)
    if keys.reversal:
        extras["reversal"] = decode_cases(cells, keys.reversal, "reversal")
    response_time = response_times(cells, keys, chose)
    reward = decode_rewards(cells, keys, chose)
    choice, side = stimuli.sides(choice), stimuli.sides(side)
    return Decoded(cells.record, choice, reward, correct, side, block, response_time, extras)


def _responses(cells: Cells, keys: Trials, stimuli: Stimuli) -> tuple[Cases, Cases, Mask]:
    """Choice and correctness as far as the file gives them, and where a choice was made."""
    omitted = decode_cases(cells, keys.omitted, "omitted") == 1
    choice = stimuli.choice(cells, decode_cases(cells, keys.choice, "choice", ~omitted), ~omitted)
    correct = decode_cases(cells, keys.correct, "correct", ~omitted)
    source = keys.choice or keys.chosen_stimulus or keys.correct
    chose = ((correct if source is keys.correct else choice) != UNKNOWN) & ~omitted
    if source and source.column is None:
        refuse_silence(cells, ~chose & ~omitted)
    choice[~chose] = correct[~chose] = UNKNOWN
    return choice, correct, chose


def _sides_from_first(
    cells: Cells, protocol: Protocol, block: Indices, choice: Cases, correct: Cases, counted: Mask
) -> Cases:
    """Replay the task: the better side starts as `first_side` and swaps at every reversal."""
    keys, record = protocol.trials, cells.record
    if isinstance(keys.first_side, str):
        first = np.full(len(record), keys.first_side == "left", np.int8)
    else:
        first = decode_cases(cells, keys.first_side, "first_side")[session_start(record)]
    swaps = block - 1
    if keys.block is None and protocol.reversal:
        hits = correct == 1 if keys.correct else choice == first
        met = _meets_rule(protocol.reversal, record, hits, counted, swap=not keys.correct)
        swaps = count_before(met, record)
    return agree(first, (swaps % 2 == 0).astype(np.int8))


def _fill_omissions(side: Cases, chose: Mask, record: Indices) -> Cases:
    """Only a choice can bring a reversal, so an omitted trial has the next choice's side."""
    gaps = (side == UNKNOWN) & ~chose
    if not gaps.any() or (side == UNKNOWN).all():
        return side
    known = pd.Series(np.where(gaps, np.nan, side))
    filled = known.groupby(record).bfill().groupby(record).ffill()
    return filled.fillna(UNKNOWN).to_numpy(np.int8)


def _meets_rule(
    rule: ReversalRule, record: Indices, hits: Mask, counted: Mask, *, swap: bool = False
) -> Mask:
    met = np.zeros(len(record), bool)
    rows = np.flatnonzero(counted)
    for session in np.split(rows, np.flatnonzero(first_rows(record[rows]))[1:]):
        met[session[rule.reached(hits[session].tolist(), swap=swap)]] = True
    return met


def _check_rule(cells: Cells, rule: ReversalRule, met: Mask, block: Indices, counted: Mask) -> None:
    """The file's sides must swap exactly where the protocol's rule says that they do."""
    due, start = count_before(met, cells.record), session_start(cells.record)
    cells.fail(
        counted & (block - 1 != due),
        lambda row: (
            f"by trial {row - start[row] + 1} the file "
            f"shows {block[row] - 1} reversals, but the rule ({rule.correct} correct among the "
            f"last {rule.window}) gives {due[row]}. Correct or remove the protocol's [reversal]."
        ),
    )
