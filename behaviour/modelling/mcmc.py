"""Hierarchical fits by `mcmc`: one call samples each model, and later calls read its draws."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.hierarchical.request import LeftOut, McmcRequest, Sampling, Structure
from behaviour.fitting.replay import FittedAnimal
from behaviour.fitting.tables import Fitted, fit_tables, stack
from behaviour.fitting.units import KEYS, Unit
from behaviour.modelling.calls import Summary, Tables
from behaviour.modelling.data import FitData, order_refusal
from behaviour.modelling.executor import Call, Executor
from behaviour.modelling.fits import CANNOT_SIMULATE, Estimates
from behaviour.modelling.specs import ModelSpec

if TYPE_CHECKING:
    from behaviour.fitting.hierarchical.analysis import HierarchicalModel
    from behaviour.fitting.hierarchical.bayes_factors import Effect
    from behaviour.fitting.hierarchical.bridge import Evidence
    from behaviour.fitting.hierarchical.posterior import Posterior

CHAINS_FILE, DRAWS_FILE = "chains.npz", "draws.nc"
# A draw holds a number for each effect, and a few copies of it are alive at once.
_GB_PER_UNIT_DRAW = 6e-7
_UNRELIABLE = (
    "One of its two fits did not converge, or bridge sampling was imprecise. Do not report this "
    "Bayes factor. Try more draws."
)

# (a row per unit, with its keys and factors) -> those rows with the formula's columns, the formula
AddPredictors = Callable[[pd.DataFrame], tuple[pd.DataFrame, str]]


@dataclass(frozen=True)
class McmcJob:
    """One model of one analysis. `rows` describes the `units`."""

    spec: ModelSpec
    units: Sequence[Unit]
    rows: pd.DataFrame
    structure: Structure

    def prepare(self) -> "HierarchicalModel":
        from behaviour.fitting.hierarchical.analysis import prepare

        return prepare(self.spec.model, self.units, self.structure, self.rows)

    def open(self, draws: "Posterior | Path") -> tuple["HierarchicalModel", "Posterior"]:
        model = self.prepare()
        return model, model.load(draws) if isinstance(draws, Path) else draws


def _sample(
    job: McmcJob,
    sampling: Sampling,
    threads: int,
    progress: Callable[[str], None] | None,
    out: Path | None = None,
) -> "Posterior | None":
    """The draws can take gigabytes, so an executor that keeps results gets them as a file."""
    posterior = job.prepare().sample(sampling, threads=threads, progress=progress)
    if out is None:
        return posterior
    posterior.save(out / CHAINS_FILE)
    return None


def _summarise(
    job: McmcJob, draws: "Posterior | Path", contrasts: Sequence[str], out: Path | None = None
) -> tuple[Tables, list[Summary]]:
    from behaviour.fitting.hierarchical import summaries

    fit = job.open(draws)
    if out:
        summaries.save_draws(*fit, out / DRAWS_FILE)
    tables = summaries.posterior_tables(*fit, contrasts) | {"traces": summaries.traces(*fit)}
    return tables, summaries.unit_summaries(*fit)


def _assess(job: McmcJob, draws: "Posterior | Path", left_out: LeftOut, seed: int) -> Tables:
    from behaviour.fitting.hierarchical.comparison import assess

    return assess(*job.open(draws), left_out, seed)


def _evidence(job: McmcJob, draws: "Posterior | Path", seed: int) -> tuple["Evidence", bool]:
    """The marginal likelihood, and whether the fit converged."""
    from behaviour.fitting.hierarchical.bridge import bridge_sample

    posterior = job.open(draws)[1]
    return bridge_sample(posterior, seed), not posterior.diagnostics.failures


def _evidence_without(
    job: McmcJob,
    effect: "Effect",
    sampling: Sampling,
    threads: int,
    progress: Callable[[str], None] | None,
) -> tuple["Evidence", bool]:
    from behaviour.fitting.hierarchical.bayes_factors import without
    from behaviour.fitting.hierarchical.bridge import bridge_sample

    posterior = without(job.prepare(), effect).sample(sampling, threads=threads, progress=progress)
    return bridge_sample(posterior, sampling.seed), not posterior.diagnostics.failures


def _check(
    job: McmcJob, draws: "Posterior | Path", animals: Sequence[FittedAnimal], seed: int
) -> Tables:
    from behaviour.fitting.hierarchical.predictive import predictive_check

    checks = predictive_check(*job.open(draws), animals, seed)
    return {"posterior_checks": checks} if len(checks) else {}


def _summary_table(name: str) -> Any:
    return property(lambda self: self.summary_tables[name])


class HierarchicalFits(Estimates):
    """What `behaviour.fit` returns for `mcmc`. docs/tables.md describes the tables' columns.

    Look at `problems`, or at the column `converged`, before you use a result. The comparison and
    the checks take time, and are computed when they are first asked for.

    Attributes
    ----------
    parameters, fits, fit_sessions
        Each unit's posterior medians. They are drawn toward their group, so do not test them.
    posterior_fits
        A row per model, with the sampler's checks.
    posterior_means, posterior_contrasts, posterior_coefficients, posterior_spreads
        The groups' means, their differences, the formula's coefficients, and the SDs.
    posterior_comparison, posterior_loo
        The models against each other, by bridge sampling and leave-one-out.
    posterior_bayes_factors
        The evidence for each effect that `bayes_factors` names.
    posterior_checks
        What the animals did, beside simulations from the posterior.
    problems
        Pairs of what could not be done so far, and why.
    """

    posterior_fits = _summary_table("posterior_fits")
    posterior_means = _summary_table("posterior_means")
    posterior_contrasts = _summary_table("posterior_contrasts")
    posterior_coefficients = _summary_table("posterior_coefficients")
    posterior_spreads = _summary_table("posterior_spreads")

    def __init__(
        self,
        data: FitData,
        specs: Mapping[str, ModelSpec],
        unit: str,
        request: McmcRequest,
        add_predictors: AddPredictors,
        executor: Executor,
        name: str | None = None,
        clusters: Sequence[str] = (),
    ) -> None:
        """Find every mistake that can be found before `sample_all`, which takes minutes."""
        from behaviour.fitting.hierarchical.analysis import check_varying, fittable, unit_rows
        from behaviour.fitting.hierarchical.bayes_factors import read_effect
        from behaviour.fitting.hierarchical.summaries import read_contrasts
        from behaviour.statistics.formula import parse_formula
        from behaviour.statistics.layout import cluster_columns

        self.data, self.request, self.executor, self.name = data, request, executor, name
        models = [spec.model for spec in specs.values()]
        check_varying(models, request.varying)
        units, refused = fittable(models, data.units(unit), order_refusal)
        rows, formula = add_predictors(unit_rows(units))
        # Without the other columns, an edit to one of them does not start the sampler again.
        named = parse_formula(formula, rows.columns).columns
        clusters = cluster_columns(rows, [name for name in clusters if name in rows])
        rows = rows[rows.columns.intersection([*KEYS, "session", "cohort", *clusters, *named])]
        structure = Structure(formula, request.priors, request.varying, tuple(clusters))
        self.jobs = {model: McmcJob(spec, units, rows, structure) for model, spec in specs.items()}
        prepared = {model: job.prepare() for model, job in self.jobs.items()}
        first = next(iter(prepared.values()))
        self.effects = {
            model: list(dict.fromkeys(read_effect(each, text) for text in request.bayes_factors))
            for model, each in prepared.items()
        }
        read_contrasts(first.hierarchy.design, request.contrasts)
        first.fold_columns(request.leave_out)
        executor.fail((f"fit {each} by mcmc", reason) for each, reason in refused.items())
        for note in (*first.hierarchy.notes, *data.one_pass_notes(unit)):
            executor.note(note)
        self.units, self.formula = first.units, str(first.hierarchy.design.formula)
        self.draws: dict[str, Posterior | Path] = {}
        self.draws_files: dict[str, Path] = {}  # for ArviZ, where the executor keeps files
        self.fitted: dict[str, list[Fitted]] = {}
        self.summary_tables: Tables = {}

    @cached_property
    def estimate_tables(self) -> Tables:
        return fit_tables([each for of_model in self.fitted.values() for each in of_model])

    @property
    def posterior_comparison(self) -> pd.DataFrame:
        return self._comparison["posterior_comparison"]

    @property
    def posterior_loo(self) -> pd.DataFrame:
        return self._comparison["posterior_loo"]

    @cached_property
    def posterior_bayes_factors(self) -> pd.DataFrame:
        """Each takes another fit, of the model without that effect."""
        from behaviour.fitting.hierarchical.bayes_factors import bayes_factor_row

        if not self.request.bayes_factors:
            raise InputError('Name the effects to weigh, as in bayes_factors=["dose"].')
        wanted = [(model, effect) for model in self.draws for effect in self.effects[model]]
        planned = [self._call("weigh", m, _evidence, seed=self.request.seed) for m in self.draws]
        planned += [self._call_without(model, effect, len(wanted)) for model, effect in wanted]
        results = self.executor.run("weigh the evidence for effects", planned)
        full, rows = dict(zip(self.draws, results, strict=False)), []
        for (model, effect), null in zip(wanted, results[len(full) :], strict=True):
            if null.error or full[model].error:
                continue
            (with_it, converged), (without_it, too) = full[model].value, null.value
            row = bayes_factor_row(effect, with_it, without_it, converged and too)
            rows.append({"model": model, **row})
            if not row["reliable"]:
                subject = f"weigh the evidence for {effect.name} in {self._title(model)}"
                self.executor.fail([(subject, _UNRELIABLE)])
        return pd.DataFrame(rows)

    @property
    def posterior_checks(self) -> pd.DataFrame:
        if not self.simulation_tables:
            raise InputError(CANNOT_SIMULATE)
        return self.simulation_tables["posterior_checks"]

    @cached_property
    def simulation_tables(self) -> Tables:
        """`posterior_checks`, if the sessions can be simulated."""
        return self.examine(compare=False, simulate=True)

    def save_draws(self, folder: str | Path) -> None:
        """Write each model's full draws to a netCDF file in `folder`, for ArviZ."""
        from behaviour.fitting.hierarchical.summaries import save_draws

        Path(folder).mkdir(parents=True, exist_ok=True)
        for model, draws in self.draws.items():
            save_draws(*self.jobs[model].open(draws), Path(folder, f"{self.file_names[model]}.nc"))

    @cached_property
    def file_names(self) -> dict[str, str]:
        """For each model, a name of its own that is safe for a file."""
        safe = [re.sub(r"[^a-z0-9]", "-", model.lower())[:80].strip("-") for model in self.jobs]
        return {
            model: name if name and safe.count(name) == 1 else f"{name}_{index}"
            for index, (model, name) in enumerate(zip(self.jobs, safe, strict=True), 1)
        }

    def examine(self, *, compare: bool, simulate: bool) -> Tables:
        """The two tables of the comparison, `posterior_checks`, or all three at once."""
        from behaviour.fitting.hierarchical import comparison

        planned, seed = [], self.request.seed
        for model, fitted in self.fitted.items():
            if compare:
                left_out = self.request.leave_out
                planned.append(self._call("assess", model, _assess, left_out=left_out, seed=seed))
            if simulate and self.data.task.replay:
                animals = self.data.animals(fitted)
                planned.append(
                    self._call("simulate from", model, _check, animals=animals, seed=seed)
                )
        results = self.executor.run("compare and check posteriors", planned)
        tables = stack(done.value for done in results if not done.error)
        if "posterior_loo" in tables:
            ranked = comparison.compare(tables["posterior_comparison"], tables["posterior_loo"])
            tables["posterior_comparison"] = ranked
        return tables

    @cached_property
    def _comparison(self) -> Tables:
        tables = self.examine(compare=True, simulate=False)
        for doubt in doubts(tables["posterior_comparison"]):
            self.executor.note(doubt)
        return tables

    def _title(self, model: str) -> str:
        return f"{model} in {self.name}" if self.name else model

    def _call(self, verb: str, model: str, function: Callable[..., Any], **arguments: Any) -> Call:
        job, sampling = self.jobs[model], self.request.sampling
        if model in self.draws:
            arguments["draws"] = self.draws[model]
        writes_files = function in (_sample, _summarise)
        return Call(
            f"{verb} {self._title(model)}",
            function,
            {"job": job, **arguments},
            is_long=function is _sample,
            memory_gb=0.5 + _GB_PER_UNIT_DRAW * len(job.units) * sampling.chains * sampling.draws,
            folder=f"hierarchical/{self.name}/{self.file_names[model]}" if writes_files else None,
        )

    def _call_without(self, model: str, effect: "Effect", n_calls: int) -> Call:
        verb = f"sample, without {effect.name} in {' '.join(effect.parameters)},"
        call = self._call(
            verb, model, _evidence_without, effect=effect, sampling=self.request.sampling
        )
        progress = self.executor.progress_of(f"{self._title(model)} without {effect.name}")
        return replace(
            call,
            arguments={name: value for name, value in call.arguments.items() if name != "draws"},
            is_long=True,
            tuning={"threads": self.executor.threads_for(n_calls), "progress": progress},
        )

    def _summarise(self) -> None:
        contrasts, parts = self.request.contrasts, []
        planned = [self._call("summarise", m, _summarise, contrasts=contrasts) for m in self.draws]
        results = self.executor.run("summarise posteriors", planned)
        for model, done in zip(self.draws, results, strict=True):
            if done.error:
                continue
            tables, summaries = done.value
            pairs = zip(self.units, summaries, strict=True)
            self.fitted[model] = [Fitted(unit, model, "mcmc", summary) for unit, summary in pairs]
            if DRAWS_FILE in done.files:
                self.draws_files[model] = done.files[DRAWS_FILE]
            if not (checks := tables["posterior_fits"].iloc[0])["converged"]:
                message = failure_message(model, checks["reason"])
                self.executor.fail([(f"fit {self._title(model)} reliably", message)])
            else:
                size = min(checks["ess_bulk"], checks["ess_tail"])
                self.executor.inform(
                    f"{model} converged: R-hat {checks['r_hat']:.3f}, effective size {size:,.0f}."
                )
            parts.append(tables)
        self.summary_tables = stack(parts)


def sample_all(analyses: Sequence[HierarchicalFits], executor: Executor) -> None:
    """Sample every model of these analyses, side by side if `executor` can, and summarise them."""
    wanted = [(analysis, model) for analysis in analyses for model in analysis.jobs]
    planned = []
    for analysis, model in wanted:
        call = analysis._call("sample", model, _sample, sampling=analysis.request.sampling)
        progress = executor.progress_of(analysis._title(model))
        tuning = {"threads": executor.threads_for(len(wanted)), "progress": progress}
        planned.append(replace(call, tuning=tuning))
    results = executor.run("sample posteriors", planned)
    for (analysis, model), done in zip(wanted, results, strict=True):
        if not done.error:
            analysis.draws[model] = done.files.get(CHAINS_FILE, done.value)
    for analysis in analyses:
        analysis._summarise()


def failure_message(model: str, reason: str) -> str:
    return (
        f"{model} did not converge: {reason}. Do not report its estimates. Try more draws, or fix "
        "a parameter that the data say little about."
    )


def doubts(comparison: pd.DataFrame) -> list[str]:
    """A sentence on each way of comparing that is not reliable for some model."""
    methods = {"bridge_reliable": "Bridge sampling", "loo_reliable": "Leave-one-out"}
    return [
        f"{method} is not reliable for {', '.join(models)}, so do not rank by it."
        for column, method in methods.items()
        if len(models := comparison.loc[~comparison[column], "model"])
    ]
