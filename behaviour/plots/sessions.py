"""How the animals did from session to session."""

from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_accuracy_by_session(sessions: pd.DataFrame) -> "Figure":
    """A panel for each time point. `sessions` has `timepoint, animal, session, accuracy`."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    timepoints = sessions["timepoint"].unique()
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes = figure.subplots(1, len(timepoints), sharey=True, squeeze=False)[0]
    for axis, timepoint in zip(axes, timepoints, strict=True):
        shown = sessions[sessions["timepoint"] == timepoint]
        curves = shown.pivot(index="session", columns="animal", values="accuracy")
        numbers = curves.index.to_numpy(dtype=float)
        axis.plot(numbers, curves.to_numpy(), ".-", color="0.7", linewidth=0.6, markersize=3)
        axis.plot(numbers, curves.mean(axis="columns").to_numpy(), "o-", color="#0072B2")
        axis.axhline(0.5, color="black", linewidth=0.8, linestyle=":")
        axis.set(xlabel="Session", title=timepoint if len(timepoints) > 1 else "", ylim=(0, 1.02))
        axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Proportion of choices correct")
    return figure
