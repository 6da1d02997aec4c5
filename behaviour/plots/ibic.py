"""Models fitted by empirical Bayes, set against each other."""

from typing import TYPE_CHECKING

import pandas as pd

from behaviour.plots.style import BLUE, RED, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
