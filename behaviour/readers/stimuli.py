"""Reversal sessions in which two stimuli change sides from trial to trial."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour.protocols.schema import Trials
from behaviour.protocols.task_keys import STIMULI
from behaviour.readers.cells import Cells
from behaviour.readers.coding import UNKNOWN, Cases, Texts, decode_cases, decode_labels
from behaviour.readers.decoded import agree, either
from behaviour.readers.grid import Indices, Mask


@dataclass(frozen=True)
class Stimuli:
    """Cases are 1 for a session's `first` stimulus. With no stimuli, that is the left side."""

    first_is_left: Cases
    chosen: Cases
    correct: Cases
    names: tuple[Texts, Texts] | None = None  # on each row, its session's first and second

    def sides(self, cases: Cases) -> Cases:
        """Stimuli as sides, and equally sides as stimuli."""
        return cases if self.names is None else agree(cases, self.first_is_left)

    def choice(self, cells: Cells, side: Cases, needed: Mask) -> Cases:
        cells.fail(
            needed & (self.first_is_left == UNKNOWN) & (either(side, self.chosen) != UNKNOWN),
            lambda _: "a choice was made, but not where the stimuli were. Fill in the cell.",
        )
        return self._merged(cells, side, self.chosen, "`choice` contradicts `chosen_stimulus`")

    def better(self, cells: Cells, side: Cases) -> Cases:
        fault = "`correct_side` contradicts `correct_stimulus`"
        return self._merged(cells, side, self.correct, fault)

    def _merged(self, cells: Cells, side: Cases, stimulus: Cases, fault: str) -> Cases:
        by_side = self.sides(side)
        cells.fail(agree(by_side, stimulus) == 0, lambda _: f"{fault}. Check their codes.")
        return either(by_side, stimulus)

    def columns(self, choice: Cases) -> dict[str, Texts]:
        if self.names is None:
            return {}
        cases = (self.first_is_left, agree(self.first_is_left, np.zeros_like(choice)), choice)
        return {
            key: np.select([each == 1, each == 0], self.names, "")
            for key, each in zip(STIMULI, cases, strict=True)
        }


def read_stimuli(cells: Cells, keys: Trials) -> Stimuli:
    unknown = np.full(len(cells.record), UNKNOWN, np.int8)
    if not keys.has_stimuli:
        return Stimuli(np.ones_like(unknown), unknown, unknown)
    shown = decode_cases(cells, keys.omitted, "omitted") != 1
    labels = [
        decode_labels(cells, getattr(keys, key), key, shown)
        for key in (*STIMULI, "correct_stimulus")
    ]
    first, second = two_names(cells, labels, "stimuli")
    left, right, chosen, correct = (as_cases(each, first, second) for each in labels)
    cells.fail(
        agree(left, right) == 1, lambda _: "one stimulus is on both sides. Check their codes."
    )
    placed = either(left, agree(right, np.zeros_like(right)))
    if not (keys.left_stimulus or keys.right_stimulus):
        placed = agree(chosen, decode_cases(cells, keys.choice, "choice", shown))
    return Stimuli(np.where(first == "", np.int8(1), placed), chosen, correct, (first, second))


def two_names(cells: Cells, labels: list[Texts], what: str) -> tuple[Texts, Texts]:
    """On each row, the two names that its session uses, in the order first met.

    A session with a third fails. One that names a single alternative gets "other" for the second.
    """
    met = pd.DataFrame(
        {"record": np.tile(cells.record, len(labels)), "name": np.concatenate(labels)}
    )
    met = met[met["name"] != ""].drop_duplicates()
    place = met.groupby("record").cumcount()
    first, second = (_on_rows(met[place == number], cells.record) for number in (0, 1))
    for each in labels:
        cells.fail(
            (each != "") & (each != first) & (each != second),
            lambda row, each=each: (  # type: ignore[misc]
                f"{each[row]!r} is a third beside the {what} {first[row]!r} and {second[row]!r}, "
                "and a session has two. Correct the cell, or give the codes in a protocol."
            ),
        )
    return first, np.where((second == "") & (first != ""), "other", second)


def as_cases(labels: Texts, first: Texts | str, second: Texts | str) -> Cases:
    cases = np.select([labels == "", labels == first, labels == second], [UNKNOWN, 1, 0], UNKNOWN)
    return cases.astype(np.int8)


def _on_rows(names: pd.DataFrame, record: Indices) -> Texts:
    return names.set_index("record")["name"].reindex(record, fill_value="").to_numpy(object)
