"""One model's fits, and how well they describe the animals."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from behaviour.models.parameters import on_scale, to_scale
from behaviour.plots.style import BLUE, GREY, RED, against_identity, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PROFILE_DEPTH = 12


def plot_estimates(parameters: pd.DataFrame) -> "Figure":
    """A histogram of each parameter on its test scale, from rows of the `parameters` table."""
    groups = parameters.groupby("parameter", sort=False)
    figure, axes = panels(len(groups), size=(2.7, 2.1))
    for axis, (name, rows) in zip(axes, groups, strict=True):
        scale = rows["scale"].iloc[0]
        values = to_scale(rows["estimate"], scale)
        known = rows["identified"].to_numpy(dtype=bool)[np.isfinite(values)]
        values = values[np.isfinite(values)]
        edges = np.histogram_bin_edges(values, 16)
        counts, identified = (np.histogram(part, edges)[0] for part in (values, values[known]))
        axis.stairs(counts, edges, fill=True, color="0.75", label="Not identified")
        axis.stairs(identified, edges, fill=True, color=BLUE, label="Identified")
        axis.locator_params(axis="y", integer=True)
        axis.set(xlabel=on_scale(str(name), scale), ylabel="Fits")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return figure


def plot_session(trials: pd.DataFrame) -> "Figure":
    """A session's choices against the model's: its trials joined with their `trial_values`.

    Where two stimuli change sides, it shows the stimuli.
    """
    figure, (above, below) = panels(2, columns=1, size=(8.5, 2.0))
    made, (first, second) = _by_stimulus(trials[trials["choice"].notna()])
    number, left = made["trial"].to_numpy(float), (made["choice"] == "left").to_numpy(bool)
    if "correct_side" in made and (better := (made["correct_side"] == "left")).any():
        shade = {"step": "mid", "color": "0.92", "linewidth": 0, "label": f"{first} is better"}
        above.fill_between(number, -0.15, 1.15, where=better.to_numpy(bool), **shade)  # type: ignore[arg-type]
    above.plot(number, made["p_left"], color=BLUE, linewidth=1.2, label="Model")
    rewarded = made["reward"].to_numpy(float) > 0
    for rows, face, label in ((rewarded, "black", "Rewarded"), (~rewarded, "white", "Unrewarded")):
        side = np.where(left[rows], 1.08, -0.08)
        above.plot(
            number[rows], side, "o", ms=3, mec="black", mew=0.5, mfc=face, label=f"{label} choice"
        )
    above.set(ylabel=f"P({first})", ylim=(-0.15, 1.15), yticks=(0, 0.5, 1))
    below.sharex(above)
    below.plot(number, made["value_left"], color=BLUE, linewidth=1.2, label=first)
    below.plot(number, made["value_right"], color=RED, linewidth=1.2, linestyle="--", label=second)
    below.set(xlabel="Trial", ylabel="Value")
    for axis in (above, below):
        axis.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
    return figure


def _by_stimulus(made: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The trials as if the first of two stimuli had always been on the left, and the two labels."""
    names = sorted(made["left_stimulus"].dropna().unique()) if "left_stimulus" in made else []
    if len(names) != 2:
        return made, ["Left", "Right"]
    sides = made.columns.intersection(["choice", "correct_side"])
    mirrored = made.assign(
        **{column: made[column].map({"left": "right", "right": "left"}) for column in sides},
        p_left=1 - made["p_left"],
        value_left=made["value_right"],
        value_right=made["value_left"],
    )
    mirrored = made.where(made["left_stimulus"] == names[0], mirrored, axis="index")
    return mirrored, ["Stimulus " + name.replace("$", r"\$") for name in names]


def plot_profile(profile: pd.DataFrame) -> "Figure":
    """The result of `likelihood_profile`, with the drop that marks a 95% interval."""
    groups = profile.groupby("parameter", sort=False)
    figure, axes = panels(len(groups), size=(2.4, 2.2))
    for axis, (name, rows) in zip(axes, groups, strict=True):
        drop = rows["log_likelihood"] - profile["log_likelihood"].max()
        axis.plot(rows["value"], drop, ".-", color=BLUE, linewidth=1)
        axis.axhline(-1.92, color=GREY, linestyle=":")
        axis.set(xlabel=name, ylim=(-_PROFILE_DEPTH, 0.6))
    figure.supylabel("Log-likelihood − best", fontsize=10)
    return figure


def plot_predicted_measures(measures: pd.DataFrame, labels: Mapping[str, str]) -> "Figure":
    """A point for each session, from `measure`, `observed` and `simulated`."""
    shown = {name: label for name, label in labels.items() if (measures["measure"] == name).any()}
    figure, axes = panels(len(shown), size=(2.4, 2.4))
    for axis, (name, label) in zip(axes, shown.items(), strict=True):
        rows = measures[measures["measure"] == name]
        against_identity(axis, rows["observed"], rows["simulated"])
        axis.set_title(label, fontsize=10)
    figure.supxlabel("Observed", fontsize=10)
    figure.supylabel("Simulated from the fit", fontsize=10)
    return figure


def plot_recovery(draws: pd.DataFrame) -> "Figure":
    """One model's recovered against true values, from `parameter, scale, true, estimate`."""
    groups = draws.groupby("parameter", sort=False)
    figure, axes = panels(len(groups), size=(2.5, 2.5))
    for axis, (name, rows) in zip(axes, groups, strict=True):
        scale = rows["scale"].iloc[0]
        against_identity(axis, to_scale(rows["true"], scale), to_scale(rows["estimate"], scale))
        axis.set_title(on_scale(str(name), scale), fontsize=10)
    figure.supxlabel("Simulated with", fontsize=10)
    figure.supylabel("Recovered", fontsize=10)
    return figure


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
