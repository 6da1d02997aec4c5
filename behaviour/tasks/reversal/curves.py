"""Choices around reversals."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from behaviour.plots.style import BLUE, GREY, RED, panels
from behaviour.tasks.reversal.options import option_at

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OFFSETS = np.arange(-5, 25)


def reversal_curve(trials: pd.DataFrame, runs: ArrayLike) -> pd.DataFrame:
    """The share (`value`) of `n` choices that go to the newly better option, by `offset`.

    Offset 0 is the first choice after the swap, and only the two blocks around it count. `runs`
    labels the stretches of trials that are one history. If any of their sessions holds a reversal,
    sessions are taken one by one; otherwise the reversals are those between days.
    """
    known = (trials["choice"].notna() & trials["correct_side"].notna()).to_numpy()
    chosen, better = (option_at(trials, column)[known] for column in ("choice", "correct_side"))
    new_session = np.diff(pd.factorize(trials["session_id"])[0][known], prepend=-1) != 0
    swaps = np.diff(better, prepend=better[:1]) != 0
    new_run = np.diff(pd.factorize(np.asarray(runs))[0][known], prepend=-1) != 0
    breaks = new_session if (swaps & ~new_session).any() else new_run
    block = np.cumsum(swaps | breaks)
    reversals = np.flatnonzero(swaps & ~breaks)[:, None]
    places = np.clip(reversals + OFFSETS, 0, max(len(chosen) - 1, 0))
    counted = (places == reversals + OFFSETS) & (block[places] == block[reversals] - (OFFSETS < 0))
    n, hits = counted.sum(axis=0), (counted & (chosen[places] == better[reversals])).sum(axis=0)
    return pd.DataFrame({"offset": OFFSETS[n > 0], "n": n[n > 0], "value": hits[n > 0] / n[n > 0]})


def plot_curves(curves: pd.DataFrame) -> "Figure":
    """The mean of the animals' curves ± one standard error, by `source`."""
    figure, (axis,) = panels(1, size=(6.5, 3.0))
    of_animal = curves.groupby(["source", "offset", "animal"])["value"].mean()
    summary = of_animal.groupby(["source", "offset"]).agg(["mean", "sem"])
    for source, colour, style in (("observed", BLUE, "o-"), ("simulated", RED, "--")):
        if source in summary.index:
            mean, error = summary.loc[source, "mean"], summary.loc[source, "sem"].fillna(0)
            axis.fill_between(mean.index, mean - error, mean + error, color=colour, alpha=0.2, lw=0)
            axis.plot(
                mean.index, mean, style, color=colour, markersize=3, label=source.capitalize()
            )
    axis.axvline(-0.5, color=GREY, linewidth=0.8)
    axis.set(
        xlabel="Choices since the reversal", ylabel="P(newly better option)", ylim=(-0.02, 1.02)
    )
    axis.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure
