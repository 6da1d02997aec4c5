"""How many animals and litters an effect needs, by simulation from a fitted model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice, zip_longest
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from behaviour.errors import InputError
from behaviour.statistics.design import Design, build_design
from behaviour.statistics.fit import MixedFit
from behaviour.statistics.formula import RandomTerm
from behaviour.statistics.layout import cluster_columns, unit_columns
from behaviour.statistics.model import fit_outcome
from behaviour.statistics.random_effects import Component
from behaviour.statistics.scales import Array
from behaviour.statistics.tidy import f_test
from behaviour.statistics.variables import (
    Codes,
    Factor,
    choices,
    combine,
    constant_within,
    count,
    group_codes,
)

MAX_ANIMALS = 20_000
MAX_SIMULATIONS = 100_000
Item = TypeVar("Item")


def power(
    fit: MixedFit,
    term: str,
    animals: Sequence[int] = (),
    *,
    litter_size: int | None = None,
    difference: float | None = None,
    n_simulations: int = 500,
    alpha: float = 0.05,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """The share of simulated studies of each size whose F test of `term` has p < `alpha`.

    A study copies the layout of the fitted animals, taking each group in turn, and draws new
    random effects and noise. `difference` replaces the term's fitted size, on the test scale:
    between two levels, a difference of such differences, or a slope.
    """
    if fit.family != "gaussian":
        raise InputError("Power is for linear models only.")
    layout = _PilotLayout(fit.design)
    animals = animals or sorted({round(layout.n_animals * k) for k in (0.5, 1, 1.5, 2, 3, 4)})
    if not (2 <= min(animals) <= max(animals) <= MAX_ANIMALS):
        raise InputError(f"The numbers of animals must be from 2 to {MAX_ANIMALS}.")
    if not (1 <= n_simulations <= MAX_SIMULATIONS and 0 < alpha < 1 and seed >= 0):
        raise InputError(
            f"Give 1 to {MAX_SIMULATIONS} simulations, an alpha between 0 and 1, "
            "and a seed of 0 or more."
        )
    mean, difference = _true_mean(fit, term, difference)
    results = []
    for done, n_animals in enumerate(animals, 1):
        rows, source, n_litters = layout.grow(n_animals, litter_size)
        row = {"term": term, "difference": difference, "animals": n_animals, "litters": n_litters}
        try:
            design = build_design(rows, fit.design.formula)
            draws = _draws(fit, rows, source, np.random.default_rng([seed, n_animals]))
            outcomes = (mean[source] + noise for noise in islice(draws, n_simulations))
            results.append(row | _share_significant(fit, design, term, outcomes, alpha))
        except InputError as error:
            results.append(row | {"reason": str(error)})
        if progress:
            progress(done, len(animals))
    counts = ["power", "conf.low", "conf.high", "simulations", "failed", "reason"]
    return pd.DataFrame(results, columns=["term", "difference", "animals", "litters", *counts])


def _true_mean(fit: MixedFit, term: str, difference: float | None) -> tuple[Array, float]:
    """The fixed part of each fitted row, with the term at the size asked for, and that size."""
    design, terms = fit.design, list(fit.design.hypotheses)
    if term not in terms:
        raise InputError(f"The model has no term {term!r}. {choices(term, terms)}")
    if not design.fixed.kept.all() or design.absorbed:
        raise InputError("Power needs a model that is wholly estimable. " + " ".join(design.notes))
    beta, rows = design.to_basis @ fit.inference.beta, design.hypotheses[term]
    found = rows @ beta
    largest = float(np.abs(found).max())
    if difference is not None:
        if not np.isfinite(difference):
            raise InputError("The difference must be a finite number.")
        shape = found / largest if largest else np.ones(len(found))
        beta = beta + np.linalg.lstsq(rows, difference * shape - found)[0]
    return design.fixed.matrix @ beta, largest if difference is None else difference


def _draws(
    fit: MixedFit, rows: pd.DataFrame, source: Codes, rng: np.random.Generator
) -> Iterator[Array]:
    """The random effects and noise of one study after another."""
    parts = []
    for component, covariance in zip(fit.design.components, fit.covariances, strict=True):
        variances, axes = np.linalg.eigh(covariance)
        loadings = component.columns[source] @ axes * np.sqrt(np.maximum(variances, 0))
        parts.append((group_codes(rows, component.term.group), loadings))
    while True:
        noise = rng.normal(0, np.sqrt(fit.residual_variance), len(rows))
        for groups, loadings in parts:
            noise += (rng.normal(size=(count(groups), loadings.shape[1]))[groups] * loadings).sum(1)
        yield noise


def _share_significant(
    fit: MixedFit, design: Design, term: str, outcomes: Iterator[Array], alpha: float
) -> dict[str, float]:
    """The power, with exact (Clopper-Pearson) limits. A failed fit is not significant."""
    if not design.fixed.kept.all() or design.absorbed:
        raise InputError("too few animals or litters to fill every group")
    n = hits = tested = 0
    for y in outcomes:
        n += 1
        with suppress(InputError):
            p = f_test(fit_outcome(design, y, df=fit.df), term)[3]
            hits, tested = hits + (p < alpha), tested + (p >= 0)
    return {
        "power": hits / n,
        "conf.low": betaincinv(hits, n - hits + 1, 0.025) if hits else 0.0,
        "conf.high": betaincinv(hits + 1, n - hits, 0.975) if hits < n else 1.0,
        "simulations": n,
        "failed": n - tested,
    }


class _PilotLayout:
    """The fitted rows as animals within litters, from which to make a study of any size.

    The litter is the outermost random grouping above the animal, whatever it is called. Where
    litters and cages cross, it is each set of animals that they link, which is copied whole.
    """

    def __init__(self, design: Design) -> None:
        self._rows = rows = design.rows
        self._factors = [v.codes for v in design.fixed.values.values() if isinstance(v, Factor)]
        terms = sorted(design.components, key=lambda component: count(component.groups))
        predictors = {variable.column for variable in design.formula.variables}
        # A litter's females, or an animal under stress, are not units of their own.
        parts = [c for c in terms if _is_part(c.term, terms, predictors)]
        terms = [c for c in terms if not any(c is part for part in parts)]
        named = unit_columns(rows)
        if "animal" in named:
            self._animals = group_codes(
                rows, [named[n] for n in ("litter", "animal") if n in named]
            )
        else:
            clusters = [(name,) for name in cluster_columns(rows)]
            inner = [c.groups for c in terms if c.term.group not in clusters]
            self._animals = inner[0] if inner else np.arange(len(rows))
        self.n_animals = count(self._animals)
        wide = [c for c in terms if not constant_within(self._animals, c.groups)]
        above = [c for c in wide if constant_within(c.groups, self._animals)]
        if not all(_is_within(c.term, above) for c in wide):
            raise InputError(
                "Power needs each animal to stay in one litter, cage or other grouping."
            )
        self._litters = design.blocks.block_of_row if above else self._animals
        # A grouping column that is not a predictor names a litter, an animal or a part of one,
        # unless it is a condition that littermates share.
        outer = [c for c in above if not _is_within(c.term, [o for o in above if o is not c])]
        predictors |= {
            name
            for c in wide
            for o in outer
            if _is_within(c.term, [o]) and not any(c is other for other in above)
            for name in c.term.group[len(o.term.group) :]
        }
        self._groupings = [c.term.group for c in above]
        self._ids = [c for c in design.formula.columns if c not in predictors]

    def grow(
        self, n_animals: int, litter_size: int | None
    ) -> tuple[pd.DataFrame, Codes, int | None]:
        """The new rows, the fitted row that each copies, and the number of litters."""
        if litter_size is not None and (litter_size < 1 or len(self._groupings) != 1):
            raise InputError(
                "A litter size must be 1 or more, and needs a model with litters or with cages, "
                "but not both."
            )
        members = list(islice(self._new_animals(litter_size), n_animals))
        rows_of = pd.Series(self._animals).groupby(self._animals).indices
        source = np.concatenate([rows_of[animal] for _, animal in members])
        sizes = [len(rows_of[animal]) for _, animal in members]
        litter = np.repeat([litter for litter, _ in members], sizes)
        animal = np.repeat(np.arange(n_animals), sizes)
        rows = self._rows.iloc[source].reset_index(drop=True)
        for column in self._ids:
            old = group_codes(self._rows, [column])
            if constant_within(old, self._litters):
                rows[column] = litter
            elif any(column in grouping for grouping in self._groupings):
                rows[column] = combine(len(rows), [litter, old[source]])
            else:
                rows[column] = combine(len(rows), [animal, old[source]])
        n_litters = count(group_codes(rows, self._groupings[0])) if self._groupings else None
        return rows, source, n_litters

    def _new_animals(self, litter_size: int | None) -> Iterator[tuple[int, int]]:
        """(new litter, fitted animal) without end, taking the litters' groups in turn."""
        first = np.unique(self._animals, return_index=True)[1]
        animals = pd.DataFrame(
            {
                "litter": self._litters[first],
                "treatment": self._cells(self._litters)[first],
                "group": self._cells(self._animals)[first],
            }
        )
        pools = []
        for _, pool in animals.groupby("treatment"):
            litters = [list(_mixed(litter)) for _, litter in pool.groupby("litter")]
            pools.append((cycle(litters), _in_turn(list(pool.groupby("group").groups.values()))))
        for litter, (whole, singly) in enumerate(cycle(pools)):
            for animal in islice(singly, litter_size) if litter_size else next(whole):
                yield litter, animal

    def _cells(self, units: Codes) -> Codes:
        return combine(len(units), (f for f in self._factors if constant_within(f, units)))


def _is_within(term: RandomTerm, litters: Sequence[Component]) -> bool:
    """Whether the term is the litter's own, or the litter in some condition."""
    return any(term.group[: len(c.term.group)] == c.term.group for c in litters)


def _is_part(term: RandomTerm, others: Sequence[Component], predictors: set[str]) -> bool:
    """Whether the term is another one divided by predictors alone."""
    whole = tuple(name for name in term.group if name not in predictors)
    return whole != term.group and any(c.term.group == whole for c in others)


def _in_turn(groups: Sequence[Sequence[Item]]) -> Iterator[Item]:
    """One item from each group in turn, without end."""
    return (next(group) for group in cycle([cycle(group) for group in groups]))


def _mixed(litter: pd.DataFrame) -> Iterator[int]:
    """Each animal once, with the groups alternating, so that a part of a litter is balanced."""
    rounds = zip_longest(*litter.groupby("group").groups.values())
    return (animal for one_of_each in rounds for animal in one_of_each if animal is not None)
