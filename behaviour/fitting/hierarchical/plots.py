"""Figures of hierarchical fits, from their tables. One that failed its checks says so on top."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from behaviour.models.parameters import on_scale
from behaviour.plots.style import BLUE, COLOURS, GREY, RED, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ROW_INCHES = 0.22
_LETTER_INCHES = 0.075


def plot_means(means: pd.DataFrame) -> "Figure":
    """Each parameter's mean in the cells of the formula's highest term."""
    last_term = means.groupby("parameter")["term"].transform("last")
    shown = means[means["term"] == last_term].dropna(subset="estimate")
    figure, axes = _forests(shown, "parameter", shown["level"])
    for axis, (name, rows) in zip(axes, shown.groupby("parameter", sort=False), strict=True):
        _intervals(axis, rows)
        axis.set_xlabel(str(name))
    return _marked(figure, means)


def plot_differences(contrasts: pd.DataFrame) -> "Figure":
    """Intervals that leave out 0 are red."""
    shown = contrasts.dropna(subset="estimate")
    labels = shown["contrast"] + (" | " + shown["by.level"]).fillna("")
    figure, axes = _forests(shown, "parameter", labels)
    for axis, (name, rows) in zip(axes, shown.groupby("parameter", sort=False), strict=True):
        axis.axvline(0, color=GREY, linewidth=0.8)
        _intervals(axis, rows, (rows["conf.low"] > 0) | (rows["conf.high"] < 0))
        axis.set_xlabel(f"Difference in\n{on_scale(str(name), rows['scale'].iloc[0])}")
    return _marked(figure, contrasts)


def plot_checks(checks: pd.DataFrame, labels: Mapping[str, str]) -> "Figure":
    """What the posterior predicts of each measure, and a cross for what the animals did."""
    figure, axes = _forests(checks, "measure", checks["level"])
    for axis, (name, rows) in zip(axes, checks.groupby("measure", sort=False), strict=True):
        _intervals(axis, rows.rename(columns={"predicted": "estimate"}))
        axis.plot(rows["observed"], np.arange(len(rows)), "x", color="black", zorder=3)
        axis.set_xlabel(labels.get(str(name), str(name)))
    return _marked(figure, checks)


def plot_traces(traces: pd.DataFrame) -> "Figure":
    """A row for each parameter. Chains that have converged lie on top of each other."""
    parameters = traces.groupby("parameter", sort=False)
    figure, axes = panels(2 * len(parameters), columns=2, size=(4.2, 1.5))
    for row, (name, draws) in enumerate(parameters):
        for axis, quantity in zip(axes[2 * row :], ("mean", "spread"), strict=False):
            for index, (_, chain) in enumerate(draws.groupby("chain")):
                colour = COLOURS[index % len(COLOURS)]
                axis.plot(chain["draw"], chain[quantity], color=colour, linewidth=0.4, alpha=0.7)
            label = on_scale(str(name), draws["scale"].iloc[0])
            axis.set_title(f"{quantity.capitalize()} of {label}", fontsize=9, loc="left")
    for axis in axes[-2:]:
        axis.set_xlabel("Draw")
    return _marked(figure, traces)


def plot_comparison(comparison: pd.DataFrame) -> "Figure":
    """Each model against the best of its kind, with two standard errors. Red is unreliable."""
    sides = (
        ("log_bayes_factor", "log_bayes_factor_error", "bridge_reliable", "Log Bayes factor"),
        ("elpd_diff", "elpd_diff_se", "loo_reliable", "Left-out log density"),
    )
    figure, axes = panels(2, size=(3.8, 1 + 0.3 * len(comparison)))
    labels = comparison["model"]
    if comparison["explains"].nunique() > 1:
        labels = labels + " (" + comparison["explains"] + ")"
    for axis, (value, error, reliable, title) in zip(axes, sides, strict=True):
        centre, margin = comparison[value], 2 * comparison[error]
        rows = {"estimate": centre, "conf.low": centre - margin, "conf.high": centre + margin}
        axis.axvline(0, color=GREY, linewidth=0.8)
        _intervals(axis, pd.DataFrame(rows), ~comparison[reliable].astype(bool))
        _label_rows(axis, list(labels), shown=axis is axes[0])
        axis.set_xlabel(f"{title},\nagainst the best")
    return _marked(figure, comparison)


def _forests(table: pd.DataFrame, by: str, labels: pd.Series) -> tuple["Figure", list["Axes"]]:
    """A panel for each value of `by`. Its rows are labelled unless its left neighbour's serve."""
    groups = [list(each) for _, each in labels.groupby(table[by], sort=False)]
    height = 1.0 + _ROW_INCHES * max(map(len, groups))
    figure, axes = panels(len(groups), size=(2.0, height))
    figure.set_figwidth(figure.get_figwidth() + _LETTER_INCHES * min(labels.str.len().max(), 80))
    for index, (axis, names) in enumerate(zip(axes, groups, strict=True)):
        is_first = axis.get_subplotspec().is_first_col()  # type: ignore[union-attr]
        _label_rows(axis, names, shown=is_first or names != groups[index - 1])
        axis.locator_params(axis="x", nbins=3)
    return figure, axes


def _label_rows(axis: "Axes", names: list[str], shown: bool) -> None:
    axis.set_yticks(range(len(names)), names if shown else [""] * len(names))
    axis.set_ylim(len(names) - 0.5, -0.5)


def _intervals(axis: "Axes", rows: pd.DataFrame, red: pd.Series | None = None) -> None:
    places = np.arange(len(rows))
    colours = BLUE if red is None else np.where(red, RED, BLUE).tolist()
    axis.hlines(places, rows["conf.low"], rows["conf.high"], colors=colours, linewidth=1.5)
    axis.scatter(rows["estimate"], places, s=18, c=colours, zorder=2)


def _marked(figure: "Figure", table: pd.DataFrame) -> "Figure":
    if len(failed := table.loc[~table["converged"].astype(bool), "model"].unique()):
        figure.suptitle(f"Not converged: {', '.join(failed)}", color=RED, fontweight="bold")
    return figure
