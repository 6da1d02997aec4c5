"""Check decoded trials against the totals that the machine itself counted."""

import numpy as np

from behaviour.protocols.schema import Protocol
from behaviour.readers.cells import Cells, Column, Floats
from behaviour.readers.coding import UNKNOWN
from behaviour.readers.decoded import Decoded
from behaviour.readers.grid import Indices


def check_totals(cells: Cells, records: Indices, trials: Decoded, protocol: Protocol) -> None:
    """Fail the sessions in which a total of the protocol's [totals] is not reproduced."""
    counts = _counts(trials, len(cells.headers))
    for kind, total in protocol.totals.items():
        written = cells.session_values(total.field, records)
        stated = Column.of([text.rstrip("% ") for text in written]).numbers(",")
        decoded = counts[kind][records]
        expected = decoded * total.each + total.extra
        slack = np.full(len(records), total.tolerance + 1e-9)
        if kind == "percent_correct":  # the file's figure is rounded
            slack += [0.5 * 10.0 ** -len(t.replace(",", ".").partition(".")[2]) for t in written]
        for at in np.flatnonzero(~(np.abs(stated - expected) <= slack) & ~np.isnan(decoded)):
            cells.problems.setdefault(
                records[at],
                f"the file's {total.field!r} is {written[at] or 'empty'}, but the decoded trials "
                f"give {expected[at]:g} ({kind}). The protocol {protocol.name!r} does not fit this "
                "session, or rows are missing: check the protocol's [trials] and [totals].",
            )


def _counts(trials: Decoded, size: int) -> dict[str, Floats]:
    """Machines leave correction trials out of their trial counts, though they do pay for them."""

    def count(rows: np.ndarray) -> Floats:
        return np.bincount(trials.record, rows, minlength=size).astype(float)

    regular = trials.extras.get("correction", np.zeros(len(trials.record))) != 1
    chose = trials.choice != UNKNOWN
    correct, choices = count(regular & (trials.correct == 1)), count(regular & chose)
    return {
        "trials": count(regular),
        "choices": choices,
        "omissions": count(regular & ~chose),
        "correct": correct,
        "incorrect": count(regular & (trials.correct == 0)),
        "percent_correct": 100 * correct / np.where(choices > 0, choices, np.nan),
        "rewards": count(trials.reward == 1),
        "reversals": count(trials.extras.get("reversal", np.zeros(len(chose))) == 1),
    }
