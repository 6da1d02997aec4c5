"""A posterior as tables, and as a file for ArviZ.

Estimates are medians, and intervals are of highest density.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from behaviour.fitting.choices import count_choices
from behaviour.fitting.hierarchical.analysis import HierarchicalModel
from behaviour.fitting.hierarchical.libraries import effective_size, highest_density, r_hat
from behaviour.fitting.hierarchical.posterior import Posterior
from behaviour.fitting.map import informed
from behaviour.fitting.result import Fit
from behaviour.statistics.design import Design
from behaviour.statistics.means import (
    Comparison,
    factor_terms,
    linear_functions,
    parse_comparison,
    simple_comparisons,
)
from behaviour.statistics.scales import Array

OVERALL = "(all)"
_TRACE_DRAWS = 500


def read_contrasts(design: Design, texts: Sequence[str] = ()) -> tuple[Comparison, ...]:
    """Such as `stress | sex`; by default every simple effect. A mistake is refused here."""
    asked = [parse_comparison(text, list(design.rows.columns)) for text in texts]
    comparisons = tuple(dict.fromkeys(asked or simple_comparisons(factor_terms(design))))
    linear_functions(design, comparisons, pairs=True)
    return comparisons


def posterior_tables(
    analysis: HierarchicalModel, posterior: Posterior, contrasts: Sequence[str] = ()
) -> dict[str, pd.DataFrame]:
    """Summarise a posterior. Every row names its model, and says whether the fit `converged`.

    Parameters
    ----------
    analysis, posterior
        What `prepare` returned, and what its `sample()` did.
    contrasts
        What to compare, such as "stress | sex". By default, every simple effect.

    Returns
    -------
    dict
        The tables `posterior_fits`, `posterior_means`, `posterior_contrasts`,
        `posterior_coefficients` and `posterior_spreads`.

    Examples
    --------
    >>> posterior_tables(analysis, analysis.sample())["posterior_means"]  # doctest: +SKIP
    """
    design = analysis.hierarchy.design
    coefficients = analysis.hierarchy.to_design @ posterior.draws.coefficients
    tables = {
        "posterior_fits": _fit_row(analysis, posterior),
        "posterior_means": _means(analysis, coefficients),
        "posterior_contrasts": _contrasts(
            analysis, coefficients, read_contrasts(design, contrasts)
        ),
        "posterior_coefficients": _coefficients(analysis, coefficients),
        "posterior_spreads": _rows(
            analysis,
            {"level": [level.name for level in analysis.hierarchy.levels]},
            _describe(posterior.draws.spreads),
        ).drop(columns="reason"),
    }
    return {name: with_convergence(table, analysis, posterior) for name, table in tables.items()}


def with_convergence(
    table: pd.DataFrame, analysis: HierarchicalModel, posterior: Posterior
) -> pd.DataFrame:
    """The table with the columns `model` and `converged`."""
    table = table.assign(converged=not posterior.diagnostics.failures)
    table.insert(0, "model", analysis.model.name)
    return table


def unit_summaries(analysis: HierarchicalModel, posterior: Posterior) -> list[dict[str, Any]]:
    """For `tables.Fitted`. A parameter is identified if its unit can be told from its group."""
    model, x = analysis.model, posterior.draws.x
    centre, sd = np.median(x, axis=(0, 1)), x.std(axis=(0, 1))
    errors = analysis.natural(x).std(axis=(0, 1))
    scatter = np.median(np.linalg.norm(posterior.draws.spreads, axis=2), axis=(0, 1))
    prior_sd = dict(zip(model.names, scatter.tolist(), strict=True))
    log_likelihoods = posterior.density.likelihood(centre)[0].tolist()
    mark, summaries = {"converged": not posterior.diagnostics.failures}, []
    for i, unit in enumerate(analysis.units):
        n, values = count_choices(unit.choices), analysis.natural(centre[i])
        fit = Fit(model, "mcmc", n, values, sd[i], log_likelihoods[i], prior_sd)
        rows = zip(
            fit.parameter_rows(),
            errors[i].tolist(),
            informed(fit, unit.choices_for(model)),
            strict=True,
        )
        summaries.append(
            {
                "explains": model.explains,
                "n_trials": n,
                "n_parameters": len(values),
                "log_likelihood": fit.log_likelihood,
                "beats_baseline": None,
                "parameters": [row | {"std.error": e, "informed": i} | mark for row, e, i in rows],
                **mark,
            }
        )
    return summaries


def traces(analysis: HierarchicalModel, posterior: Posterior) -> pd.DataFrame:
    """Some of each chain's draws of the overall means and of the innermost spreads."""
    draws, hierarchy = posterior.draws, analysis.hierarchy
    kept = np.arange(0, draws.x.shape[1], -(-draws.x.shape[1] // _TRACE_DRAWS))
    axes = {
        "chain": range(1, len(draws.x) + 1),
        "draw": kept + 1,
        "parameter": analysis.model.names,
    }
    table = pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)
    table["mean"] = (hierarchy.columns.mean(axis=0) @ draws.coefficients[:, kept]).ravel()
    table["spread"] = draws.spreads[:, kept, -1].ravel()
    table["scale"] = table["parameter"].map({p.name: p.scale for p in analysis.model.parameters})
    return with_convergence(table, analysis, posterior)


def _fit_row(analysis: HierarchicalModel, posterior: Posterior) -> pd.DataFrame:
    design, (chains, draws) = analysis.hierarchy.design, posterior.chains.log_density.shape
    row = {
        "formula": str(design.formula),
        "priors": analysis.structure.priors,
        "unit": analysis.units[0].kind,
        "n_animals": design.rows["animal"].nunique(),
        "n_units": len(analysis.units),
        "n_trials": sum(count_choices(unit.choices) for unit in analysis.units),
        "chains": chains,
        "draws": draws,
    }
    return pd.DataFrame([row | posterior.diagnostics.row()])


def _means(analysis: HierarchicalModel, coefficients: Array) -> pd.DataFrame:
    design = analysis.hierarchy.design
    cells = linear_functions(design, tuple(map(Comparison, factor_terms(design))), pairs=False)
    rows = np.vstack([design.fixed.at({}, 1), cells.rows])
    labels = {name: [OVERALL, *cells.labels[name]] for name in ("term", "level")}
    link = rows @ coefficients
    values = _describe(analysis.natural(link))
    values |= {
        "link.estimate": np.median(link, axis=(0, 1)),
        "link.std.error": link.std(axis=(0, 1)),
    }
    table = _rows(analysis, labels, values, design.reasons(rows))
    return table[(table["term"] == OVERALL) | _varies(analysis, table)]


def _contrasts(
    analysis: HierarchicalModel, coefficients: Array, comparisons: tuple[Comparison, ...]
) -> pd.DataFrame:
    design = analysis.hierarchy.design
    pairs, cells = (linear_functions(design, comparisons, pairs=each) for each in (True, False))
    family = ["term", "by", "by.level"]
    known, wanted = (pd.DataFrame(each.labels).fillna("") for each in (cells, pairs))
    place = {key: i for i, key in enumerate(known[[*family, "level"]].itertuples(index=False))}
    first, second = (
        [place[key] for key in wanted[[*family, level]].itertuples(index=False)]
        for level in ("level1", "level2")
    )
    natural = analysis.natural(cells.rows @ coefficients)
    in_units = _interval(natural[:, :, first] - natural[:, :, second])
    values = _effect(pairs.rows @ coefficients) | {f"natural.{n}": v for n, v in in_units.items()}
    table = _rows(analysis, pairs.labels, values, pairs.reasons)
    return table[_varies(analysis, table)]


def _coefficients(analysis: HierarchicalModel, coefficients: Array) -> pd.DataFrame:
    design = analysis.hierarchy.design
    reasons = design.reasons(np.eye(len(design.fixed.names)))
    table = _rows(analysis, {"term": design.fixed.names}, _effect(coefficients), reasons)
    return table[(table["term"] == design.fixed.names[0]) | _varies(analysis, table)]


def _varies(analysis: HierarchicalModel, table: pd.DataFrame) -> pd.Series:
    varying = analysis.structure.varying
    return table["parameter"].isin(analysis.model.names if varying is None else varying)


def _interval(draws: Array) -> dict[str, Array]:
    """This and the next two take (chains, draws, rows, parameters), and drop the first two axes."""
    if not draws.size:  # a formula with no factor has no contrasts
        return dict.fromkeys(("estimate", "conf.low", "conf.high"), draws[0, 0])
    low, high = highest_density(draws)
    return {"estimate": np.median(draws, axis=(0, 1)), "conf.low": low, "conf.high": high}


def _describe(draws: Array) -> dict[str, Array]:
    values = _interval(draws) | {"std.error": draws.std(axis=(0, 1))}
    moving = values["std.error"] > 0  # not so for what is held at 0
    for name, diagnose in (("r_hat", r_hat), ("ess_bulk", effective_size)):
        values[name] = np.full(moving.shape, np.nan)
        if moving.any():
            values[name][moving] = diagnose(draws[:, :, moving])
    return values


def _effect(draws: Array) -> dict[str, Array]:
    return _describe(draws) | {"p.positive": (draws > 0).mean(axis=(0, 1))}


def _rows(
    analysis: HierarchicalModel,
    labels: dict[str, Any],
    values: dict[str, Array],
    reasons: np.ndarray | None = None,
) -> pd.DataFrame:
    """Parameter by parameter. What the design cannot estimate has its reason, and no numbers."""
    described = pd.DataFrame(labels, dtype="str")
    reason = pd.Series(reasons, described.index, dtype="str")
    tables = []
    for k, parameter in enumerate(analysis.model.parameters):
        numbers = pd.DataFrame({name: each[:, k] for name, each in values.items()})
        numbers.loc[reason.notna()] = np.nan
        table = described.join(numbers).assign(scale=parameter.scale, reason=reason)
        table.insert(0, "parameter", parameter.name)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def save_draws(analysis: HierarchicalModel, posterior: Posterior, file: Path) -> None:
    """`arviz.from_netcdf` opens it. `value` is in natural units, and the rest on the scales."""
    import xarray as xr

    hierarchy, draws, chains = analysis.hierarchy, posterior.draws, posterior.chains
    lead, (n_chains, n_draws) = ("chain", "draw"), chains.log_density.shape
    place = {"chain": np.arange(n_chains), "draw": np.arange(n_draws)}
    coefficients = hierarchy.to_design @ draws.coefficients
    reasons = hierarchy.design.reasons(np.eye(coefficients.shape[2]))
    coefficients[:, :, reasons.astype(bool)] = np.nan
    variables = {
        "coefficient": ((*lead, "term", "parameter"), coefficients),
        "spread": ((*lead, "level", "parameter"), draws.spreads),
        "value": ((*lead, "unit", "parameter"), analysis.natural(draws.x)),
    }
    labels = {
        "parameter": list(analysis.model.names),
        "term": hierarchy.design.fixed.names,
        "level": [level.name for level in hierarchy.levels],
        "unit": [unit.id for unit in analysis.units],
        "animal": ("unit", [unit.columns["animal"] for unit in analysis.units]),
        "scale": ("parameter", [each.scale for each in analysis.model.parameters]),
    }
    failures = posterior.diagnostics.failures
    about = {
        "model": analysis.model.name,
        "formula": str(hierarchy.design.formula),
        "priors": analysis.structure.priors,
        "converged": f"no: {'; '.join(failures)}" if failures else "yes",
    }
    records = {
        "lp": chains.log_density,
        "energy": chains.energy,
        "diverging": chains.diverging,
        "n_steps": chains.n_steps,
    }
    groups = {
        "posterior": xr.Dataset(variables, place | labels, about),
        "sample_stats": xr.Dataset({name: (lead, each) for name, each in records.items()}, place),
    }
    xr.DataTree.from_dict(groups).to_netcdf(file, engine="h5netcdf")
