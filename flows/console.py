"""Progress and messages. They go to standard error, which leaves standard output for tables."""

from rich.console import Console

# Without markup, a [bracket] in a user's file name or label stays text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
