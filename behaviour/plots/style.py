"""What the figures have in common."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = COLOURS[:2]
GREY = "0.55"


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
