"""Figures of the statistics. Each takes tidy tables and returns a matplotlib figure."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from behaviour.plots.style import COLOURS, panels
from behaviour.statistics.scales import SCALES
from behaviour.statistics.variables import with_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKERS = ("o", "s", "^", "D", "v", "P")
LEVEL = 0.05
MAX_MAP_ROWS = 60
PAIRS_OF_EACH_KIND = 3


def strongest(table: pd.DataFrame, n: int, column: str = "outcome") -> list[str]:
    """The `n` values of a column that have the smallest p-values, in the table's own order."""
    smallest = table.groupby(column, sort=False)["p.value"].min()
    return list(smallest.index[smallest.rank(method="first", na_option="bottom") <= n])


def plot_means(
    rows: pd.DataFrame, cells: pd.DataFrame, labels: Mapping[str, str] | None = None
) -> "Figure":
    """A panel for each outcome: each animal as a point, with marginal means and 95% limits.

    `rows` and `cells` are those of `analysis.analyse`. An animal's point is its mean on the test
    scale. `labels` gives an outcome's axis label.
    """
    outcomes = list(cells["outcome"].unique())
    n_groups = max(cells["by.level"].nunique(), 1)
    width = np.clip(0.9 + max(0.75, 0.22 * cells["level"].nunique()) * n_groups, 3.3, 11)
    n_columns = min(len(outcomes), int(12 // width), 2 if len(outcomes) == 4 else 3)
    n_rows = -(-len(outcomes) // n_columns)
    figure = _figure(max(width * n_columns, 4.5), 2.9 * n_rows + 0.4)
    series = list(cells["level"].unique())
    for index, outcome in enumerate(outcomes, 1):
        axes = figure.add_subplot(n_rows, n_columns, index)
        _means_panel(
            axes, rows[rows[".outcome"] == outcome], cells[cells["outcome"] == outcome], series
        )
        label = (labels or {}).get(outcome, outcome)
        axes.set_ylabel(_wrap(label, 30), fontsize=10)
        if not label.startswith(outcome):
            axes.set_title(_wrap(outcome, int(width * 11)), fontsize=10)
    if cells["by"].notna().any():
        keys = [axes.plot([], [], ls="", **_style(i))[0] for i in range(len(series))]
        place: dict[str, Any] = {
            "loc": "outside upper center",
            "ncols": min(len(series), 8),
            "frameon": False,
        }
        figure.legend(keys, series, title=cells["term"].iloc[0], fontsize=9, **place)
    return figure


def plot_diagnostics(rows: pd.DataFrame) -> "Figure":
    """Standardised conditional residuals against fitted values and against normal quantiles."""
    figure = _figure(9, 3.6)
    against_fitted, against_normal = figure.subplots(1, 2, sharey=True)
    outcomes = rows.groupby(".outcome", sort=False)
    keys = []
    for index, (_, own) in enumerate(outcomes):
        residuals = (own[".resid"] / own[".resid"].std()).to_numpy()
        fitted = own[".fitted"]
        if len(outcomes) > 1:
            fitted = (fitted - fitted.mean()) / (fitted.std() or 1)
        style = _style(index) | {"ls": "", "ms": 3, "mew": 0, "alpha": 0.6}
        quantiles = ndtri((np.arange(len(own)) + 0.5) / len(own))
        against_fitted.plot(fitted, residuals, **style)
        keys += against_normal.plot(quantiles, np.sort(residuals), **style)
    against_fitted.axhline(0, color="0.3", lw=0.8)
    against_normal.axline((0, 0), slope=1, color="0.3", lw=0.8)
    unit = "SD from the mean" if len(outcomes) > 1 else "test scale"
    against_fitted.set(xlabel=f"Fitted value ({unit})", ylabel="Residual (SD)")
    against_fitted.locator_params("x", nbins=6)
    against_normal.set(xlabel="Normal quantile")
    names = [_wrap(name, 26) for name in rows[".outcome"].unique()]
    figure.legend(keys, names, loc="outside right upper", fontsize=8, frameon=False, markerscale=2)
    return figure


def plot_tests(anova: pd.DataFrame) -> "Figure":
    """Every F test of an analysis at a glance: its p-value, and whether it passes the FDR."""
    table = anova.assign(strength=-np.log10(anova["p.value"].clip(lower=1e-300)))
    table["term"] = table["term"].str.replace(":", " × ")
    look = {"cmap": "Blues", "vmin": 0, "vmax": 4}
    return _heat_map(table, "outcome", "term", "strength", "−log₁₀ p", look)


def plot_correlations(correlations: pd.DataFrame, x_label: str = "", y_label: str = "") -> "Figure":
    """The correlations as a heat map, with those that pass the FDR marked."""
    look = {"cmap": "RdBu_r", "vmin": -1, "vmax": 1}
    figure = _heat_map(correlations, "y", "x", "estimate", "Correlation", look)
    figure.axes[0].set(xlabel=x_label, ylabel=y_label)
    return figure


def notable_pairs(correlations: pd.DataFrame, focus: str = "kappa") -> pd.DataFrame:
    """The pairs with the smallest p: first among the pairs of `focus`, then among the rest."""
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


def plot_compulsivity(groups: pd.DataFrame) -> "Figure":
    """Each animal's shocks, in the group that they put it in."""
    figure = _figure(4.5, 3.2)
    axes = figure.subplots()
    by_group = groups.groupby("compulsivity", observed=True)["mean_shocks"]
    for index, (_, shocks) in enumerate(by_group):
        axes.plot(index + 0.3 * _spread(len(shocks)), shocks, ls="", alpha=0.7, **_style(index))
    axes.set_xticks(range(len(by_group)), [f"{name}\nn = {len(g)}" for name, g in by_group])
    axes.set(xlabel="Compulsivity group", ylabel="Shocks a session, last sessions")
    return figure


def _means_panel(axes: "Axes", rows: pd.DataFrame, cells: pd.DataFrame, series: list[str]) -> None:
    """Colours are the levels of the last factor, within groups made by the others."""
    factor, by, scale = cells.iloc[0][["term", "by", "scale"]]
    points = _animal_means(rows, factor, by, scale)
    groups = list(cells["by.level"].fillna("").unique())
    step = 0.8 / len(series)

    def place(table: pd.DataFrame) -> np.ndarray:
        group = pd.Index(groups).get_indexer(table["by.level"].fillna(""))
        return group + step * (pd.Index(series).get_indexer(table["level"]) - (len(series) - 1) / 2)

    for index, level in enumerate(series):
        own, mean = points[points["level"] == level], cells[cells["level"] == level]
        x = place(own) + step * (0.3 * _spread(len(own)) - 0.17)
        axes.plot(x, own["value"], ls="", ms=3.5, mew=0, alpha=0.55, **_style(index))
        x = place(mean) + 0.2 * step
        axes.vlines(x, mean["conf.low"], mean["conf.high"], color="black", lw=1.2)
        axes.plot(x, mean["estimate"], ls="", ms=6, mec="black", **_style(index))
    if pd.isna(by):
        axes.set_xticks(place(cells), [_wrap(level, 12) for level in cells["level"]])
    else:
        axes.set_xticks(range(len(groups)), [_wrap(g.replace(":", "\n"), 12) for g in groups])
    axes.set_xlabel(_wrap(factor if pd.isna(by) else by.replace(":", " × "), 45), fontsize=8)
    axes.set_xlim(-0.5, len(groups) - 0.5)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    is_logged = scale.startswith("log") and scale != "logit" and points["value"].min() > 0
    if is_logged and np.ptp(np.log10(points["value"])) > 1.3:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")


def _animal_means(rows: pd.DataFrame, factor: str, by: str | float, scale: str) -> pd.DataFrame:
    def labels(column: str) -> pd.Series:
        return with_levels(rows[column]).astype(str)

    outer = [] if not isinstance(by, str) else [by] if by in rows else by.split(":")
    table = pd.DataFrame(
        {
            "animal": rows.get("animal", rows.index),
            "level": labels(factor),
            "by.level": [":".join(cell) for cell in zip(*map(labels, outer), strict=True)] or "",
            "value": rows[".fitted"] + rows[".resid"],
        }
    )
    if ".events" in rows:
        table = table.assign(value=rows[".events"], exposure=rows[".exposure"])
    means = table.groupby(["by.level", "level", "animal"], as_index=False, observed=True).mean()
    if ".events" in rows:
        return means.assign(value=means["value"] / means["exposure"])
    return means.assign(value=SCALES[scale].inverse(means["value"].to_numpy()))


def _heat_map(
    table: pd.DataFrame, down: str, across: str, value: str, label: str, look: dict[str, Any]
) -> "Figure":
    """Of very many rows or columns, it shows those with the smallest p-values."""
    tested = table.dropna(subset="p.value")
    rows, columns = (strongest(tested, MAX_MAP_ROWS, column) for column in (down, across))

    def grid(name: str) -> np.ndarray:
        wide = table.pivot(index=down, columns=across, values=name)
        return wide.reindex(index=rows, columns=columns).to_numpy(float)

    side, foot = (0.062 * max(len(_short(name)) for name in names) for names in (rows, columns))
    cell = 0.42 if len(columns) < 12 else 0.22
    size = (
        max(2.0 + max(side, 0.7 * foot) + cell * len(columns), 5.2),
        1.2 + 0.6 * foot + 0.19 * max(len(rows), 6),
    )
    figure = _figure(*size)
    axes = figure.subplots()
    axes.set_facecolor("0.75")
    image = axes.imshow(grid(value), aspect="auto", interpolation="nearest", **look)
    passed = grid("adj.p.value") < LEVEL
    for marked, fill in ((passed, "black"), ((grid("p.value") < LEVEL) & ~passed, "white")):
        y, x = np.nonzero(marked)
        axes.plot(x, y, "o", ms=5, mfc=fill, mec="white" if fill == "black" else "black", mew=0.7)
    axes.set_yticks(range(len(rows)), map(_short, rows), fontsize=8)
    slanted: dict[str, Any] = {
        "rotation": 35,
        "ha": "right",
        "rotation_mode": "anchor",
        "fontsize": 8,
    }
    axes.set_xticks(range(len(columns)), map(_short, columns), **slanted)
    axes.set_title("● FDR < 0.05    ○ only p < 0.05    grey: no test", fontsize=8)
    bar = figure.colorbar(image, label=label, shrink=min(1, 14 / len(rows)))
    bar.ax.tick_params(labelsize=8)
    return figure


def _figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def _style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def _spread(n: int) -> np.ndarray:
    """Even, repeatable jitter from -0.5 to 0.5, by steps of the golden ratio."""
    return (np.arange(n) * 0.618034 + 0.5) % 1 - 0.5


def _short(name: str) -> str:
    return name if len(name) <= 70 else name[:69] + "…"


def _wrap(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width, max_lines=3) for line in text.split("\n"))
