"""The figures of the value tasks. Animals are averaged first, so that each counts once."""

from collections.abc import Iterator
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from behaviour.plots.style import COLOURS, GREY, as_label, panels, with_legend
from behaviour.tasks.value.psychometric import sigmoid

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANEL = (4.0, 3.2)


def plot_psychometric(decisions: pd.DataFrame, sigmoids: pd.DataFrame) -> "Figure":
    """The curve of each group, with its mean sigmoid (Rupprechter 2020, Figure 3.2).

    Both tables have `timepoint, group, animal`. `decisions` adds `advantage`, `chose` and
    optionally the model's `probability`; `sigmoids` adds `offset` and `slope`.
    """
    figure, axes = _panels(decisions, "Stimulus's share of rewards − offer", "Stimulus chosen")
    x = np.linspace(decisions["advantage"].min(), decisions["advantage"].max(), 101)
    binned = decisions.assign(advantage=decisions["advantage"].round(1))
    for axis, (timepoint, group), rows, colour in _groups(binned, axes):
        _points(axis, rows, "advantage", group, colour)
        own = sigmoids[(sigmoids["timepoint"] == timepoint) & (sigmoids["group"] == group)]
        offset, slope = own.groupby("animal")[["offset", "slope"]].mean().mean()
        axis.plot(x, sigmoid(x, offset, slope), color=colour)
    return with_legend(figure)


def plot_learning_curve(choices: pd.DataFrame) -> "Figure":
    """Choices of the rich option through a session.

    `choices` has `timepoint, group, animal, position, chose`, and optionally `probability`.
    """
    figure, axes = _panels(choices, "Free choice of the session", "Rich option chosen")
    width = max(1, round(choices["position"].max() / 11))
    middle = (choices["position"] - 1) // width * width + (width + 1) / 2
    for axis, (_, group), rows, colour in _groups(choices.assign(position=middle), axes):
        _points(axis, rows, "position", group, colour)
    return with_legend(figure)


def _panels(table: pd.DataFrame, x: str, y: str) -> tuple["Figure", dict[str, "Axes"]]:
    timepoints = table["timepoint"].unique()
    figure, axes = panels(len(timepoints), columns=3, size=PANEL)
    for axis, timepoint in zip(axes, timepoints, strict=True):
        axis.axhline(0.5, color=GREY, linewidth=0.8, linestyle=":")
        axis.set(xlabel=x, ylabel=f"{y} (proportion)", ylim=(-0.02, 1.02))
        axis.set_title(as_label(timepoint) if len(axes) > 1 else "")
    return figure, dict(zip(timepoints, axes, strict=True))


def _groups(
    table: pd.DataFrame, axes: dict[str, "Axes"]
) -> Iterator[tuple["Axes", tuple[str, str], pd.DataFrame, str]]:
    colours = dict(zip(sorted(table["group"].unique(), key=str.casefold), cycle(COLOURS)))
    for (timepoint, group), rows in table.groupby(["timepoint", "group"]):
        yield axes[timepoint], (timepoint, group), rows, colours[group]


def _points(axis: "Axes", rows: pd.DataFrame, x: str, group: str, colour: str) -> None:
    """Means ± one standard error between animals, and the model's as a dashed line."""
    shown = rows.reindex(columns=[x, "animal", "chose", "probability"])
    animals = shown.groupby([x, "animal"]).mean().groupby(x)
    mean, error = animals.mean(), animals["chose"].sem()
    label = as_label(group)
    axis.errorbar(mean.index, mean["chose"], error, fmt="o", color=colour, ms=4, label=label)
    axis.plot(mean.index, mean["probability"], "--", color=colour, linewidth=1)
