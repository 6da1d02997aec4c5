"""From a protocol and its rows to the trials of a task with reversals.

What the file leaves implied is derived. Where two stimuli change sides, the work is done on the
stimuli, and turned back into sides last.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour.protocols.schema import STIMULI, Protocol, TrialKeys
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
from behaviour.readers.rows import (
    RawRows,
    count_before,
    first_rows,
    last_rows,
    session_count,
    session_start,
)
from behaviour.readers.sheet import Indices, Mask
from behaviour.readers.trials import (
    DecodedTrials,
    common_extras,
    decode_rewards,
    given_blocks,
    number_runs,
    refuse_too_many_blocks,
    refuse_unmarked_omissions,
    response_times,
    trial_rows,
)
from behaviour.tasks.reversal.rule import ReversalRule

# No reversal task changes sides after so few trials. If sides are drawn at random, three
# quarters of the runs on one side are this short.
BRIEF_RUN_TRIALS = 2
MIN_BRIEF_RUN_SHARE = 1 / 3


def decode_reversal(raw: RawRows, protocol: Protocol) -> DecodedTrials:
    """Sessions that cannot be decoded are noted in `raw.findings`."""
    keys = protocol.trials
    raw = trial_rows(raw, protocol)
    stimuli = _read_stimuli(raw, keys)
    choice, correct, chose = _responses(raw, keys, stimuli)
    extras = common_extras(raw, keys)
    counted = chose.copy()  # the choices that count towards a reversal
    for key in extras.keys() & {"correction", "forced"}:
        counted &= extras[key] != 1
    side = stimuli.better(raw, decode_cases(raw, keys.correct_side, "correct_side"))
    if keys.first_side and not keys.correct_side:
        side = _sides_from_first(raw, protocol, choice, correct, counted)
    correct[_has_no_better_side(raw.record, side, chose) & (choice != UNKNOWN)] = UNKNOWN
    side = _fill_omissions(either(side, agree(choice, correct)), chose, raw.record)
    choice = np.where(chose, either(choice, agree(side, correct)), np.int8(UNKNOWN))
    raw.fail(
        chose & (choice == UNKNOWN),
        "the correct side is missing, so the side chosen is unknown. Fill in the cell.",
        column="correct_side",
    )
    raw.fail(
        (correct != UNKNOWN) & (correct != agree(choice, side)),
        "`correct` contradicts `choice` and `correct_side`. Check their codes.",
        column="correct",
    )
    correct = agree(choice, side)
    block, reversal = _blocks(raw, protocol, side, correct, counted)
    extras |= stimuli.columns(choice) | {"reversal": reversal}
    return DecodedTrials(
        record=raw.record,
        choice=stimuli.sides(choice),
        response_time=response_times(raw, keys, chose),
        reward=decode_rewards(raw, keys, chose),
        correct=correct,
        correct_side=stimuli.sides(side),
        block=block,
        extras=extras,
    )


@dataclass(frozen=True)
class _Stimuli:
    """Cases are 1 for a session's first stimulus. With no stimuli, that is the left side."""

    first_is_left: Cases
    chosen: Cases
    correct: Cases
    names: tuple[Texts, Texts] | None = None  # on each row, its session's first and second

    def sides(self, cases: Cases) -> Cases:
        """Stimuli as sides, and equally sides as stimuli."""
        return cases if self.names is None else agree(cases, self.first_is_left)

    def choice(self, raw: RawRows, side: Cases, needed: Mask) -> Cases:
        raw.fail(
            needed & (self.first_is_left == UNKNOWN) & (either(side, self.chosen) != UNKNOWN),
            "a choice was made, but not where the stimuli were. Fill in the cell.",
        )
        return self._merged(raw, side, self.chosen, "`choice` contradicts `chosen_stimulus`")

    def better(self, raw: RawRows, side: Cases) -> Cases:
        fault = "`correct_side` contradicts `correct_stimulus`"
        return self._merged(raw, side, self.correct, fault)

    def _merged(self, raw: RawRows, side: Cases, stimulus: Cases, fault: str) -> Cases:
        by_side = self.sides(side)
        raw.fail(agree(by_side, stimulus) == 0, f"{fault}. Check their codes.")
        return either(by_side, stimulus)

    def columns(self, choice: Cases) -> dict[str, Texts]:
        if self.names is None:
            return {}
        cases = (self.first_is_left, agree(self.first_is_left, np.zeros_like(choice)), choice)
        return {
            key: np.select([each == 1, each == 0], self.names, "")
            for key, each in zip(STIMULI, cases, strict=True)
        }


def _read_stimuli(raw: RawRows, keys: TrialKeys) -> _Stimuli:
    unknown = np.full(len(raw.record), UNKNOWN, np.int8)
    if not keys.has_stimuli:
        return _Stimuli(np.ones_like(unknown), unknown, unknown)
    shown = ~is_yes(raw, keys.omitted, "omitted")
    labels = [
        decode_labels(raw, getattr(keys, key), key, shown) for key in (*STIMULI, "correct_stimulus")
    ]
    first, second = two_names(raw, labels, "stimuli")
    left, right, chosen, correct = (as_cases(each, first, second) for each in labels)
    raw.fail(agree(left, right) == 1, "one stimulus is on both sides. Check their codes.")
    placed = either(left, agree(right, np.zeros_like(right)))
    if not (keys.left_stimulus or keys.right_stimulus):
        placed = agree(chosen, decode_cases(raw, keys.choice, "choice", shown))
    return _Stimuli(np.where(first == "", np.int8(1), placed), chosen, correct, (first, second))


def _responses(raw: RawRows, keys: TrialKeys, stimuli: _Stimuli) -> tuple[Cases, Cases, Mask]:
    """Choice and correctness as far as the file gives them, and where a choice was made."""
    omitted = is_yes(raw, keys.omitted, "omitted")
    choice = stimuli.choice(raw, decode_cases(raw, keys.choice, "choice", ~omitted), ~omitted)
    correct = decode_cases(raw, keys.correct, "correct", ~omitted)
    source = keys.choice or keys.chosen_stimulus or keys.correct
    chose = ((correct if source is keys.correct else choice) != UNKNOWN) & ~omitted
    if source and source.column is None:
        refuse_unmarked_omissions(raw, ~chose & ~omitted)
    choice[~chose] = correct[~chose] = UNKNOWN
    return choice, correct, chose


def _sides_from_first(
    raw: RawRows, protocol: Protocol, choice: Cases, correct: Cases, counted: Mask
) -> Cases:
    """Replay the task: the better side starts as `first_side` and swaps at every reversal."""
    keys, record = protocol.trials, raw.record
    if isinstance(keys.first_side, str):
        first = np.full(len(record), keys.first_side == "left", np.int8)
    else:
        first = decode_cases(raw, keys.first_side, "first_side")[session_start(record)]
    swaps = given_blocks(raw, keys) - 1
    raw.fail(
        (swaps < 0) & (keys.block is not None),
        "the first trial has no block, so the correct side is unknown. Fill in the cell.",
        column="block",
    )
    if keys.block is None and protocol.reversal:
        hits = correct == 1 if keys.correct else choice == first
        met = _meets_rule(protocol.reversal, record, hits, counted, swap=not keys.correct)
        swaps = count_before(met, record)
    return agree(first, (swaps % 2 == 0).astype(np.int8))


def _has_no_better_side(record: Indices, side: Cases, chose: Mask) -> Mask:
    """Where a file names the better side on most trials, it has none on the rest.

    Programs often score either choice as correct there, which must not pass for a change of side.
    """
    unnamed = chose & (side == UNKNOWN)
    return unnamed & (2 * session_count(unnamed, record) < session_count(chose, record))


def _fill_omissions(side: Cases, chose: Mask, record: Indices) -> Cases:
    """Only a choice can bring a reversal, so an omitted trial has the next choice's side."""
    gaps = (side == UNKNOWN) & ~chose
    if not gaps.any() or (side == UNKNOWN).all():
        return side
    known = pd.Series(np.where(gaps, np.nan, side))
    filled = known.groupby(record).bfill().groupby(record).ffill()
    return filled.fillna(UNKNOWN).to_numpy(np.int8)


def _blocks(
    raw: RawRows, protocol: Protocol, side: Cases, correct: Cases, counted: Mask
) -> tuple[Indices, Cases]:
    """Each trial's block, or 0, and whether it completes one."""
    keys, rule, record = protocol.trials, protocol.reversal, raw.record
    running = _running_side(side, record)
    sided = running != UNKNOWN
    given = given_blocks(raw, keys)
    # A lab's `block` column may count something else, so the sides decide where they are known.
    block = np.where(sided, number_runs(running, record), given)
    by_rule = (session_count(side == UNKNOWN, record) == 0) & (rule is not None)
    if keys.correct_side or not keys.first_side:
        jumps = _side_jumps(record, block, correct, counted) & sided & ~by_rule
        block[jumps] = 0
        raw.findings.note(
            np.unique(record[jumps]),
            "Sessions whose correct side changes from trial to trial, which have no blocks or "
            "reversals (if the animal follows an image, give `left_stimulus`)",
        )
    raw.findings.note(
        np.unique(record[(given > 0) & (given != block)]),
        "Sessions whose own blocks do not follow the correct side, and are not used",
    )
    refuse_too_many_blocks(raw, block, "correct_side")
    if keys.reversal:
        return block, decode_cases(raw, keys.reversal, "reversal")
    met = (np.diff(block, append=0) > 0) & ~last_rows(record)
    met |= _changed_after_the_last(raw, keys, running)
    if rule:
        earned = _meets_rule(rule, record, correct == 1, counted)
        _check_rule(raw, rule, earned, block, counted & by_rule)
        met = np.where(by_rule, earned, met | (earned & last_rows(record)))
    is_due = (block > 0) & (sided | (rule is None)) & (not protocol.reversals_between_sessions)
    return block, np.where(is_due, met, UNKNOWN).astype(np.int8)


def _changed_after_the_last(raw: RawRows, keys: TrialKeys, side: Cases) -> Mask:
    """The last trials that earned a reversal, as the trial that was then cut off shows."""
    after = raw.findings.cut_off_rows
    if after is None or keys.has_stimuli or not len(after.record):
        return np.zeros(len(side), bool)
    next_side = np.full(len(raw.headers), UNKNOWN, np.int8)
    unchecked = np.zeros(len(after.record), bool)
    next_side[after.record] = decode_cases(after, keys.correct_side, "correct_side", unchecked)
    return last_rows(raw.record) & (agree(side, next_side[raw.record]) == 0)


def _running_side(side: Cases, record: Indices) -> Cases:
    """A trial with no better side stays in the block that it interrupts."""
    unknown = side == UNKNOWN
    if unknown.all() or not unknown.any():
        return side
    known = pd.Series(np.where(unknown, np.nan, side))
    filled = known.groupby(record).ffill().groupby(record).bfill()
    return filled.fillna(UNKNOWN).to_numpy(np.int8)


def _side_jumps(record: Indices, block: Indices, correct: Cases, counted: Mask) -> Mask:
    """The rows of sessions in which the correct side changes too often to be reversing.

    Correction trials hold a side until it is chosen, and a file may not mark them. So where every
    run on one side ends on a correct choice, a run has as many trials as correct choices.
    """
    starts = first_rows(record) | (np.diff(block, prepend=0) != 0)
    run, session = np.cumsum(starts) - 1, record[starts]
    ended = ~last_rows(session)

    def per_run(rows: Mask) -> Indices:
        return np.bincount(run[rows], minlength=len(session))

    def among_the_last(count: int) -> Mask:
        """The last scored choices of each run."""
        scored = correct != UNKNOWN
        return scored & (per_run(scored)[run] - count_before(scored, run) <= count)

    hits, errors = per_run(counted & (correct == 1)), correct == 0
    is_corrected = session_count(ended & (per_run(errors & among_the_last(1)) > 0), session) == 0
    # Three correct choices in a row are the least that earns a reversal in any task.
    is_unearned = (hits == BRIEF_RUN_TRIALS + 1) & (per_run(errors & among_the_last(3)) > 0)
    is_brief = np.where(
        is_corrected, (hits <= BRIEF_RUN_TRIALS) | is_unearned, per_run(counted) <= BRIEF_RUN_TRIALS
    )
    brief = session_count(ended & is_brief, session)[run]
    # An animal that errs on nearly every correction gets through too few trials to show more.
    is_stuck = session_count(errors, record) >= 10 + 2 * session_count(correct == 1, record)
    often = brief >= MIN_BRIEF_RUN_SHARE * session_count(ended, session)[run]
    return often & (brief >= np.where(is_stuck, 1, 2))


def _meets_rule(
    rule: ReversalRule, record: Indices, hits: Mask, counted: Mask, *, swap: bool = False
) -> Mask:
    met = np.zeros(len(record), bool)
    rows = np.flatnonzero(counted)
    for session in np.split(rows, np.flatnonzero(first_rows(record[rows]))[1:]):
        met[session[rule.reached(hits[session].tolist(), swap=swap)]] = True
    return met


def _check_rule(raw: RawRows, rule: ReversalRule, met: Mask, block: Indices, counted: Mask) -> None:
    """The file's sides must swap exactly where the protocol's rule says that they do."""
    due, start = count_before(met, raw.record), session_start(raw.record)
    raw.fail(
        counted & (block - 1 != due),
        lambda row: (
            f"by trial {row - start[row] + 1} the file shows {block[row] - 1} reversals, but the "
            f"rule ({rule.correct} correct among the last {rule.window}) gives {due[row]}. "
            "Correct or remove the protocol's [reversal]."
        ),
        "protocol_misfit",
    )
