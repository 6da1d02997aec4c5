"""How a name that appears in a table is defined: once, beside the code that computes it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Definition:
    """A measure, a quality flag or a column.

    `label` is for a figure's axis, and `meaning` is a sentence for the data dictionary. `unit` is
    empty for a count, a proportion or a label.
    """

    name: str
    label: str
    meaning: str
    unit: str = ""
    type: Literal["string", "integer", "number", "boolean"] = "number"

    @property
    def axis_label(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label
