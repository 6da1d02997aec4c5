"""What the figures have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = COLOURS[:2]
GREY = "0.55"

_CHARACTERS_PER_INCH = 13
_KEY_CHARACTERS = 10  # the room that a mark and its gaps take in a legend
_ROW_INCHES = 0.22


@dataclass(frozen=True)
class Plot:
    """A figure that is yet to be drawn: `function(**arguments)` returns it."""

    name: str  # of its file, without the ending, so it must be safe as one
    caption: str
    function: Callable[..., "Figure"]  # defined at the top level of a module
    arguments: Mapping[str, Any]
    folded: bool = False  # whether the report hides it until it is asked for


def panels(
    count: int, *, columns: int = 4, size: tuple[float, float] = (2.5, 2.5)
) -> tuple["Figure", list["Axes"]]:
    """A figure of `count` panels in even rows, each about `size` inches."""
    from matplotlib.figure import Figure

    rows = -(-count // columns)
    columns = -(-count // rows)
    figure = Figure(figsize=(size[0] * columns + 0.3, size[1] * rows + 0.3), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=9)
        axis.locator_params(nbins=5)
    return figure, axes


def against_identity(axis: "Axes", x: object, y: object) -> None:
    """A scatter plot on equal axes, with the line on which the two agree."""
    axis.plot(x, y, "o", color=BLUE, markersize=3, alpha=0.5, markeredgewidth=0)  # type: ignore[arg-type]
    ends = (*axis.get_xlim(), *axis.get_ylim())
    axis.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
    axis.axline((min(ends), min(ends)), slope=1, color="black", linewidth=0.8)


def as_label(text: str) -> str:
    """A user's text: no mathematics, and no leading underscore, which would hide it."""
    text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def with_legend(figure: "Figure") -> "Figure":
    """Each label once, above the panels, which keep their size. A lone label needs no legend."""
    found: dict[str, Artist] = {}
    for axis in figure.axes:
        handles, labels = axis.get_legend_handles_labels()
        found |= dict(zip(labels, handles, strict=True))
    if len(found) > 1:
        room = _CHARACTERS_PER_INCH * figure.get_figwidth()
        columns = min(max(int(room // (max(map(len, found)) + _KEY_CHARACTERS)), 1), 4)
        figure.set_figheight(figure.get_figheight() + _ROW_INCHES * (len(found) // columns))
        figure.legend(
            list(found.values()),
            list(found),
            loc="outside upper center",
            ncols=columns,
            frameon=False,
        )
    return figure
