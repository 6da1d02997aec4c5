"""When the better side changes."""

from collections.abc import Iterable
from dataclasses import dataclass

from behaviour.errors import InputError


@dataclass(frozen=True)
class ReversalRule:
    """The sides swap after `correct` correct choices among the last `window`.

    The window must be full, so 7 of the last 8 takes at least eight choices, as in ABET II. It
    empties at each reversal, and omitted trials do not enter it.
    The default is eight correct choices in a row.
    """

    correct: int = 8
    window: int = 8

    def __post_init__(self) -> None:
        if not 1 <= self.correct <= self.window:
            raise InputError(
                f"A reversal rule cannot ask for {self.correct} correct choices among the last "
                f"{self.window}: `correct` must be between 1 and `window`."
            )

    def reached(self, hits: Iterable[bool], *, swap: bool = False) -> list[int]:
        """The places, from 0, of the choices of one session that meet the rule.

        `hits` says whether each choice was correct. With `swap`, it says whether each went to
        the side that was better at first, which is the wrong one after every other reversal.
        """
        places: list[int] = []
        recent, keep = 0, (1 << self.window) - 1  # the window, one bit a choice
        full_at = self.window - 1
        for place, hit in enumerate(hits):
            recent = (recent << 1 | (hit != (swap and len(places) % 2 == 1))) & keep
            if place >= full_at and recent.bit_count() >= self.correct:
                places.append(place)
                full_at = place + self.window
        return places
