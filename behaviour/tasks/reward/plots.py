"""Figures of the reward task, from tables that have `animal`, `group` and `timepoint`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from behaviour.models.reward import LABELS
from behaviour.plots.style import COLOURS, GREY, as_label, panels, with_legend
from behaviour.tasks.reward.information import frontier_reward
from behaviour.tasks.reward.measures import MEASURES
from behaviour.tasks.reward.preceding import OUTCOMES
from behaviour.tasks.reward.settings import LEAN_PAYS, RICH_PAYS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LABELS = {each.name: each.axis_label for each in MEASURES}
COURSE_MEASURES = ("log_b", "log_d", "proportion_correct", "response_time")
_COMPLEXITY = _LABELS["policy_complexity"]
_MARKERS = "os^Dv"


class _Part(NamedTuple):
    """A group at a time point. `offset` keeps its error bars apart from the others'."""

    label: str
    rows: pd.DataFrame
    style: dict[str, Any]
    offset: float


def plot_course(measures: pd.DataFrame) -> "Figure":
    """Each group's mean ± standard error, block by block through the sessions."""
    blocks = _with_positions(measures[measures["block"].notna()])
    shown = [name for name in COURSE_MEASURES if (blocks["measure"] == name).any()]
    figure, axes = panels(len(shown), columns=2, size=(3.8, 2.6))
    for axis, name in zip(axes, shown, strict=True):
        for part in _parts(blocks):
            _means(axis, part, part.rows[part.rows["measure"] == name], "value", label=part.label)
        axis.set(xlabel="Block, counted through the sessions", ylabel=_LABELS[name])
        axis.locator_params(axis="x", integer=True)
    axes[0].axhline(0, color=GREY, linewidth=0.8)
    return with_legend(figure)


def plot_preceding(table: pd.DataFrame) -> "Figure":
    """The share of rich responses by the preceding trial, for each stimulus shown."""
    after = table["preceding_outcome"].map(OUTCOMES.index) * 2
    table = table.assign(position=after + table["preceding_stimulus"].map(LABELS.index))
    ticks = [f"{stimulus},\n{outcome}" for outcome in OUTCOMES for stimulus in LABELS]
    figure, axes = panels(2, size=(4.2, 3.0))
    for axis, stimulus in zip(axes, LABELS, strict=True):
        for part in _parts(table):
            shown = part.rows[part.rows["stimulus"] == stimulus]
            _means(axis, part, shown, "proportion_rich", label=part.label, ls="")
        axis.set_xticks(range(4), ticks)
        axis.set_title(f"The {stimulus} stimulus is shown", fontsize=10)
        axis.set(xlabel="Preceding correct trial", ylabel="P(rich response)", xlim=(-0.5, 3.5))
    return with_legend(figure)


def plot_surrogates(table: pd.DataFrame) -> "Figure":
    """Real against surrogate response bias: for each fit, and through the blocks."""
    figure, (each, course) = panels(2, size=(3.9, 3.2))
    whole = table[table["position"].isna()]
    for label, rows, style, _ in _parts(whole):
        ends = rows["surrogate_low"], rows["surrogate_high"]
        each.vlines(rows["log_b"], *ends, style["color"], alpha=0.3)
        each.plot(rows["log_b"], rows["surrogate_log_b"], ls="", label=label, **style)
    each.axline((whole["log_b"].mean(),) * 2, slope=1, color="black", linewidth=0.8)
    each.set(xlabel="Real log b", ylabel="Surrogate log b (mean, 95% range)")
    for part in _parts(table[table["position"].notna()]):
        _means(course, part, part.rows, "log_b")
        _means(course, part, part.rows, "surrogate_log_b", ls="--", mfc="white")
    course.set(xlabel="Block, counted through the sessions", ylabel="Response bias (log b)")
    course.set_title("Solid: real. Dashed: surrogate", fontsize=10)
    course.locator_params(axis="x", integer=True)
    return with_legend(figure)


def plot_frontier(
    table: pd.DataFrame, pays: tuple[float, float] = (RICH_PAYS, LEAN_PAYS)
) -> "Figure":
    """Sessions against the frontier for equally frequent stimuli, and their inefficiency."""
    table = table.dropna(subset=["policy_complexity", "inefficiency"])
    figure, (reward, gap) = panels(2, size=(3.9, 3.2))
    bits = np.linspace(0, 1, 201)
    reward.plot(bits, frontier_reward(bits, pays), color="black", zorder=3, label="Frontier")
    for label, rows, style, _ in _parts(table):
        x = rows["policy_complexity"]
        dots: dict[str, Any] = style | {"ls": "", "alpha": 0.6, "markeredgewidth": 0}
        reward.plot(x, rows["reward_rate"], label=label, **dots)
        gap.plot(x, rows["inefficiency"], **dots)
        if x.nunique() > 2:
            line = np.polynomial.Polynomial.fit(x, rows["inefficiency"], 1)
            gap.plot(*line.linspace(2), markeredgecolor="black", **style)
    gap.axhline(0, color=GREY, linewidth=0.8)
    reward.set(xlabel=_COMPLEXITY, ylabel="Rewards per response")
    gap.set(xlabel=_COMPLEXITY, ylabel="Inefficiency (rewards per response)")
    return with_legend(figure)


def _with_positions(blocks: pd.DataFrame) -> pd.DataFrame:
    """Block 2 of session 3 has one position in every animal, even in one that stopped early."""
    steps = blocks.groupby(["session", "block"]).ngroup()
    return blocks.assign(position=steps + 1)


def _parts(table: pd.DataFrame) -> Iterator[_Part]:
    """Colour tells the groups apart, and the marker the time points."""
    groups = sorted(table["group"].unique(), key=str.casefold)
    timepoint = table["timepoint"].fillna("all")  # missing in a fit that pools time points
    times = sorted(timepoint.unique())
    cells = [(group, time) for group in groups for time in times]
    for place, (group, time) in enumerate(cells):
        rows = table[(table["group"] == group) & (timepoint == time)]
        rounds, colour = divmod(groups.index(group), len(COLOURS))
        marker = _MARKERS[(times.index(time) + rounds * len(times)) % len(_MARKERS)]
        label = as_label(f"{group}, {time}" if len(times) > 1 else group)
        offset = (place - (len(cells) - 1) / 2) * min(0.12, 0.6 / len(cells))
        if len(rows):
            yield _Part(label, rows, {"color": COLOURS[colour], "marker": marker, "ms": 4}, offset)


def _means(axis: "Axes", part: _Part, rows: pd.DataFrame, column: str, **style: Any) -> None:
    of_animal = rows.groupby(["position", "animal"])[column].mean()
    summary = of_animal.groupby("position").agg(["mean", "sem"])
    x = summary.index.to_numpy(dtype=float) + part.offset
    axis.errorbar(x, summary["mean"], summary["sem"].fillna(0), lw=1, **part.style, **style)
