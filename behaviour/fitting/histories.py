"""An animal's trials in their true order, where conditions such as doses take turns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from behaviour.fitting.choices import Choices


@dataclass(frozen=True, eq=False)
class History:
    """`condition` numbers each trial's condition from 0, in the order in which they first come."""

    choices: Choices
    condition: NDArray[np.int64]

    @classmethod
    def of_one_condition(cls, choices: Choices) -> "History":
        return cls(choices, np.zeros(len(choices), dtype=np.int64))

    @property
    def n_conditions(self) -> int:
        return int(self.condition.max()) + 1

    @property
    def switches_within_sessions(self) -> bool:
        return bool(np.diff(self.condition)[self.choices["starts_session"][1:] == 0].any())

    def scoring(self, condition: int) -> Choices:
        """All the trials, of which the other conditions' are learned from but not scored."""
        choices = self.choices.copy()
        choices["sign"][self.condition != condition] = 0
        return choices
