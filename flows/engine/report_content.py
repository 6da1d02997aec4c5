"""What a stage has to say in the report, as plain data. All text is shown as text."""

from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import BaseModel, Field

MAX_TABLE_ROWS = 200
SIGNIFICANT_DIGITS = 3


class Text(BaseModel):
    kind: Literal["text"] = "text"
    text: str
    warning: bool = False


class Figure(BaseModel):
    kind: Literal["figure"] = "figure"
    file: str
    """Its path in results/, such as `figures/kappa.png`: a key of `StageResult.files`."""
    caption: str
    folded: bool = False


class Listing(BaseModel):
    """A table, ready to be read. Make one with `listing`."""

    kind: Literal["listing"] = "listing"
    caption: str
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    rows_left_out: int
    folded: bool


Block = Annotated[Text | Figure | Listing, Field(discriminator="kind")]


class ReportSection(BaseModel):
    title: str
    blocks: list[Block]
    leading: bool = False
    """A leading section holds findings, and comes before those that describe the data."""


def listing(frame: pd.DataFrame, caption: str, *, folded: bool = False) -> Listing:
    """The first rows of `frame`, rounded for reading. A folded one opens on a click."""
    shown = frame.head(MAX_TABLE_ROWS)
    return Listing(
        caption=caption,
        header=[str(name) for name in frame.columns],
        rows=[[_cell(value) for value in row] for row in shown.itertuples(index=False)],
        numeric=[kind.kind in "iuf" for kind in frame.dtypes],
        rows_left_out=len(frame) - len(shown),
        folded=folded,
    )


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.api.types.is_float(value):
        is_large = 10**SIGNIFICANT_DIGITS - 1 <= abs(value) < 1e9
        return f"{value:,.0f}" if is_large else f"{value:.{SIGNIFICANT_DIGITS}g}"
    return str(value)
