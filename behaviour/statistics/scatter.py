"""Scatter plots of the pairs behind some correlations."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from behaviour.plots.style import COLOURS, panels
from behaviour.statistics.plots import MARKERS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAIRS_OF_EACH_KIND = 3


def notable_pairs(correlations: pd.DataFrame, focus: str = "kappa") -> pd.DataFrame:
    """Those with the smallest p: first among the pairs of `focus`, then among the rest."""
    tested = correlations.dropna(subset="p.value").sort_values("p.value", kind="stable")
    has_focus = (tested[["x", "y"]] == focus).any(axis="columns")
    own = tested[has_focus].head(PAIRS_OF_EACH_KIND)
    return pd.concat([own, tested[~has_focus].head(2 * PAIRS_OF_EACH_KIND - len(own))])


def plot_pairs(
    pairs: pd.DataFrame,
    x: pd.DataFrame,
    y: pd.DataFrame,
    animals: pd.DataFrame,
    axis_labels: tuple[Mapping[str, str], Mapping[str, str]] = ({}, {}),
) -> "Figure":
    """A panel for each row of `pairs`. The other tables have a row for each animal.

    Animals are marked by the labels that they have in `animals`, if those make few enough groups.
    """
    figure, axes = panels(len(pairs), columns=3, size=(3.2, 2.9))
    labels = animals.select_dtypes(exclude="number").astype("str").fillna("unknown")
    groups = pd.Series([", ".join(row) for row in labels.to_numpy()], index=animals.index)
    groups = groups if groups.nunique() <= len(MARKERS) else groups.map(lambda _: "")
    for axis, pair in zip(axes, pairs.to_dict("records"), strict=True):
        for (group, members), colour, marker in zip(
            groups.groupby(groups), COLOURS, MARKERS, strict=False
        ):
            values = x[pair["x"]].reindex(members.index), y[pair["y"]].reindex(members.index)
            axis.plot(*values, marker, color=colour, markersize=4, label=group)
        axis.set_title(f"r = {pair['estimate']:.2f}, p (FDR) = {pair['adj.p.value']:.2g}", size=9)
        for side, named in zip("xy", axis_labels, strict=True):
            text = textwrap.fill(named.get(pair[side], pair[side]), 30)
            getattr(axis, f"set_{side}label")(text, size=9)
    if groups.nunique() > 1:
        handles, names = axes[0].get_legend_handles_labels()
        figure.legend(handles, names, loc="outside upper center", ncols=4, frameon=False)
    return figure
