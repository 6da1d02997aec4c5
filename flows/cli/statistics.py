"""Commands. Each imports what it needs when it is called, so that `--help` is quick."""

from collections.abc import Callable

from cyclopts import App

COMMANDS: tuple[Callable[..., int | None] | App, ...] = ()
