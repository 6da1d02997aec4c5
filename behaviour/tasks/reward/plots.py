"""Figures of the reward task. Tables have `animal` and `group`; an animal counts once."""

from collections.abc import Iterator
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from behaviour.models.reward import LABELS
from behaviour.plots.style import COLOURS, GREY, panels
from behaviour.tasks.reward.information import frontier_reward
from behaviour.tasks.reward.preceding import OUTCOMES
from behaviour.tasks.reward.settings import LEAN_PAYS, RICH_PAYS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COURSE_MEASURES = {
    "log_b": "Response bias (log b)",
    "log_d": "Discriminability (log d)",
    "proportion_correct": "Proportion correct",
    "response_time": "Median response time (s)",
}
_COMPLEXITY = "Policy complexity (bits)"


def plot_course(measures: pd.DataFrame) -> "Figure":
    """Each group's mean ± standard error, block by block through the sessions."""
    blocks = _with_positions(measures[measures["block"].notna()])
    shown = [name for name in COURSE_MEASURES if (blocks["measure"] == name).any()]
    figure, axes = panels(len(shown), columns=2, size=(3.8, 2.6))
    for axis, name in zip(axes, shown, strict=True):
        for label, rows, colour, offset in _groups(blocks):
            _means(axis, rows[rows["measure"] == name], "value", offset, color=colour, label=label)
        axis.set(xlabel="Block, counted through the sessions", ylabel=COURSE_MEASURES[name])
        axis.locator_params(axis="x", integer=True)
    axes[0].axhline(0, color=GREY, linewidth=0.8)
    return _with_legend(figure, axes[0])


def plot_preceding(table: pd.DataFrame) -> "Figure":
    """The share of rich responses by the preceding trial, for each stimulus shown."""
    after = table["preceding_outcome"].map(OUTCOMES.index) * 2
    table = table.assign(position=after + table["preceding_stimulus"].map(LABELS.index))
    ticks = [f"{stimulus},\n{outcome}" for outcome in OUTCOMES for stimulus in LABELS]
    figure, axes = panels(2, size=(4.2, 3.0))
    for axis, stimulus in zip(axes, LABELS, strict=True):
        for label, rows, colour, offset in _groups(table):
            shown = rows[rows["stimulus"] == stimulus]
            _means(axis, shown, "proportion_rich", offset, color=colour, label=label, ls="")
        axis.set_xticks(range(4), ticks)
        axis.set_title(f"The {stimulus} stimulus is shown", fontsize=10)
        axis.set(xlabel="Preceding correct trial", ylabel="P(rich response)", xlim=(-0.5, 3.5))
    return _with_legend(figure, axes[0])


def plot_surrogates(table: pd.DataFrame) -> "Figure":
    """Real against surrogate response bias: for each fit, and through the blocks."""
    figure, (each, course) = panels(2, size=(3.9, 3.2))
    whole = table[table["position"].isna()]
    for label, rows, colour, _ in _groups(whole):
        each.vlines(rows["log_b"], rows["surrogate_low"], rows["surrogate_high"], colour, alpha=0.3)
        each.plot(rows["log_b"], rows["surrogate_log_b"], "o", color=colour, ms=4, label=label)
    each.axline((whole["log_b"].mean(),) * 2, slope=1, color="black", linewidth=0.8)
    each.set(xlabel="Real log b", ylabel="Surrogate log b (mean, 95% range)")
    for _, rows, colour, offset in _groups(table[table["position"].notna()]):
        _means(course, rows, "log_b", offset, color=colour)
        _means(course, rows, "surrogate_log_b", offset, color=colour, ls="--", mfc="white")
    course.set(xlabel="Block, counted through the sessions", ylabel="Response bias (log b)")
    course.set_title("Solid: real. Dashed: surrogate", fontsize=10)
    course.locator_params(axis="x", integer=True)
    return _with_legend(figure, each)


def plot_frontier(
    table: pd.DataFrame, pays: tuple[float, float] = (RICH_PAYS, LEAN_PAYS)
) -> "Figure":
    """Sessions against the frontier for equally frequent stimuli, and their inefficiency."""
    table = table.dropna(subset=["policy_complexity", "inefficiency"])
    figure, (reward, gap) = panels(2, size=(3.9, 3.2))
    bits = np.linspace(0, 1, 201)
    reward.plot(bits, frontier_reward(bits, pays), color="black", zorder=3, label="Frontier")
    for label, rows, colour, _ in _groups(table):
        x = rows["policy_complexity"]
        dots = {"color": colour, "markersize": 4, "alpha": 0.6, "markeredgewidth": 0}
        reward.plot(x, rows["reward_rate"], "o", label=label, **dots)
        gap.plot(x, rows["inefficiency"], "o", **dots)
        if x.nunique() > 2:
            line = np.polynomial.Polynomial.fit(x, rows["inefficiency"], 1)
            gap.plot(*line.linspace(2), color=colour)
    gap.axhline(0, color=GREY, linewidth=0.8)
    reward.set(xlabel=_COMPLEXITY, ylabel="Rewards per response")
    gap.set(xlabel=_COMPLEXITY, ylabel="Inefficiency (rewards per response)")
    return _with_legend(figure, reward)


def _with_positions(blocks: pd.DataFrame) -> pd.DataFrame:
    """Block 2 of session 3 has one position in every animal, even in one that stopped early."""
    steps = blocks.groupby(["session", "block"]).ngroup()
    return blocks.assign(position=steps + 1)


def _groups(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, str, float]]:
    """Each group at each time point: its label, rows, colour and a shift that keeps bars apart."""
    keys = ["group"]
    if "timepoint" in table and table["timepoint"].nunique() > 1:
        keys.append("timepoint")
    groups = sorted(table.groupby(keys), key=lambda group: str(group[0]).casefold())
    offsets = (np.arange(len(groups)) - (len(groups) - 1) / 2) * 0.3 / len(groups)
    for (key, rows), colour, offset in zip(groups, cycle(COLOURS), offsets, strict=False):
        # A label is the user's text: no mathematics, and no leading underscore, which hides it.
        yield " " + ", ".join(map(str, key)).replace("$", r"\$"), rows, colour, offset


def _means(axis: "Axes", rows: pd.DataFrame, column: str, offset: float, **style: object) -> None:
    of_animal = rows.groupby(["position", "animal"])[column].mean()
    summary = of_animal.groupby("position").agg(["mean", "sem"])
    x = summary.index.to_numpy(dtype=float) + offset
    axis.errorbar(x, summary["mean"], summary["sem"].fillna(0), marker="o", ms=4, **style)


def _with_legend(figure: "Figure", axis: "Axes") -> "Figure":
    entries = axis.get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=4, frameon=False)
    return figure
