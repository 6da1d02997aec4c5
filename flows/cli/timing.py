"""The interval-timing simulation. It imports what it needs, so that `--help` is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from cyclopts import App, Parameter

from behaviour.tasks.timing.settings import PAPER_GROUPS, Settings
from flows.console import console

if TYPE_CHECKING:
    from pandas import DataFrame

    from behaviour.tasks.timing.simulation import Simulation

TimingTable = Literal[
    "learners", "curves", "responses", "weights", "comparisons", "regressions", "published"
]
SettingsOptions = Annotated[
    Settings | None, Parameter(name="*", consume_multiple=True, negative_iterable=())
]


def timing(
    *, table: TimingTable = "learners", out: Path | None = None, settings: SettingsOptions = None
) -> None:
    """Simulate learners raised with unpredictably timed rewards (Harhen and Bornstein 2023).

    Groups are given as in --groups.calm 1 2 --groups.erratic 10 3.

    Parameters
    ----------
    table
        What to print. `published` sets the paper's numbers beside the simulation's.
    out
        A folder for every table, the figures and the settings.
    """
    from rich.progress import Progress

    from behaviour.tasks.timing.simulation import simulate
    from flows.study.tables.csv import print_csv

    settings = settings or Settings()
    total = settings.learners * len(settings.groups) * len(settings.richness)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Learners", total=total)
        simulation = simulate(settings, lambda: progress.advance(bar))
    if out:
        _save(simulation, out)
    print_csv(_table(simulation, table))


def _table(simulation: "Simulation", name: str) -> "DataFrame":
    from behaviour.tasks.timing.comparisons import comparisons, regressions
    from behaviour.tasks.timing.published import against_paper

    derived = {"comparisons": comparisons, "regressions": regressions, "published": against_paper}
    return derived[name](simulation) if name in derived else getattr(simulation, name)


def _save(simulation: "Simulation", folder: Path) -> None:
    import json
    from dataclasses import asdict

    from behaviour.tasks.timing.plots import FIGURES
    from flows.stages.figures import save_figure
    from flows.study.tables.csv import as_csv

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "settings.json").write_text(json.dumps(asdict(simulation.settings), indent=2))
    for name in get_args(TimingTable):
        file = folder / f"{name}.csv"
        if name == "published" and list(simulation.settings.groups) != list(PAPER_GROUPS):
            file.unlink(missing_ok=True)  # an earlier run's would pass for this one's
        else:
            file.write_text(as_csv(_table(simulation, name)), encoding="utf-8")
    for name, plot in FIGURES.items():
        save_figure(plot, {"simulation": simulation}, f"{name}.png", folder)
    console.print(f"The tables and figures are in {folder}.")


COMMANDS: tuple[Callable[..., int | None] | App, ...] = (timing,)
