"""`lme` and `power`. Each imports what it needs when it is called, so that `--help` is quick."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from behaviour.errors import InputError
from flows.console import console

if TYPE_CHECKING:
    from behaviour.statistics.analysis import MixedModels

MAX_PANELS = 12
LinearDf = Literal["robust", "kenward-roger", "satterthwaite", "containment"]
Df = Literal["robust", "kenward-roger", "satterthwaite", "containment", "asymptotic"]
Random = Literal["design", "reduced", "animal", "none"]
Output = Literal[
    "anova", "coefficients", "marginal_means", "contrasts", "rank_tests", "models", "residuals"
]
Repeated = Annotated[list[str] | None, Parameter(negative="")]


def lme(
    file: Path,
    formula: str,
    /,
    *,
    family: Literal["gaussian", "binomial", "poisson"] = "gaussian",
    df: Df = "robust",
    table: Output = "anova",
    contrast: Repeated = None,
    adjust: Literal["tukey", "holm", "none"] = "tukey",
    random: Random = "design",
    cluster: Repeated = None,
    each: str | None = None,
    where: Repeated = None,
    levels: Repeated = None,
    join: Path | None = None,
    figures: Path | None = None,
) -> int:
    """Fit a mixed model to a table, and print its tests.

    Parameters
    ----------
    file
        A CSV, TSV or Excel table with a row for each observation.
    formula
        In lme4's syntax, such as `kappa ~ sex * stress + (1 | animal)`. In a table from `fit` or
        `measures`, the left side can name a parameter or measure, or be empty to test them all.
    family
        `binomial` is for an outcome of 0 and 1, or `cbind(successes, failures)`. `poisson` is for
        counts.
    df
        How to test. `robust` lets spreads differ. The next three are the classical tests of a
        linear model, and `asymptotic` gives glmer's z tests of a generalised one.
    table
        What to print. `rank_tests` repeats the contrasts by Wilcoxon's tests.
    contrast
        What to compare, such as `stress | sex`. Repeat it for more. Unset, every simple effect.
    adjust
        The adjustment within each family of contrasts.
    random
        The random part of a formula that has none, from animals, time points, litters and cages.
    cluster
        A further column that groups animals as litters do, such as `tank`. Repeat it for more.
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
    from behaviour.statistics import lme as library
    from flows.study.tables.csv import print_csv

    with _cautions_printed():
        results = library.lme(
            file,
            formula,
            family=family,
            df=df,
            random=random,
            clusters=cluster or (),
            contrasts=contrast or (),
            adjust=adjust,
            rank_tests=table == "rank_tests",
            each=each,
            where=_filters(where or ()),
            levels=_pairs(levels or ()),
            join=join,
        )
        _describe(results)
    if figures:
        _draw(results, figures)
    print_csv(getattr(results, table))
    return int(results.models["reason"].notna().any())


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
    df: LinearDf = "robust",
    cluster: Repeated = None,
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
        How the simulated studies are tested, as in `lme`.
    cluster
        A further column that groups animals as litters do. Repeat it for more.
    where
        Use only rows with these values, such as `parameter=kappa`.
    join
        A table with a row for each animal, whose columns the formula can then use.
    """
    from rich.progress import Progress

    from behaviour.statistics import lme as library
    from flows.study.tables.csv import print_csv

    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with _cautions_printed(), bar:
        task = bar.add_task("simulate")
        table = library.power(
            file,
            formula,
            term=term,
            animals=animals or (),
            litter_size=litter_size,
            difference=difference,
            alpha=alpha,
            simulations=simulations,
            seed=seed,
            df=df,
            clusters=cluster or (),
            where=_filters(where or ()),
            join=join,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
        console.print(f"Simulated from {table.attrs['formula']}")
    print_csv(table)
    if len(enough := table[table["power"] >= target]):
        n, litters = enough.iloc[0][["animals", "litters"]]
        size = f"{n} animals in {litters} litters" if litters and litters > 0 else f"{n} animals"
        console.print(f"The smallest size tried that reaches {target:.0%} power is {size}.")
    else:
        console.print(f"No size tried reaches {target:.0%} power. Try more with --animals.")
    if difference is None:
        console.print("A pilot's estimate is noisy: set the effect that matters with --difference.")


def _pairs(options: Sequence[str]) -> dict[str, list[str]]:
    """The values for each column, from options such as `stress=pre,post`."""
    pairs: dict[str, list[str]] = {}
    for option in options:
        column, equals, values = (part.strip() for part in option.partition("="))
        if not equals:
            raise InputError(f"Write {option!r} as column=value, or as column=one,two.")
        if column in pairs:
            raise InputError(f"{column} is named twice. Write its values as {column}=one,two.")
        pairs[column] = [value.strip() for value in values.split(",")]
    return pairs


def _filters(options: Sequence[str]) -> dict[str, list[str | None]]:
    """As `_pairs`, where NA asks for the rows that have no value."""
    pairs = _pairs(options).items()
    return {name: [None if v == "NA" else v for v in values] for name, values in pairs}


@contextmanager
def _cautions_printed() -> Iterator[None]:
    """Print the library's warnings as plain sentences, once the work is done."""
    from behaviour.statistics.lme import ModelWarning

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ModelWarning)
        yield
    for warning in caught:
        console.print(str(warning.message), style="yellow")


def _describe(results: "MixedModels") -> None:
    """Say what was fitted, and to how many rows."""
    for row in results.models.dropna(subset="formula").to_dict("records"):
        text = f"{row['formula']}: {row['nobs']:.0f} rows used, {row['n.dropped']:.0f} dropped; "
        if row["family"] == "gaussian":
            text += f"Shapiro-Wilk p = {row['shapiro.p.value']:.3g}."
        else:
            text += f"{row['family']}, on the {row['scale']} scale."
        if row["singular"]:
            text += " The fit is singular: a variance is 0, or a correlation ±1."
        console.print(text)


def _draw(results: "MixedModels", folder: Path) -> None:
    import matplotlib

    from behaviour.statistics import plots

    tested = results.anova.dropna(subset="p.value")
    shown = plots.strongest(tested, MAX_PANELS) or list(results.formulas)[:MAX_PANELS]
    rows = results.rows[results.rows[".outcome"].isin(shown)]
    folder.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"text.parse_math": False, "savefig.dpi": 150}):
        plots.plot_diagnostics(rows).savefig(folder / "residuals.png")
        if len(results.cells):
            cells = results.cells[results.cells["outcome"].isin(shown)]
            plots.plot_means(rows, cells).savefig(folder / "means.png")


COMMANDS: tuple[Callable[..., int | None] | App, ...] = (lme, power)
