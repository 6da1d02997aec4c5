"""The figures of Harhen and Bornstein (2023), drawn from a simulation."""

from collections.abc import Callable, Iterator
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from behaviour.plots.style import COLOURS, GREY, panels, with_legend
from behaviour.tasks.timing.comparisons import resampled_means
from behaviour.tasks.timing.learner import CUE, learn, microstimuli
from behaviour.tasks.timing.simulation import Simulation, draw_upbringing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANEL = (3.3, 2.8)
THIN_LINES = 100
STEP = "Time (steps)"
LABELS = {
    "positive_error": "Prediction error, rewarded",
    "negative_error": "Prediction error, omitted",
    "mean_value": "Mean value",
    "asymmetry": "Asymmetry index",
}


def plot_imprecision(simulation: Simulation) -> "Figure":
    """Positively weighted microstimuli of the cue, and imprecision (the paper's Fig. 3)."""
    settings, basis = simulation.settings, microstimuli(simulation.settings)
    figure, axes = panels(len(settings.groups) + 1, size=PANEL)
    steps = np.arange(settings.cue_step, settings.steps + 1)
    weights = _main(simulation, simulation.weights)
    for axis, (group, rows, colour) in zip(axes, _groups(weights), strict=False):
        each = rows["weight"].to_numpy().reshape(settings.learners, -1, basis.shape[1])[:, CUE]
        axis.plot(steps, basis * np.maximum(each, 0).mean(axis=0), color=colour, linewidth=0.7)
        axis.set(title=group, xlabel=STEP, ylabel="Height × mean positive weight")
        axis.sharey(axes[0])
    axes[0].autoscale()
    unit = "steps" if settings.width == "time" else "height"
    _strips(axes[-1], simulation, "imprecision", f"Imprecision ({unit})")
    return figure


def plot_example_errors(simulation: Simulation) -> "Figure":
    """Prediction errors on single trials, for each group's most typical learner (Fig. 4)."""
    settings = simulation.settings
    figure, axes = panels(3 * len(settings.groups), columns=3, size=(3.3, 2.3))
    steps, remaining = np.arange(1, settings.steps + 1), iter(axes)
    for group, rows, colour in _groups(_main(simulation, simulation.learners)):
        typical = rows["learner"].iloc[
            (rows["timing_sd"] - rows["timing_sd"].median()).abs().argmin()
        ]
        met = draw_upbringing(settings, group, settings.main_richness, int(typical))
        errors = learn(microstimuli(settings), met, settings).errors
        paid, omitted = np.flatnonzero(met.rewarded), np.flatnonzero(~met.rewarded)
        shown = {
            "first reward": paid[:1],
            "last rewards": paid[-5:],
            "last omissions": omitted[-5:],
        }
        for (title, trials), axis in zip(shown.items(), remaining, strict=False):
            axis.plot(steps, errors[trials].T, color=colour, linewidth=0.9)
            axis.set(title=f"{group}: {title}", xlabel=STEP, ylabel="Prediction error")
            axis.sharey(axes[0])
    axes[0].autoscale()
    return figure


def plot_prediction_errors(simulation: Simulation) -> "Figure":
    """Mean prediction errors in the critical period (Fig. 5)."""
    figure, axes = panels(2, size=PANEL)
    for axis, outcome in zip(axes, ("positive_error", "negative_error"), strict=True):
        _strips(axis, simulation, outcome, LABELS[outcome])
    return figure


def plot_value_curves(simulation: Simulation) -> "Figure":
    """Value over the critical period's trials: single learners and group means (Fig. 6).

    Parameters
    ----------
    simulation
        What `simulate` returned.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_value_curves(simulate()).savefig("values.png")  # doctest: +SKIP
    """
    figure, (axis,) = panels(1, size=(5.5, 3.2))
    _traces(axis, simulation, "mean_value", "Value, mean over trials")
    axis.axvline(simulation.settings.mean_reward_step, color=GREY, linestyle=":")
    return with_legend(figure)


def plot_after_critical_period(simulation: Simulation) -> "Figure":
    """Frozen values, and the errors when a late reward comes or is omitted (Fig. 7)."""
    figure, axes = panels(3, size=PANEL)
    columns = {
        "final_value": "Value, until a reward",
        "error_rewarded": LABELS["positive_error"],
        "error_omitted": LABELS["negative_error"],
    }
    for axis, (column, label) in zip(axes, columns.items(), strict=True):
        _traces(axis, simulation, column, label)
        axis.axvline(simulation.settings.test_reward_step, color=GREY, linestyle=":", zorder=0)
    return with_legend(figure)


def plot_reward_size(simulation: Simulation) -> "Figure":
    """The error on a rewarded trial after the critical period, by the reward's size (Fig. 8)."""
    figure, (axis,) = panels(1, size=(4.2, 3.0))
    _means(axis, _main(simulation, simulation.responses), "reward_size", "positive_error")
    axis.set_xlabel("Reward size")
    return with_legend(figure)


def plot_asymmetry(simulation: Simulation) -> "Figure":
    """The asymmetry index after the critical period; below 0 is a negativity bias (Fig. 9)."""
    figure, (axis,) = panels(1, size=PANEL)
    _strips(axis, simulation, "asymmetry", LABELS["asymmetry"])
    axis.axhline(0, color="black", linewidth=0.8)
    return figure


def plot_richness(simulation: Simulation) -> "Figure":
    """Errors, value and asymmetry by the critical period's richness (Fig. 10)."""
    figure, axes = panels(4, columns=2, size=PANEL)
    for axis, outcome in zip(axes, LABELS, strict=True):
        _means(axis, simulation.learners, "richness", outcome)
        axis.set_xlabel("Probability of reward")
    axes[-1].axhline(0, color="black", linewidth=0.8)
    return with_legend(figure)


FIGURES: dict[str, Callable[[Simulation], "Figure"]] = {
    "imprecision": plot_imprecision,
    "example_errors": plot_example_errors,
    "prediction_errors": plot_prediction_errors,
    "value_curves": plot_value_curves,
    "after_critical_period": plot_after_critical_period,
    "reward_size": plot_reward_size,
    "asymmetry": plot_asymmetry,
    "richness": plot_richness,
}


def _main(simulation: Simulation, table: pd.DataFrame) -> pd.DataFrame:
    return table[table["richness"] == simulation.settings.main_richness]


def _groups(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, str]]:
    for (group, rows), colour in zip(table.groupby("group", sort=False), cycle(COLOURS)):
        yield str(group), rows, colour


def _mean_and_interval(values: pd.Series) -> tuple[float, float, float]:
    """With the ends of a 95% bootstrap interval."""
    known = values.dropna().to_numpy()
    if not len(known):
        return np.nan, np.nan, np.nan
    low, high = np.quantile(resampled_means(known, np.random.default_rng(0)), [0.025, 0.975])
    return known.mean(), low, high


def _strips(axis: "Axes", simulation: Simulation, outcome: str, label: str) -> None:
    for x, (_, rows, colour) in enumerate(_groups(_main(simulation, simulation.learners))):
        spread = np.linspace(-0.2, 0.2, len(rows) + 2)[1:-1]
        axis.plot(x + spread, rows[outcome], "o", color=colour, ms=3, alpha=0.5, mew=0)
        mean, low, high = _mean_and_interval(rows[outcome])
        axis.plot([x - 0.25, x + 0.25], [mean, mean], [x, x], [low, high], color="black")
    groups = list(simulation.settings.groups)
    axis.set_xticks(range(len(groups)), groups)
    axis.set(ylabel=label, xlim=(-0.6, len(groups) - 0.4))


def _traces(axis: "Axes", simulation: Simulation, column: str, label: str) -> None:
    steps = np.arange(1, simulation.settings.steps + 1)
    for group, rows, colour in _groups(_main(simulation, simulation.curves)):
        each = rows[column].to_numpy().reshape(-1, len(steps))
        axis.plot(steps, each[:THIN_LINES].T, color=colour, linewidth=0.4, alpha=0.12)
        axis.plot(steps, each.mean(axis=0), color=colour, linewidth=2, label=group, zorder=3)
    axis.set(xlabel=STEP, ylabel=label)


def _means(axis: "Axes", table: pd.DataFrame, x: str, outcome: str) -> None:
    # Lines and markers differ too, since groups can coincide.
    styles = cycle(("o-", "x--", "+:"))
    for (group, rows, colour), style in zip(_groups(table), styles, strict=False):
        found = {at: _mean_and_interval(values) for at, values in rows.groupby(x)[outcome]}
        mean, low, high = np.array(list(found.values())).T
        axis.plot(list(found), mean, style, color=colour, markersize=5, label=group)
        axis.vlines(np.array(list(found)), low, high, color=colour)
    axis.set_ylabel(LABELS[outcome])
