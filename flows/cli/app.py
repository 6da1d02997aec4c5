"""The `rodent-pheno` command."""

import gc
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group

from flows.cli import (
    atlas,
    decisions,
    demo,
    files,
    models,
    running,
    serve,
    statistics,
    study,
    timing,
)
from flows.console import console
from flows.errors import USER_ERRORS

USAGE_ERROR = 2
INTERRUPTED = 130

app = App(
    name="rodent-pheno",
    help="From operant-box files and MRI scans to the tables and figures of a rodent study.",
    result_action="return_value",
)
WITH_STUDY = Group.create_ordered("Commands for a study")
WITHOUT_STUDY = Group.create_ordered("Commands that need no study and print CSV")
MODULES = {
    WITH_STUDY: (demo, study, running, atlas, decisions, serve),
    WITHOUT_STUDY: (files, models, statistics, timing),
}
for group, modules in MODULES.items():
    for position, command in enumerate(c for module in modules for c in module.COMMANDS):
        if isinstance(command, App):
            command.group, command.sort_key = (group,), position
            app.command(command)
        else:
            app.command(command, group=group, sort_key=position)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake never shows a traceback."""
    # Imports and fits make many small objects that last, which the collector keeps revisiting.
    gc.set_threshold(100_000)
    try:
        return int(app(arguments, exit_on_error=False) or 0)
    except CycloptsError:
        return USAGE_ERROR
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except USER_ERRORS as error:
        console.print(f"Error: {error}", style="red")
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
