"""How a long table, with a row for each measured value, names its outcomes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# Joins the two regions in the name of a connection, which can be asked for in either order.
LINK = " - "


@dataclass(frozen=True)
class LongTable:
    """All that the statistics need to know to test a long table.

    Attributes
    ----------
    outcome
        The column that names what each row measures, or a function from the rows to those names.
    value
        The column that is tested unless another is asked for.
    qualifiers
        Columns that tell unlike values apart. Any that varies in the chosen rows joins the
        outcome's name, so that unlike values are never pooled.
    usual
        For each set of columns, the rows that are tested unless `where` names one of those columns.
        None stands for a missing value.
    units
        For each column of values, its quantity and unit, such as ("Volume", "mm³").
    """

    outcome: "str | Callable[[pd.DataFrame], pd.Series]"
    value: str
    qualifiers: tuple[str, ...] = ()
    usual: Mapping[tuple[str, ...], Mapping[str, str | None]] = field(default_factory=dict)
    units: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    def names(self, rows: "pd.DataFrame") -> "pd.Series":
        """The outcome of each row."""
        return rows[self.outcome] if isinstance(self.outcome, str) else self.outcome(rows)


PARAMETERS = LongTable(
    "parameter",
    "estimate",
    qualifiers=("model", "method", "unit"),
    usual={("role", "model", "method", "unit"): {"role": "main"}},
)
MEASURES = LongTable("measure", "value", qualifiers=("block",), usual={("block",): {"block": None}})
