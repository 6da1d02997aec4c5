"""The work behind `fit --method mcmc`. Only what is asked for is computed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.hierarchical.analysis import (
    Analysis,
    check_varying,
    fittable,
    prepare,
    unit_rows,
)
from behaviour.fitting.hierarchical.cautions import doubts, failure_message
from behaviour.fitting.hierarchical.comparison import assess, compare
from behaviour.fitting.hierarchical.export import save_draws
from behaviour.fitting.hierarchical.posterior import Posterior
from behaviour.fitting.hierarchical.predictive import predictive_check
from behaviour.fitting.hierarchical.request import Sampling, Structure
from behaviour.fitting.hierarchical.summaries import (
    posterior_tables,
    read_contrasts,
    traces,
    unit_summaries,
)
from behaviour.fitting.replay import fitted_animals
from behaviour.fitting.tables import Fitted, fit_tables, stack
from behaviour.models.model import Model
from behaviour.statistics.formula import parse_formula
from flows.cli.fitting import Data, with_likelihood
from flows.cli.mcmc_options import McmcOptions
from flows.console import console
from flows.stages.hierarchical.figures import comparison_plots, file_names, model_plots
from flows.stages.statistics.model_input import with_animals
from flows.stages.statistics.user_table import typed, with_spellings

if TYPE_CHECKING:
    from flows.stages.figures import Plot


@dataclass(frozen=True)
class Sampled:
    """The models' posteriors, in the order in which they were named."""

    data: Data
    options: McmcOptions
    fits: list[tuple[Analysis, Posterior]]

    @property
    def all_ok(self) -> bool:
        return self.data.all_ok and not any(each.diagnostics.failures for _, each in self.fits)

    def table(self, name: str) -> pd.DataFrame:
        if name in ("parameters", "fits"):
            tables = fit_tables([each for of_model in self._units for each in of_model])
            return tables[name] if name == "fits" else with_likelihood(tables)
        if name in ("posterior_comparison", "posterior_loo"):
            return self._comparison[name]
        if name != "posterior_checks":
            return self._summaries[name]
        if not self._checks:
            raise InputError("These sessions cannot be simulated: the better side is not known.")
        return self._checks[name]

    def plots(self) -> list["Plot"]:
        tables = self._summaries | self._checks | {"traces": traces(*self.fits[0])}
        plots = model_plots(self.data.task, tables, self.fits[0][0].model.name, "hierarchical")
        return plots + (comparison_plots(self._comparison, "hierarchical") if self.fits[1:] else [])

    @cached_property
    def _units(self) -> list[list[Fitted]]:
        return [
            [
                Fitted(unit, analysis.model.name, "mcmc", summary)
                for unit, summary in zip(analysis.units, unit_summaries(analysis, at), strict=True)
            ]
            for analysis, at in self.fits
        ]

    @cached_property
    def _summaries(self) -> dict[str, pd.DataFrame]:
        return stack(posterior_tables(*fit, self.options.contrast or ()) for fit in self.fits)

    @cached_property
    def _comparison(self) -> dict[str, pd.DataFrame]:
        console.print("Bridge sampling and leave-one-out", style="dim")
        tables = stack(assess(*fit, self.options.leave_out, self.options.seed) for fit in self.fits)
        ranked = compare(tables["posterior_comparison"], tables["posterior_loo"])
        for doubt in doubts(ranked):
            console.print(doubt, style="yellow")
        return tables | {"posterior_comparison": ranked}

    @cached_property
    def _checks(self) -> dict[str, pd.DataFrame]:
        data = self.data
        cases = (
            fitted_animals(
                units, data.trials, data.rules, data.task.replay, data.task.cut_at(data.cut)
            )
            for units in self._units
        )
        tables = (
            predictive_check(*fit, own, self.options.seed)
            for fit, own in zip(self.fits, cases, strict=True)
        )
        return stack({"posterior_checks": table} for table in tables if len(table))


def sample_models(data: Data, models: Sequence[Model], options: McmcOptions) -> Sampled:
    """Every mistake that can be found beforehand is, since sampling takes minutes."""
    varying = tuple(options.varying) if options.varying else None
    check_varying(models, varying)
    units, left_out = fittable(models, data.units)
    data = replace(data, units=units, all_ok=data.all_ok and not left_out)
    structure, rows = Structure(options.formula, options.priors, varying), _rows(data, options)
    analyses = [prepare(model, units, structure, rows) for model in models]
    read_contrasts(analyses[0].hierarchy.design, options.contrast or ())
    analyses[0].fold_columns(options.leave_out)
    if options.save_draws:
        options.save_draws.mkdir(parents=True, exist_ok=True)
    console.print(f"Parameters vary as ~ {analyses[0].hierarchy.design.formula}")
    for note in (*left_out, *analyses[0].hierarchy.notes):
        console.print(note, style="yellow")
    files = file_names([model.name for model in models])
    fits = [(each, _sample(each, options, files[each.model.name])) for each in analyses]
    return Sampled(data, options, fits)


def _rows(data: Data, options: McmcOptions) -> pd.DataFrame:
    rows = unit_rows(data.units)
    if options.animals:
        rows = with_animals(rows, options.animals)
    formula = parse_formula(options.formula, rows.columns)
    text = with_spellings(rows.astype("str"), formula.columns)
    return typed(text, formula).assign(session=rows["session"])


def _sample(analysis: Analysis, options: McmcOptions, file: str) -> Posterior:
    name = analysis.model.name
    posterior = analysis.sample(
        Sampling(options.chains, draws=options.draws, retries=options.retries, seed=options.seed),
        threads=os.cpu_count() or 1,
        progress=lambda news: console.print(f"{name}: {news}", style="dim"),
    )
    checks = posterior.diagnostics
    if checks.failures:
        console.print(failure_message(name, "; ".join(checks.failures)), style="red")
    else:
        size = min(checks.ess_bulk, checks.ess_tail)
        console.print(f"{name} converged: R-hat {checks.r_hat:.3f}, effective size {size:,.0f}.")
    if options.save_draws:
        save_draws(analysis, posterior, options.save_draws / f"{file}.nc")
    return posterior
