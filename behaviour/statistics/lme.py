"""`behaviour.lme` and `behaviour.power`: from a table and a formula to tidy results."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from behaviour.errors import InputError
from behaviour.readers.user_tables import TableSource
from behaviour.statistics import power as simulation
from behaviour.statistics.analysis import Analysis, MixedModels, analyse
from behaviour.statistics.fit import Family
from behaviour.statistics.formula import term_name
from behaviour.statistics.inference import DfMethod
from behaviour.statistics.layout import (
    RandomPart,
    cluster_columns,
    confounding_notes,
    unit_columns,
    unused_cluster_notes,
)
from behaviour.statistics.means import Adjustment, parse_comparison
from behaviour.statistics.model import fit_model
from behaviour.statistics.model_input import read_model_input
from behaviour.statistics.selection import Where


class ModelWarning(UserWarning):
    """Something that the reader of a model's tables should know."""


def lme(
    table: TableSource,
    formula: str,
    *,
    family: Family = "gaussian",
    df: DfMethod = "robust",
    random: RandomPart = "design",
    clusters: str | Sequence[str] = (),
    contrasts: str | Sequence[str] = (),
    adjust: Adjustment = "tukey",
    rank_tests: bool = False,
    each: str | None = None,
    where: Where | None = None,
    levels: Mapping[str, Sequence[str]] | None = None,
    join: TableSource | None = None,
) -> MixedModels:
    """Fit a mixed model to a table, as `rodent-pheno lme` does.

    Parameters
    ----------
    table
        A data frame, or a CSV, TSV or Excel file, with a row for each observation.
    formula
        In lme4's syntax, such as `kappa ~ sex * stress + (1 | animal)`. In the long tables of
        `fit` and `measures`, the left side can name a parameter or measure, which is then tested
        on its own scale, as in a study. With an empty left side, every one of them is tested.
    family
        "gaussian"; "binomial" for an outcome of 0 and 1, or for `cbind(successes, failures)`; or
        "poisson" for counts, which may have an `offset(log(minutes))`.
    df
        How to test. "robust" lets spreads differ, by cluster-robust errors with small-sample df.
        "kenward-roger", "satterthwaite" and "containment" are the classical tests of a linear
        model, and "asymptotic" gives glmer's z tests of a generalised one.
    random
        The random part of a formula that has none, from the animals, their time points, litters
        and cages: "design", "reduced", "animal" or "none".
    clusters
        Further columns that group animals as litters do, such as "tank". Those headed like
        `litter_id` or `cage` need to be named only with a classical `df`.
    contrasts
        What to compare, such as "stress | sex". By default it is every simple effect.
    adjust
        The adjustment within each family of contrasts: "tukey", "holm" or "none".
    rank_tests
        Repeat each contrast by Wilcoxon's rank-sum or signed-rank test, in `.rank_tests`.
    each
        Fit a model for each value of this column, and adjust each term across them by FDR.
    where
        Use only rows with these values, such as `{"timepoint": "pre", "dose": [0, 1]}`. None
        stands for a missing value.
    levels
        The order of a factor's levels, such as `{"stress": ["pre", "post"]}`.
    join
        A table with a row for each animal, whose columns the formula can then use.

    Returns
    -------
    MixedModels
        `.anova`, `.coefficients`, `.marginal_means`, `.contrasts`, `.models` and `.residuals` are
        data frames. Estimates are on the test scale, and marginal means in the outcome's units.
        `.notes` holds any cautions, each of which is also given as a `ModelWarning`.

    Raises
    ------
    InputError
        If the table or formula is at fault, or no model can be fitted.

    Examples
    --------
    >>> rats = pd.DataFrame({"rat": list("abcdef"), "y": [1, 2, 3, 5, 6, 7]})
    >>> rats["group"] = ["control"] * 3 + ["stress"] * 3
    >>> lme(rats, "y ~ group").anova[["term", "den.df"]].round(1)
        term  den.df
    0  group     4.0
    """
    clusters = _several(clusters)
    given = read_model_input(
        table,
        formula,
        each=each,
        where=where,
        levels=levels,
        join=join,
        strict=random != "none",
        clusters=clusters,
        binary=family == "binomial",
    )
    comparisons = tuple(parse_comparison(text, list(given.rows)) for text in _several(contrasts))
    analysis = Analysis(
        given.formula, df, random, adjust, comparisons or None, family, clusters, rank_tests
    )
    results = analyse(given.rows, analysis, each=given.each)
    failed = results.models.dropna(subset="reason")
    if not results.formulas:
        raise InputError(failed["reason"].iloc[0])
    notes = [
        *(f"{row.outcome} was not fitted: {row.reason}" for row in failed.itertuples()),
        *given.notes,
        *results.models["notes"].dropna().unique(),
        *confounding_notes(results.rows, given.formula),
        *unused_cluster_notes(given.rows, given.formula, clusters, df, random),
    ]
    _warn(notes)
    return replace(results, notes=tuple(notes))


def power(
    table: TableSource,
    formula: str,
    *,
    term: str | None = None,
    animals: Sequence[int] = (),
    litter_size: int | None = None,
    difference: float | None = None,
    alpha: float = 0.05,
    simulations: int = 500,
    seed: int = 0,
    df: DfMethod = "robust",
    clusters: str | Sequence[str] = (),
    where: Where | None = None,
    join: TableSource | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Simulate studies like a pilot to find how many animals an effect needs.

    Parameters
    ----------
    table, formula, df, clusters, where, join
        The pilot data and their model, as in `lme`.
    term
        The effect, such as "sex:stress". By default it is the model's last term.
    animals
        The numbers of animals to try. By default they run from half to four times the pilot's.
    litter_size
        How many animals to take from each litter. By default, litters are as in the pilot.
    difference
        The true effect on the test scale: between two levels, a difference of differences, or a
        slope. By default it is the pilot's estimate, which is noisy.
    alpha
        The significance level.
    simulations
        How many studies to simulate at each size.
    seed
        The same seed gives the same result, in whatever order the pilot's rows are.
    progress
        It is called with the number of sizes done and the number in all.

    Returns
    -------
    pandas.DataFrame
        A row for each size, with `animals`, `litters`, and the `power` with its 95% limits.
        `.attrs["formula"]` is the model that was simulated.

    Examples
    --------
    >>> power("pilot.csv", "kappa ~ treatment", difference=0.2, animals=[24, 48])  # doctest: +SKIP
    """
    clusters = _several(clusters)
    given = read_model_input(table, formula, where=where, join=join, clusters=clusters)
    if given.formula.response is None:
        raise InputError(f"Power is for one outcome. Name it, as in kappa ~ {given.formula}.")
    # The simulated animals copy the pilot's in turn, so their order must not be the file's.
    groupings = cluster_columns(given.rows, clusters, df)
    order = [*groupings, *unit_columns(given.rows).values(), *given.formula.columns]
    rows = given.rows.sort_values([*dict.fromkeys(order), given.formula.response.column])
    fit = fit_model(rows, given.formula, df=df, clusters=clusters)
    notes = [*given.notes, *fit.design.notes]
    notes += unused_cluster_notes(rows, given.formula, clusters, df, "design")
    if fit.n_dropped:
        notes.append(f"{fit.n_dropped} of the pilot's rows have a missing value, and are left out.")
    _warn(notes)
    found = simulation.power(
        fit,
        term or term_name(given.formula.fixed[-1]),
        sorted(set(animals)),
        litter_size=litter_size,
        difference=difference,
        n_simulations=simulations,
        alpha=alpha,
        seed=seed,
        progress=progress,
    )
    found.attrs["formula"] = str(fit.design.formula)
    return found


def _several(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _warn(notes: Sequence[str]) -> None:
    for note in notes:
        warnings.warn(note, ModelWarning, stacklevel=3)
