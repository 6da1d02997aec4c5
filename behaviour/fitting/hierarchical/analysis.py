"""One learning model for many animals, with a hierarchy over their parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from behaviour.errors import InputError
from behaviour.fitting.choices import refusal
from behaviour.fitting.em import common_model
from behaviour.fitting.hierarchical.posterior import Posterior, SamplingTarget, load_posterior
from behaviour.fitting.hierarchical.request import LeftOut, Sampling, Structure
from behaviour.fitting.hierarchical.sampling import Progress, first_guess, sample, target_of
from behaviour.fitting.hierarchical.structure import Hierarchy, build_hierarchy
from behaviour.fitting.map import to_natural
from behaviour.fitting.tables import covariates_and_text
from behaviour.fitting.units import Unit
from behaviour.models.model import Model

# The likelihood of times falls off a cliff past the non-decision time, so steps must be shorter.
_TIMED_ACCEPTANCE = 0.95


@dataclass(frozen=True)
class HierarchicalModel:
    """`units` are those that are fitted, in the order of `hierarchy.design.rows`."""

    model: Model
    units: list[Unit]
    hierarchy: Hierarchy
    structure: Structure

    @property
    def target(self) -> SamplingTarget:
        return target_of(self.model, self.units, self.hierarchy)

    def sample(
        self,
        sampling: Sampling | None = None,
        *,
        threads: int = 1,
        progress: Progress | None = None,
    ) -> Posterior:
        """Look at `diagnostics.failures` before you use the result."""
        sampling = sampling or Sampling()
        if self.model.response:
            sampling = replace(sampling, acceptance=max(sampling.acceptance, _TIMED_ACCEPTANCE))
        choices = [unit.choices_for(self.model) for unit in self.units]
        guess = first_guess(self.model, choices, self.hierarchy)
        return sample(self.target, guess, sampling, threads=threads, progress=progress)

    def natural(self, x: ArrayLike) -> NDArray[np.float64]:
        """Values on the parameters' scales, along the last axis, in natural units."""
        return to_natural(self.model, np.asarray(x, dtype=float))

    def load(self, file: Path) -> Posterior:
        """What `Posterior.save` wrote for this same analysis."""
        return load_posterior(self.target, file)

    def fold_columns(self, left_out: LeftOut) -> list[str]:
        """The columns in which the units that are left out together agree."""
        if left_out == "session" and self.units[0].kind != "session":
            raise InputError(
                "A session can be left out only if each has its own parameters. Make `session` "
                "the unit, or leave out animals or time points."
            )
        keys = ["animal", "timepoint", "session"]
        return keys[: keys.index(left_out) + 1]


def prepare(
    model: Model,
    units: Sequence[Unit],
    structure: Structure | None = None,
    rows: pd.DataFrame | None = None,
) -> HierarchicalModel:
    """Set up a hierarchical model, and check all that can be checked without sampling.

    `behaviour.fit(..., method="mcmc")` does this, and the sampling, from a table of trials.

    Parameters
    ----------
    model
        The learning model.
    units
        What has parameters of its own, from `make_units`.
    structure
        The formula and the priors. By default all units share one mean.
    rows
        A row for each unit, if the formula uses more than their `columns`.

    Returns
    -------
    HierarchicalModel
        Its `sample()` draws from the posterior.

    Examples
    --------
    >>> posterior = prepare(get_model("ql4"), units, Structure("sex")).sample()  # doctest: +SKIP
    """
    structure = structure or Structure()
    rows = unit_rows(units) if rows is None else rows
    model = common_model(model, [unit.choices_for(model) for unit in units]) if units else model
    hierarchy = build_hierarchy(
        model,
        rows,
        structure.formula,
        priors=structure.priors,
        varying=structure.varying,
        clusters=structure.clusters,
    )
    return HierarchicalModel(
        model, [units[i] for i in hierarchy.design.rows.index], hierarchy, structure
    )


def fittable(
    models: Sequence[Model],
    units: Sequence[Unit],
    other_refusal: Callable[[Model, Unit], str | None] = lambda *_: None,
) -> tuple[list[Unit], dict[str, str]]:
    """The units that all the models can take, as comparing them needs; and why not the others."""
    kept, refused = [], {}
    for unit in units:
        reasons = (other_refusal(each, unit) or refusal(each, unit.choices) for each in models)
        if reason := next(filter(None, reasons), None):
            refused[unit.id] = reason
        else:
            kept.append(unit)
    if not kept:
        raise InputError(next(iter(refused.values()), "No session has a choice to fit."))
    return kept, refused


def unit_rows(units: Sequence[Unit]) -> pd.DataFrame:
    """The units' keys and factors, as text but for `session` and the covariates."""
    rows = pd.DataFrame([unit.columns for unit in units] or {"animal": [], "session": []})
    return covariates_and_text(rows).assign(session=rows["session"].astype("Int64"))


def check_varying(models: Sequence[Model], varying: Sequence[str] | None) -> None:
    """Each name must be a parameter of one of the models, though not of all."""
    known = list(dict.fromkeys(name for model in models for name in model.names))
    if unknown := [name for name in varying or () if name not in known]:
        raise InputError(
            f"{unknown[0]!r} cannot vary: it is not a parameter. There are {', '.join(known)}."
        )
