"""`lme` and `power`. Each imports what it needs when it is called, so that `--help` is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from behaviour.errors import InputError
from flows.console import console

if TYPE_CHECKING:
    from behaviour.statistics.analysis import Results
    from behaviour.statistics.formula import Formula

MAX_PANELS = 12
Df = Literal["kenward-roger", "satterthwaite", "containment"]
Random = Literal["design", "reduced", "animal", "none"]
Output = Literal["anova", "coefficients", "marginal_means", "contrasts", "models", "residuals"]
Repeated = Annotated[list[str] | None, Parameter(negative="")]


def lme(
    file: Path,
    formula: str,
    /,
    *,
    df: Df = "kenward-roger",
    table: Output = "anova",
    contrast: Repeated = None,
    adjust: Literal["tukey", "holm", "none"] = "tukey",
    random: Random = "design",
    each: str | None = None,
    where: Repeated = None,
    levels: Repeated = None,
    join: Path | None = None,
    figures: Path | None = None,
) -> int:
    """Fit a linear mixed model to a table, and print its tests.

    Parameters
    ----------
    file
        A CSV, TSV or Excel table with a row for each observation.
    formula
        In lme4's syntax, such as `kappa ~ sex * stress + (1 | animal)`.
    df
        The method for degrees of freedom.
    table
        What to print.
    contrast
        What to compare, such as `stress | sex`. Repeat it for more. Unset, every simple effect.
    adjust
        The adjustment within each family of contrasts.
    random
        The random part of a formula that has none, from the columns litter, animal and timepoint.
    each
        Fit a model for each value of this column, and adjust each term across them by FDR.
    where
        Use only rows with these values, such as `measure=win_stay,lose_shift`.
    levels
        The order of a factor's levels, such as `stress=pre,post`.
    join
        A table with a row for each animal, whose columns the formula can then use.
    figures
        A folder to draw the means and the residuals in.
    """
    from behaviour.statistics.analysis import Analysis, analyse
    from behaviour.statistics.means import parse_comparison
    from flows.stages.statistics.model_input import read_model_input
    from flows.study.tables.csv import print_csv

    rows, model = read_model_input(file, formula, where or [], levels or [], join, each)
    comparisons = tuple(parse_comparison(text, list(rows)) for text in contrast or ())
    analysis = Analysis(model, df, random, adjust, comparisons or None)
    results = analyse(rows, analysis, each=each)
    failed = results.tables["models"].dropna(subset="reason")
    if not results.formulas:
        raise InputError(failed["reason"].iloc[0])
    _describe(results, model)
    is_plain = model.response is not None and not model.response.function
    if "scale" in rows and (rows["scale"] != "identity").any() and is_plain:
        console.print(
            "These values were tested as they are. A study tests each on its `scale`: for the "
            "same numbers, select it with --where and write log(...) or logit(...)."
        )
    if figures:
        _draw(results, figures)
    print_csv(results.rows if table == "residuals" else results.tables[table])
    return int(len(failed) > 0)


def power(
    file: Path,
    formula: str,
    /,
    *,
    term: str | None = None,
    animals: Annotated[list[int] | None, Parameter(consume_multiple=True, negative="")] = None,
    litter_size: int | None = None,
    difference: float | None = None,
    target: float = 0.8,
    alpha: float = 0.05,
    simulations: int = 500,
    seed: int = 0,
    df: Df = "kenward-roger",
    where: Repeated = None,
    join: Path | None = None,
) -> None:
    """Simulate from a fitted model to find how many animals and litters an effect needs.

    Parameters
    ----------
    file
        The pilot data: a table with a row for each observation.
    formula
        In lme4's syntax. With no random part, it gets the one that the design calls for.
    term
        The effect, such as `sex:stress`. Unset, it is the model's last term.
    animals
        The numbers of animals to try. Unset, from half to four times the pilot's.
    litter_size
        Animals to take from each litter. Unset, litters are as in the pilot.
    difference
        The true effect on the test scale: between two levels, a difference of differences, or a
        slope. Unset, it is the pilot's estimate.
    target
        The power to reach.
    alpha
        The significance level.
    simulations
        Studies to simulate at each size.
    seed
        The same seed gives the same result.
    df
        The method for degrees of freedom.
    where
        Use only rows with these values, such as `parameter=kappa`.
    join
        A table with a row for each animal, whose columns the formula can then use.
    """
    from rich.progress import Progress

    from behaviour.statistics import power as simulation
    from behaviour.statistics.formula import term_name
    from behaviour.statistics.model import fit_model
    from flows.stages.statistics.model_input import read_model_input
    from flows.study.tables.csv import print_csv

    rows, model = read_model_input(file, formula, where or [], [], join, None)
    fit = fit_model(rows, model, df=df)
    console.print(f"Simulating from {fit.design.formula}")
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("simulate")
        table = simulation.power(
            fit,
            term or term_name(model.fixed[-1]),
            sorted(set(animals or ())),
            litter_size=litter_size,
            difference=difference,
            n_simulations=simulations,
            alpha=alpha,
            seed=seed,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    print_csv(table)
    if len(enough := table[table["power"] >= target]):
        n, litters = enough.iloc[0][["animals", "litters"]]
        size = f"{n} animals" + (f" in {litters} litters" if litters and litters > 0 else "")
        console.print(f"The smallest size tried that reaches {target:.0%} power is {size}.")
    else:
        console.print(f"No size tried reaches {target:.0%} power. Try more with --animals.")
    if difference is None:
        console.print("A pilot's estimate is noisy: set the effect that matters with --difference.")


def _describe(results: "Results", model: "Formula") -> None:
    """Say what was fitted, and anything that a reader of the table should know."""
    from behaviour.statistics.layout import confounding_notes

    for row in results.tables["models"].to_dict("records"):
        if isinstance(row["reason"], str):
            console.print(f"{row['outcome']} was not fitted: {row['reason']}", style="yellow")
            continue
        singular = (
            " The fit is singular: a variance is 0, or a correlation ±1." if row["singular"] else ""
        )
        console.print(
            f"{row['formula']}: {row['nobs']:.0f} rows used, {row['n.dropped']:.0f} dropped; "
            f"Shapiro-Wilk p = {row['shapiro.p.value']:.3g}.{singular}"
        )
    notes = results.tables["models"]["notes"].dropna().unique()
    for note in (*notes, *confounding_notes(results.rows, model)):
        console.print(note, style="yellow")


def _draw(results: "Results", folder: Path) -> None:
    import matplotlib

    from behaviour.statistics import plots

    tested = results.tables["anova"].dropna(subset="p.value")
    shown = plots.strongest(tested, MAX_PANELS) or list(results.formulas)[:MAX_PANELS]
    rows = results.rows[results.rows[".outcome"].isin(shown)]
    folder.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"text.parse_math": False, "savefig.dpi": 150}):
        plots.plot_diagnostics(rows).savefig(folder / "residuals.png")
        if len(results.cells):
            cells = results.cells[results.cells["outcome"].isin(shown)]
            plots.plot_means(rows, cells).savefig(folder / "means.png")


COMMANDS: tuple[Callable[..., int | None] | App, ...] = (lme, power)
