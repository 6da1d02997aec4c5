"""Fits by `grid`, `map` and `em`, and the tables that follow from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.tables import Fitted, fit_tables, stack, with_likelihood
from behaviour.fitting.units import KEYS, MIN_EM_UNITS, Unit, histories_of
from behaviour.modelling import calls
from behaviour.modelling.calls import Tables
from behaviour.modelling.data import FitData, order_refusal
from behaviour.modelling.effects import Comparisons, compare_parameters
from behaviour.modelling.executor import Call, Executor
from behaviour.modelling.specs import ModelSpec

if TYPE_CHECKING:
    from behaviour.statistics.analysis import MixedModels

CANNOT_SIMULATE = "These sessions cannot be simulated: the better side is not known."


class Job(NamedTuple):
    """A model, fitted by a method to each unit of a kind."""

    model: str
    method: str
    unit: str


@dataclass(frozen=True)
class FitPlan:
    specs: Mapping[str, ModelSpec]  # by model
    jobs: tuple[Job, ...]
    main: Job  # the fits that are checked
    roles: Mapping[Job, str] | None = None  # if given, the tables have a column `role`
    held_out: bool = True  # whether pooled `map` fits also predict sessions that they did not see
    comparisons: Comparisons = field(default_factory=Comparisons)  # of the main fits

    def __post_init__(self) -> None:
        for job in self.jobs:
            if job.method == "grid":
                self.specs[job.model].model.require_grid()


def usual_method(data: FitData, unit: str, executor: Executor) -> str:
    """The task's own method, or `em` where conditions take turns, if it has enough to learn from.

    A fixed prior draws an animal's conditions toward it unequally, and `em` does not.
    """
    units = data.units(unit)
    method = "em" if any(each.history for each in units) else data.task.models.method
    if method != "em" or len(histories_of(units)) >= MIN_EM_UNITS:
        return method
    executor.note(
        f"These fits are by map. Empirical Bayes takes over once there are {MIN_EM_UNITS} fits to "
        "learn from."
    )
    return "map"


class Estimates(ABC):
    """The tables that every method gives."""

    executor: Executor

    @property
    @abstractmethod
    def estimate_tables(self) -> Tables:
        """`fits`, `fit_sessions` and `parameters`, as a study keeps them."""

    @cached_property
    def parameters(self) -> pd.DataFrame:
        return with_likelihood(self.estimate_tables)

    @property
    def fits(self) -> pd.DataFrame:
        return self.estimate_tables["fits"]

    @property
    def fit_sessions(self) -> pd.DataFrame:
        return self.estimate_tables["fit_sessions"]

    @property
    def problems(self) -> list[tuple[str, str]]:
        return self.executor.problems


class Fits(Estimates):
    """What `behaviour.fit` returns. Each table is computed when it is first asked for.

    The tables are those of `rodent-pheno fit --table`, and docs/tables.md describes their columns.
    Those from `trial_values` on are of the first model.

    Attributes
    ----------
    parameters
        A row per fit and parameter: `estimate` in natural units, its flags, and the factors.
    fits
        A row per fit, with its likelihood, AIC and BIC.
    fit_sessions
        The sessions in each fit.
    model_comparison, model_pairs
        The models against each other.
    anova, contrasts, marginal_means, coefficients
        The formula's effects on each parameter of the first model, as `lme` gives them.
    trial_values
        Each trial's values, probability of the first option, and prediction error.
    predicted_measures, choice_curves
        What the animals did, beside simulations from their fits.
    response_times
        A diffusion model's expected response times, beside the observed ones.
    profile
        The likelihood profile of each fit on the grid.
    problems
        Pairs of what could not be done so far, and why.
    """

    def __init__(self, data: FitData, plan: FitPlan, executor: Executor) -> None:
        self.data, self.plan, self.executor = data, plan, executor
        self._fitted: dict[Job, list[Fitted]] = {}

    @cached_property
    def model_comparison(self) -> pd.DataFrame:
        from behaviour.fitting.comparison import compare_models

        return compare_models(self.fits)

    @cached_property
    def model_pairs(self) -> pd.DataFrame:
        from behaviour.fitting.comparison import compare_pairs

        return compare_pairs(self.fits, {name: s.model for name, s in self.plan.specs.items()})

    @cached_property
    def effects(self) -> "MixedModels":
        """The models behind `anova` and the three tables like it, with their `notes`."""
        from behaviour.statistics.variables import with_levels

        asked, tables = self.plan.comparisons, fit_tables(self.main)
        n_trials = tables["fits"].set_index("fit_id")["n_trials"]
        rows = tables["parameters"].join(n_trials, on="fit_id")
        for name in self.data.conditions(self.plan.main.unit):
            if (
                name in rows and rows[name].dtype.kind != "f"
            ):  # Labels, even if they are 0, 1 and 3.
                rows[name] = with_levels(rows[name])
        if asked.formula is None:
            asked = replace(asked, formula=self._usual_formula(rows))
        return compare_parameters(
            rows[rows["informed"] | (rows["method"] == "grid")],
            asked,
            lambda model, kind: (self.plan.specs[model], self.data.units(kind)),
            self.executor,
        )

    @property
    def anova(self) -> pd.DataFrame:
        return self.effects.anova

    @property
    def contrasts(self) -> pd.DataFrame:
        return self.effects.contrasts

    @property
    def marginal_means(self) -> pd.DataFrame:
        return self.effects.marginal_means

    @property
    def coefficients(self) -> pd.DataFrame:
        return self.effects.coefficients

    def _usual_formula(self, rows: pd.DataFrame) -> str:
        """The conditions that change within animals, crossed."""
        from behaviour.statistics.formula import crossed

        names = [name for name in self.data.conditions(self.plan.main.unit) if name in rows]
        varying = [name for name in names if (rows.groupby("animal")[name].nunique() > 1).any()]
        numbers = [name for name in varying if rows[name].dtype.kind == "f"]
        parts = [crossed([name], "factor({})" if name in numbers else "{}") for name in varying]
        if not parts:
            raise InputError('Say what to test with a formula, such as "sex * treatment".')
        return " * ".join(parts)

    @cached_property
    def trial_values(self) -> pd.DataFrame:
        return self.checks(values=True, simulations=False)["trial_values"]

    @property
    def predicted_measures(self) -> pd.DataFrame:
        return self._simulated("predicted_measures")

    @property
    def choice_curves(self) -> pd.DataFrame:
        return self._simulated("choice_curves")

    @cached_property
    def response_times(self) -> pd.DataFrame:
        if not self.plan.specs[self.plan.main.model].model.response:
            raise InputError(f"{self.plan.main.model} does not model response times. Try rlddm.")
        return self.count_response_times([self.plan.main])["response_times"]

    @cached_property
    def profile(self) -> pd.DataFrame:
        return self.profiles(self.plan.main.model, [each.unit for each in self.main])["profile"]

    @property
    def main(self) -> list[Fitted]:
        return self.fitted([self.plan.main])

    def fitted(self, jobs: Sequence[Job]) -> list[Fitted]:
        """The fits of these jobs that succeed. Each job is done once."""
        if missing := [job for job in jobs if job not in self._fitted]:
            self._fitted |= self._fit(missing)
        return [each for job in jobs for each in self._fitted[job]]

    @cached_property
    def estimate_tables(self) -> Tables:
        jobs, roles = self.plan.jobs, self.plan.roles
        fitted = self.fitted(jobs)
        if roles is None:
            return fit_tables(fitted)
        return fit_tables(fitted, [roles.get(job) for job in jobs for _ in self._fitted[job]])

    @cached_property
    def simulation_tables(self) -> Tables:
        """`predicted_measures` and `choice_curves`, as far as the sessions can be simulated."""
        return self.checks(values=False, simulations=True)

    def checks(self, *, values: bool, simulations: bool) -> Tables:
        """The main fits' `trial_values`, their `simulation_tables`, or both at once."""
        how = {"values": values, "simulations": simulations}
        spec = self.plan.specs[self.plan.main.model]
        planned = [
            Call(
                f"check the fit of {animal.name}",
                calls.check_animal,
                {"spec": spec, "animal": animal, **how},
            )
            for animal in self.data.animals(self.main)
        ]
        return stack(done.value for done in self.executor.run("check fits", planned) if done.value)

    def count_response_times(self, jobs: Sequence[Job]) -> Tables:
        """The `response_times` of the diffusion models that these jobs fit."""
        planned = [
            Call(
                f"count the response times of {animal.name} by {job.model}",
                calls.count_response_times,
                {"spec": self.plan.specs[job.model], "animal": animal},
            )
            for job in jobs
            for animal in self.data.animals(self.fitted([job]))
        ]
        results = self.executor.run("check response times", planned)
        return stack({"response_times": done.value} for done in results if not done.error)

    def profiles(self, model: str, units: Sequence[Unit]) -> Tables:
        """The likelihood `profile` of a model on the grid, for each of these units."""
        spec = self.plan.specs[model]
        spec.model.require_grid()
        planned = [
            Call(
                f"profile the likelihood of {unit.id}",
                calls.profile_unit,
                {"spec": spec, "choices": unit.choices_for(spec.model)},
            )
            for unit in units
        ]
        results = zip(units, self.executor.run("profile likelihoods", planned), strict=True)
        return stack(
            {"profile": done.value.assign(unit_id=unit.id)[["unit_id", *done.value]]}
            for unit, done in results
            if not done.error
        )

    def task_tables(self) -> Tables:
        """The tables that the task itself makes from each main fit, such as `surrogate_bias`."""
        task = self.data.task
        makers = {table.name: table.make for table in task.own_tables if table.per == "fit"}
        if not makers:
            return {}
        trials = self.data.model_columns(self.data.trials)
        rows_of = trials.groupby("session_id", sort=False).indices
        planned = []
        for fit in self.main:
            rows = [row for session in fit.unit.session_ids for row in rows_of[session]]
            arguments = {
                "makers": makers,
                "spec": self.plan.specs[fit.model],
                "estimates": fit.estimates,
                "trials": trials.iloc[rows].reset_index(drop=True),
                "settings": self.data.source.settings,
                "seed": fit.unit.id,
            }
            name = f"tabulate the fit of {fit.unit.id}"
            planned.append(Call(name, calls.tabulate_fit, arguments))
        results = self.executor.run(f"tabulate {task.name} fits", planned)
        return stack(
            {
                name: table.assign(fit_id=fit.id, **{key: fit.unit.columns[key] for key in KEYS})
                for name, table in done.value.items()
            }
            for fit, done in zip(self.main, results, strict=True)
            if not done.error
        )

    def compare_priors(self, groups: pd.DataFrame) -> Tables:
        """`group_priors`: the main model with one prior for all, against one for each group.

        `groups` is indexed by animal, and has a column for each way of grouping them.
        """
        task, model, planned = self.data.task.name, self.plan.main.model, []
        for factor, levels in groups.items():
            of_animal = levels.dropna().astype("str")
            units = [fit.unit for fit in self.main if fit.unit.columns["animal"] in of_animal.index]
            arguments = {
                "spec": self.plan.specs[model],
                "units": [unit.choices_for(self.plan.specs[model].model) for unit in units],
                "groups": [of_animal[unit.columns["animal"]] for unit in units],
            }
            name = f"compare {task} priors by {factor}"
            planned.append(Call(name, calls.compare_group_priors, arguments))
        results = self.executor.run(f"compare {task} priors", planned)
        return stack(
            {"group_priors": done.value.assign(factor=factor, task=task, model=model)}
            for factor, done in zip(groups, results, strict=True)
            if not done.error
        )

    def recover(self, simulations: int, seed: int = 0, *, against_rivals: bool = True) -> Tables:
        """The three tables of recovery, for the models that are fitted as the main one is."""
        if self.data.task.replay is None:
            raise InputError(
                f"Recovery is not available for the {self.data.task.name} task, as a model cannot "
                "play its real sessions again."
            )
        main, jobs = self.plan.main, self.plan.jobs
        specs = {job.model: self.plan.specs[job.model] for job in jobs if job[1:] == main[1:]}
        common = {
            "rivals": list(specs.values()) if against_rivals else [],
            "method": main.method,
            "animals": self.data.animals(self.main),
            "simulations": simulations,
            "seed": seed,
        }
        planned = [
            Call(
                f"recover {model} in {self.data.task.name}",
                calls.recover_model,
                {"spec": spec, **common},
                is_long=True,
            )
            for model, spec in specs.items()
        ]
        results = self.executor.run("recover models", planned)
        return stack(done.value for done in results if not done.error)

    def _simulated(self, name: str) -> pd.DataFrame:
        replay = self.data.task.replay
        if replay is None or (name == "choice_curves" and replay.choice_curve is None):
            raise InputError(f"The {self.data.task.name} task has no table {name}.")
        if self.data.source.trial_conditions:
            raise InputError("Sessions whose conditions change between trials are not simulated.")
        if name not in self.simulation_tables:
            raise InputError(CANNOT_SIMULATE)
        return self.simulation_tables[name]

    def _fit(self, jobs: Sequence[Job]) -> dict[Job, list[Fitted]]:
        planned: list[tuple[int, Job, list[Unit], Call]] = []
        refused = []
        for job in jobs:
            model, units = self.plan.specs[job.model].model, []
            for unit in self.data.units(job.unit):
                if reason := order_refusal(model, unit):
                    refused.append((_name_of(job, unit), reason))
                else:
                    units.append(unit)
            planned += [(place, job, *each) for place, each in enumerate(self._calls(job, units))]
        if refused and not planned:
            raise InputError(refused[0][1])
        # Unit by unit, so that every batch of calls has its share of the slow models.
        planned.sort(key=lambda each: each[0])
        title = f"fit {self.data.task.name} models"
        results = self.executor.run(title, [call for *_, call in planned])
        fitted: dict[Job, list[Fitted]] = {job: [] for job in jobs}
        for (_, job, units, _), done in zip(planned, results, strict=True):
            if done.error:
                continue
            summaries = done.value if isinstance(done.value, list) else [done.value]
            for unit, summary in zip(units, summaries, strict=True):
                if isinstance(summary, str):
                    refused.append((_name_of(job, unit), summary))
                else:
                    fitted[job].append(Fitted(unit, job.model, job.method, summary))
        self.executor.fail(refused)
        if self.plan.main in jobs:
            for note in self.data.one_pass_notes(self.plan.main.unit):
                self.executor.note(note)
        for job, of_job in fitted.items():
            if of_job and not of_job[0].summary.get("converged", True):
                self.executor.note(
                    f"The empirical Bayes prior of {job.model} was still moving at the last "
                    "iteration: see `converged`."
                )
        return fitted

    def _calls(self, job: Job, units: list[Unit]) -> list[tuple[list[Unit], Call]]:
        """The calls that do a job, each with the units that it fits."""
        spec = self.plan.specs[job.model]
        if job.method == "em":
            return [self._em_call(job, units)] if units else []
        how, planned = {"spec": spec, "held_out": self.plan.held_out}, []
        for history, members in histories_of(units, spec.model):
            if job.method == "map" and len(members) > 1:
                name = f"{_name_of(job, members[0])} and its other conditions"
                planned.append((members, Call(name, calls.fit_history, how | {"history": history})))
                continue
            for unit in members:
                arguments = how | {"method": job.method, "choices": unit.choices_for(spec.model)}
                planned.append(([unit], Call(_name_of(job, unit), calls.fit_unit, arguments)))
        return planned

    def _em_call(self, job: Job, units: list[Unit]) -> tuple[list[Unit], Call]:
        function: Callable[..., Any]
        arguments: dict[str, Any]
        if any(unit.history for unit in units):
            histories = histories_of(units)
            units = [unit for _, members in histories for unit in members]
            function, arguments = calls.fit_histories, {"histories": [h for h, _ in histories]}
        else:
            function, arguments = calls.fit_population, {"units": [each.choices for each in units]}
        return units, Call(
            f"fit {job.model} by em to every {self.data.task.name} {job.unit}",
            function,
            {"spec": self.plan.specs[job.model], **arguments},
            # Among quick fits it would hold up their batch. Otherwise a running process will do.
            is_long=any(other.method != "em" for other in self.plan.jobs),
        )


def _name_of(job: Job, unit: Unit) -> str:
    return f"fit {job.model} by {job.method} to {unit.id}"
