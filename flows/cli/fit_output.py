"""What `fit` and `recover` show besides their table: progress, messages and figures."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from behaviour.modelling.executor import Call, Executor
from behaviour.modelling.fits import Fits
from behaviour.modelling.mcmc import HierarchicalFits
from behaviour.plots.style import Plot
from flows.console import console


class ConsoleExecutor(Executor):
    """Works in this process, and reports to standard error."""

    def track(self, title: str, calls: Sequence[Call]) -> Iterable[Call]:
        if len(calls) < 2 or not console.is_terminal:
            return calls
        from rich.progress import track

        return track(calls, title.capitalize(), console=console, transient=True)

    def show_problem(self, subject: str, reason: str) -> None:
        console.print(f"Could not {subject}: {reason}", style="red")

    def show_note(self, message: str) -> None:
        console.print(message, style="yellow")

    def inform(self, message: str) -> None:
        console.print(message)

    def progress_of(self, name: str) -> Callable[[str], None]:
        return lambda news: console.print(f"{name}: {news}", style="dim")


def plots_of(fits: Fits | HierarchicalFits) -> list[Plot]:
    """The report's figures, for the first model."""
    if isinstance(fits, HierarchicalFits):
        return _hierarchical_plots(fits)
    from flows.stages.fits import figures

    task, job = fits.data.task, fits.plan.main
    tables = {**fits.estimate_tables, "model_comparison": fits.model_comparison}
    if task.replay:
        tables |= fits.simulation_tables
    if task.has_reversals:
        tables["trial_values"] = fits.trial_values
    plots = figures.estimate_plots(task, tables, job) + figures.check_plots(fits, tables, job)
    if fits.plan.specs[job.model].model.response:
        tables["response_times"] = fits.response_times
        plots += figures.response_time_plots(task, tables, [job])
    return plots + figures.comparison_plots(task, tables, job, job)


def _hierarchical_plots(fits: HierarchicalFits) -> list[Plot]:
    from flows.stages.hierarchical.figures import comparison_plots, model_plots

    first, *others = fits.fitted
    tables = fits.summary_tables | fits.simulation_tables
    plots = model_plots(fits.data.task, tables, first, "hierarchical")
    if others:
        plots += comparison_plots(
            {"posterior_comparison": fits.posterior_comparison}, "hierarchical"
        )
    return plots


def save_plots(plots: Sequence[Plot], folder: Path) -> None:
    from flows.stages.figures import save_figure

    folder.mkdir(parents=True, exist_ok=True)
    for plot in plots:
        save_figure(plot.function, plot.arguments, f"{plot.name}.png", folder)
        console.print(f"{folder / plot.name}.png: {plot.caption}")
