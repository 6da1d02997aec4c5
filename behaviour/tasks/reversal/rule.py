"""When the better side changes."""

from dataclasses import dataclass

from behaviour.errors import InputError


@dataclass(frozen=True)
class ReversalRule:
    """The sides swap after `correct` correct choices among the last `window`.

    The window empties at each reversal, and omitted trials do not enter it.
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
