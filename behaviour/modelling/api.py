"""`behaviour.fit` and `behaviour.recover`."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, get_args, overload

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.hierarchical.request import McmcRequest
from behaviour.fitting.units import KEYS
from behaviour.modelling.data import TaskSessions, prepare_data
from behaviour.modelling.effects import Comparisons, ParameterTests
from behaviour.modelling.executor import Executor
from behaviour.modelling.fits import FitPlan, Fits, Job, usual_method
from behaviour.modelling.frames import task_sessions
from behaviour.modelling.mcmc import HierarchicalFits, sample_all
from behaviour.modelling.specs import ModelSettings, ModelSpec, model_specs
from behaviour.models.model import Model
from behaviour.names import suggestion
from behaviour.readers.sessions import FoundSessions

Models = str | Model | Sequence[str | Model] | None
Trials: TypeAlias = pd.DataFrame | FoundSessions

METHODS = ("grid", "map", "em", "mcmc")
UNITS = ("session", "timepoint", "animal")


class Recovery(NamedTuple):
    """What `behaviour.recover` returns: the tables of `rodent-pheno recover --table`."""

    recovery: pd.DataFrame
    recovery_draws: pd.DataFrame
    confusion: pd.DataFrame
    fits: Fits  # of the real sessions


@overload
def fit(
    trials: Trials, model: Models = None, *, method: Literal["mcmc"], **options: Any
) -> HierarchicalFits: ...
@overload
def fit(
    trials: Trials, model: Models = None, *, method: str | None = None, **options: Any
) -> Fits: ...
def fit(
    trials: Trials,
    model: Models = None,
    *,
    method: str | None = None,
    unit: str | None = None,
    conditions: Sequence[str] | None = None,
    up_to_reversal: int | None = None,
    start_value: float | None = None,
    grids: Mapping[str, Sequence[float]] | None = None,
    priors: Mapping[str, tuple[float, float]] | str | None = None,
    held_out: bool = True,
    one_pass: bool = True,
    formula: str | None = None,
    animals: Any = None,
    contrasts: str | Sequence[str] = (),
    clusters: str | Sequence[str] = (),
    parameter_tests: ParameterTests = "auto",
    executor: Executor | None = None,
    **mcmc: Any,
) -> Fits | HierarchicalFits:
    """Fit learning models to each animal's choices, as `rodent-pheno fit` and a study do.

    Whatever is left out or cannot be fitted raises a warning. If nothing can be fitted, that is an
    `InputError`.

    Parameters
    ----------
    trials
        What `read_sessions` or `simulate` returns, or any table of one task with a row per trial:
        `animal`, `session` or `session_id`, `choice` and `reward`, and the task's own columns.
        Further columns of text that stay the same within each session are factors, and those of
        numbers are covariates. The whole result of `read_sessions` also brings the protocols'
        reversal rules, which the simulated checks then follow.
    model
        A name such as "ql4", "ql4+bias+carry" or "my_models.py:NAME", a `Model`, or a list of
        them. "all" is the task's usual models. By default it is the task's main model.
    method
        "grid", "map", "em" or "mcmc". By default it is the task's own: "map" for reversal
        learning, and "em" for the others and for crossovers, once there are five fits.
    unit
        What gets a fit: each "session", an animal's sessions in a "timepoint", or all those of an
        "animal". By default it is "session" for the grid, and otherwise "timepoint".
    conditions
        Sessions are pooled only if they agree on these columns. By default they must agree on all
        their factors, and on any other column of the `formula` that changes within an animal,
        except that the unit "animal" pools them all. A column that changes from trial to trial,
        such as a laser, gives each of its levels its own parameters.
    up_to_reversal
        Use each session only as far as this reversal.
    start_value
        A Q-learner's value of each side when a session starts, from 0 (the default) to 1.
    grids
        For any parameter, the values to try in place of its usual grid.
    priors
        For any parameter, the mean and SD of its prior on its scale (logit for rates, log for
        beta). With "mcmc" it may instead be "thesis".
    held_out
        Whether pooled "map" fits also predict held-out sessions. That takes a few times as long.
    one_pass
        Whether an animal's conditions are fitted together, with what it learned running through
        all its sessions in their true order. False fits each as if the others had not happened.
    formula
        What the parameters vary by, such as "sex * dose", for `.anova` and the tables like it, or
        for "mcmc". By default it crosses the conditions that change within animals.
    animals
        A data frame or file with a row per animal, for the formula's columns and any `litter`.
    contrasts
        What to compare, such as "dose | sex". By default it is every simple effect.
    clusters
        Further columns that group animals as litters and cages do.
    parameter_tests
        "population" tests the formula in the population's mean, and "estimates" tests the animals'
        own estimates. "auto" is the first wherever the second would mislead.
    executor
        Does the work and shows the messages. By default, all is done in this process.
    **mcmc
        For "mcmc": `varying`, `bayes_factors`, `leave_out`, `chains`, `draws`, `retries` and
        `seed`, as in a [[hierarchical]] section of study.toml.

    Returns
    -------
    Fits or HierarchicalFits
        With a data frame for each table, such as `.parameters`, `.fits` and `.trial_values`.

    Examples
    --------
    >>> import behaviour
    >>> trials = behaviour.simulate("ql2", {"alpha": 0.4, "beta": 0.3}, animals=2, sessions=3)
    >>> behaviour.fit(trials, model="ql2").parameters["parameter"].tolist()
    ['alpha', 'beta', 'alpha', 'beta']
    """
    executor = executor or Executor()
    if isinstance(priors, str):
        mcmc["priors"], priors = priors, None
    _check_options(method, unit, parameter_tests, list(mcmc))
    grid_values = {name: tuple(values) for name, values in (grids or {}).items()}
    settings = ModelSettings(start_value, grid_values, priors or {})
    source, specs = _prepare(trials, model, conditions, formula, settings, executor)
    source = replace(source, up_to_reversal=up_to_reversal, one_pass=one_pass)
    data = prepare_data(source, [spec.model for spec in specs.values()], executor)
    unit = unit or ("session" if method == "grid" else "timepoint")
    clusters = [clusters] if isinstance(clusters, str) else clusters
    if method == "mcmc":
        request = McmcRequest(formula or "1", contrasts=contrasts, **mcmc)
        add_predictors = partial(_with_animals, request.formula, animals, clusters)
        analysis = HierarchicalFits(
            data, specs, unit, request, add_predictors, executor, None, clusters
        )
        executor.inform(f"Parameters vary as ~ {analysis.formula}")
        sample_all([analysis], executor)
        return analysis
    method = method or usual_method(data, unit, executor)
    jobs = tuple(Job(name, method, unit) for name in specs)
    asked = Comparisons(formula, animals, contrasts, parameter_tests, clusters)
    if formula is not None:
        keys = [*KEYS, "session"] if unit == "session" else KEYS
        asked.checked_formula([*keys, *source.factors, *source.trial_conditions])
    fits = Fits(data, FitPlan(specs, jobs, jobs[0], None, held_out, asked), executor)
    if not fits.fitted(jobs[:1]):
        raise InputError(executor.problems[-1][1])
    return fits


def recover(
    trials: Trials,
    model: Models = None,
    *,
    simulations: int = 100,
    seed: int = 0,
    against_rivals: bool = True,
    **options: Any,
) -> Recovery:
    """Test whether sessions like these can recover a model's parameters, and tell models apart.

    Each model is fitted to the sessions, plays them again at its estimates, and is fitted to that.

    Parameters
    ----------
    trials, model
        As for `fit`. The trials must say which side was the better one.
    simulations
        How many units to simulate with each model.
    seed
        Of the random numbers.
    against_rivals
        Whether every model is fitted to every model's simulations, which `confusion` needs.
    **options
        `method`, `unit` and the other options of `fit`, except those for "mcmc".

    Returns
    -------
    Recovery
        `.recovery` has each parameter's correlation, bias and error on its test scale,
        `.recovery_draws` each true value and its estimate, and `.confusion` how often each model
        has the lowest BIC on each model's choices.

    Examples
    --------
    >>> import behaviour
    >>> trials = behaviour.simulate("ql2", {"alpha": 0.4, "beta": 0.3}, animals=5)
    >>> behaviour.recover(trials, "ql2", simulations=10).recovery["n"].tolist()
    [10, 10]
    """
    if options.get("method") == "mcmc":
        raise InputError("Recovery refits many simulations, so it takes grid, map or em.")
    fits = fit(trials, model, **{"held_out": False, **options})
    tables = fits.recover(simulations, seed, against_rivals=against_rivals)
    return Recovery(**tables, fits=fits)


def _check_options(
    method: str | None, unit: str | None, tests: str, for_mcmc: Sequence[str]
) -> None:
    for name, value, allowed in (
        ("method", method, METHODS),
        ("unit", unit, UNITS),
        ("parameter_tests", tests, get_args(ParameterTests)),
    ):
        if value is not None and value not in allowed:
            raise InputError(f"There is no {name} {value!r}. Choose from: {', '.join(allowed)}.")
    known = ["animals", "one_pass", *(each.name for each in fields(McmcRequest))]
    for name in for_mcmc:
        if name not in known:
            raise InputError(f"`fit` has no option {name!r}.{suggestion(name, known)}")
        if method != "mcmc":
            raise InputError(f"This value of `{name}` needs the method mcmc.")


def _prepare(
    trials: Trials,
    model: Models,
    conditions: Sequence[str] | None,
    formula: str | None,
    settings: ModelSettings,
    executor: Executor,
) -> tuple[TaskSessions, dict[str, ModelSpec]]:
    asked = [model] if isinstance(model, (str, Model)) else list(model or ())
    conditions = [conditions] if isinstance(conditions, str) else conditions
    named = [each for each in asked if each != "all"]
    source = task_sessions(trials, named, conditions, executor, formula)
    task = source.task
    names: list[str | Model] = []
    for each in asked or [task.models.main]:
        names += task.models.compared if each == "all" else [each]
    specs = model_specs(task, names, settings)
    models = [spec.model for spec in specs.values()]
    for misfit in filter(None, map(task.models.misfit, models)):
        executor.note(misfit)
    return source, specs


def _with_animals(
    formula: str, animals: Any, clusters: Sequence[str], rows: pd.DataFrame
) -> tuple[pd.DataFrame, str]:
    from behaviour.statistics.model_input import with_predictors
    from behaviour.statistics.variables import require_columns

    rows = with_predictors(rows, formula, animals).assign(session=rows["session"])
    require_columns(rows, clusters)
    return rows, formula
