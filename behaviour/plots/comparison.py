"""Models against each other."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from behaviour.plots.style import BLUE, GREY, RED, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Differences in BIC that count as positive and as strong evidence (Kass and Raftery 1995).
POSITIVE, STRONG = 2, 6


def plot_comparison(comparison: pd.DataFrame, chosen: str) -> "Figure":
    """One set of `compare_models`, with the `chosen` model picked out."""
    measures = {
        "delta_bic": "Summed BIC above the lowest",
        "share_best": "Share of fits with lowest BIC",
        "protected_exceedance": "Protected exceedance",
    }
    figure, axes = panels(len(measures), size=(3.3, 0.7 + 0.26 * len(comparison)))
    places = np.arange(len(comparison))[::-1]
    colours = [RED if model == chosen else BLUE for model in comparison["model"]]
    for axis, (column, label) in zip(axes, measures.items(), strict=True):
        axis.barh(places, comparison[column], color=colours)
        axis.set(xlabel=label, xlim=(0, None if column == "delta_bic" else 1))
        axis.set_yticks(places, comparison["model"] if axis is axes[0] else [""] * len(places))
        for label_text, colour in zip(axis.get_yticklabels(), colours, strict=True):
            label_text.set_color(RED if colour == RED else "black")
    return figure


def plot_bic_pairs(bic: pd.DataFrame, reference: str) -> "Figure":
    """Each model's BIC against that of `reference`. `bic` is (fits, models).

    The difference is drawn, since BICs of long and short sessions would hide it.
    """
    others = bic.columns.drop(reference)
    figure, axes = panels(len(others), size=(2.5, 2.3) if len(others) > 4 else (3, 3.4))
    for axis, other in zip(axes, others, strict=True):
        excess = bic[other] - bic[reference]
        axis.plot(bic[reference], excess, "o", color=BLUE, markersize=3, alpha=0.5, mew=0)
        axis.axhline(0, color="black", linewidth=0.8)
        for level in (-STRONG, -POSITIVE, POSITIVE, STRONG):
            style = "-" if abs(level) == STRONG else ":"
            axis.axhline(level, color=GREY, linewidth=0.7, linestyle=style)
        axis.set_title(f"{other}\nbetter in {(excess < 0).mean():.0%}", fontsize=9)
    figure.supxlabel(f"BIC of {reference}", fontsize=10)
    figure.supylabel(f"BIC minus that of {reference}", fontsize=10)
    return figure


def plot_confusion(confusion: pd.DataFrame) -> "Figure":
    """`confusion` has `simulated`, `fitted` and `share`."""
    shares = confusion.pivot(index="simulated", columns="fitted", values="share")
    shares = shares.loc[confusion["simulated"].unique(), confusion["fitted"].unique()]
    figure, (axis,) = panels(1, size=(2.6 + 0.45 * shares.shape[1], 1.9 + 0.4 * len(shares)))
    axis.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares.to_numpy()):
        colour = "white" if share > 0.55 else "black"
        axis.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour, size=8)
    axis.set_xticks(range(shares.shape[1]), shares.columns, rotation=40, ha="right")
    axis.set_yticks(range(len(shares)), shares.index)
    axis.set(xlabel="Model with the lowest BIC", ylabel="Model simulated")
    return figure


def plot_ibic(comparison: pd.DataFrame, chosen: str) -> "Figure":
    """Each `model`'s `ibic` above the lowest, with the `chosen` one picked out."""
    excess = comparison.set_index("model")["ibic"].sort_values(ascending=False)
    excess -= excess.min()
    figure, (axis,) = panels(1, size=(6.0, 0.7 + 0.28 * len(excess)))
    colours = [RED if model == chosen else BLUE for model in excess.index]
    bars = axis.barh(range(len(excess)), excess, color=colours)
    axis.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=9)
    axis.set_yticks(range(len(excess)), excess.index)
    axis.get_yticklabels()[excess.index.get_loc(chosen)].set_color(RED)
    # One hopeless model would otherwise flatten the differences between the rest.
    axis.set_xscale("symlog", linthresh=10)
    axis.xaxis.set_major_formatter("{x:,.0f}")
    axis.set(xlabel="iBIC above the lowest", xlim=(0, max(3 * excess.max(), 10)))
    return figure
