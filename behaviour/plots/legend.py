"""One legend for all the panels of a figure."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure

_CHARACTERS_PER_INCH = 13
_KEY_CHARACTERS = 10  # the room that a mark and its gaps take
_ROW_INCHES = 0.22


def as_label(text: str) -> str:
    """A user's text: no mathematics, and no leading underscore, which would hide it."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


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
