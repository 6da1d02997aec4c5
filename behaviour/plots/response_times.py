"""A diffusion model's response times against the animals'."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from behaviour.plots.style import BLUE, COLOURS, RED, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_QUANTILES = (0.1, 0.5, 0.9)
_SHOWN = (0.001, 0.998)  # the range of the histogram, as quantiles


def plot_response_times(histograms: pd.DataFrame) -> "Figure":
    """All times together, and each fit's quantiles, from `time_histogram` rows with a `fit_id`."""
    figure, (pooled, each) = panels(2, size=(4.2, 3.3))
    _pooled(pooled, histograms)
    quantiles = {
        source: np.array([_quantiles(rows, source) for _, rows in histograms.groupby("fit_id")])
        for source in ("observed", "fitted")
    }
    marks = zip(_QUANTILES, COLOURS[2:], "vo^", strict=False)
    for index, (share, colour, marker) in enumerate(marks):
        points = [values[:, index] for values in quantiles.values()]
        each.plot(*points, marker, color=colour, ms=4, alpha=0.7, mew=0, label=f"{share:.0%}")
    ends = np.min([*quantiles.values()]) / 1.3, np.max([*quantiles.values()]) * 1.3
    each.plot(ends, ends, color="black", linewidth=0.8)
    each.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    each.set(xlabel="Observed (s)", ylabel="Fitted (s)")
    each.legend(title="Quantile of a fit", frameon=False, fontsize=9, loc="upper left")
    _plain_ticks(pooled, each)
    return figure


def _pooled(axis: "Axes", histograms: pd.DataFrame) -> None:
    total = histograms["observed"].sum()
    responses = histograms.groupby("response", sort=False)
    for (response, rows), colour in zip(responses, (BLUE, RED, *COLOURS[2:]), strict=False):
        bins = 100 * rows.groupby(["from_s", "to_s"])[["observed", "fitted"]].sum() / total
        starts, stops = (bins.index.get_level_values(level).to_numpy() for level in range(2))
        label = str(response).capitalize()
        edges = [*starts, stops[-1]]
        axis.stairs(bins["observed"], edges, fill=True, color=colour, alpha=0.35, label=label)
        axis.plot(np.sqrt(starts * stops), bins["fitted"], color=colour, label=f"{label}, fitted")
    axis.set(xscale="log", xlim=tuple(_quantiles(histograms, "observed", _SHOWN)))
    axis.set(xlabel="Response time (s)", ylabel="Responses (%)")
    axis.legend(frameon=False, fontsize=9, loc="upper right")


def _quantiles(
    rows: pd.DataFrame, source: str, shares: tuple[float, ...] = _QUANTILES
) -> np.ndarray:
    counts = rows.groupby("to_s")[source].sum()
    below = np.concatenate([[0], counts.cumsum() / counts.sum()])
    return np.exp(np.interp(shares, below, np.log([rows["from_s"].min(), *counts.index])))


def _plain_ticks(pooled: "Axes", each: "Axes") -> None:
    from matplotlib.ticker import LogLocator, NullLocator

    for axis in (pooled.xaxis, each.xaxis, each.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())
