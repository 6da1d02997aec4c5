"""How a measure is declared.

A measure is a function of one scan and the `MeasureOptions`, with a record that says what it
gives. Every study imports the records, so a measure's module imports nothing slower than pandas
at its top.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

# What the function is given:
# - "anatomical": a `RegisteredAnatomical`.
# - "saved_run": a `SavedRun`, which is read from disk, so a new measure preprocesses nothing again.
# - "run": the whole `PreprocessedRun`, while it is in memory, for what is not saved in full.
MeasuredOn = Literal["anatomical", "saved_run", "run"]
SIDE_MEANING = "`left`, `right` or `both`, of the animal."


@dataclass(frozen=True)
class MeasureOptions:
    """What a study tells every measure."""

    seeds: Sequence[str] = ()
    voxel_mm: float = 0.0  # for `Template.map_grid`
    networks: Any = None  # the 4D image of the group's networks, if the study looks for any


@dataclass(frozen=True)
class MeasureColumn:
    """A column of a measure's table. One with a `label` is a quantity that can be analysed."""

    name: str
    type: Literal["string", "integer", "number", "boolean"]
    meaning: str
    label: str = ""
    unit: str = ""


@dataclass(frozen=True)
class TableMeasure:
    """A measure that gives rows. A study adds the scan's keys, and publishes the table `name`."""

    name: str
    meaning: str
    on: MeasuredOn
    compute: Callable[[Any, MeasureOptions], pd.DataFrame]
    columns: tuple[MeasureColumn, ...]
    key: tuple[str, ...] = ()
    """The columns that tell one scan's rows apart."""
    value: str | None = None
    """The column that the default statistics test. With None they leave the table out."""
    outcome_name: Callable[[pd.DataFrame], pd.Series] | None = None
    """Each row's outcome in the statistics. By default it is the first column of the key."""
    variants: tuple[str, ...] = ()
    """Columns of the key that join an outcome's name where they vary, and so are never pooled."""
    usual: Mapping[tuple[str, ...], Mapping[str, str | None]] = field(default_factory=dict)
    """For some columns, the filter that holds unless an analysis names one of them."""
    file: str | None = None
    """The ending of a scan's own copy among the derivatives, if it is to have one."""
    needs_rest: bool = True
    """Whether a run of a task is left out."""

    @property
    def qualifiers(self) -> tuple[str, ...]:
        return self.variants if self.on == "anatomical" else (*self.variants, "task")

    @property
    def units(self) -> dict[str, tuple[str, str]]:
        """The label and unit of each quantity."""
        return {column.name: (column.label, column.unit) for column in self.columns if column.label}

    def outcome(self, rows: pd.DataFrame) -> pd.Series:
        if self.outcome_name:
            return self.outcome_name(rows)
        return rows[self.key[0]].astype(str) if self.key else pd.Series(self.name, rows.index)


@dataclass(frozen=True)
class MapMeasure:
    """A measure that gives images in template space, which voxel-wise tests can take.

    `compute` returns nibabel images by what each is `of`, such as a seed, or one image under None.
    A voxel of 0 has no value.
    """

    name: str
    meaning: str
    on: MeasuredOn
    compute: Callable[[Any, MeasureOptions], Mapping[Any, Any]]
    label: str
    unit: str
    file: str
    """The ending of its files among the derivatives. It holds `{of}` if there can be several."""
    needs_rest: bool = True
    """Whether a run of a task is left out."""

    @property
    def has_several(self) -> bool:
        return "{of}" in self.file
