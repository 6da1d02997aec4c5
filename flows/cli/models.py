"""Commands for the learning models. Each imports what it needs, so that `--help` is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, get_args

from cyclopts import App, Parameter
from cyclopts.validators import Number

from behaviour.errors import InputError
from flows.cli.files import DateOrderOption, FilesArgument, ProtocolOption
from flows.cli.mcmc_options import McmcOptions, PosteriorTable

ModelsOption = Annotated[
    list[str],
    Parameter(
        help="Such as ql4, ql4+bias+carry, bl-memory(memory=4) or my_models.py:NAME. "
        "May be repeated; `all` is the task's usual models.",
        negative=(),
    ),
]
MethodOption = Annotated[
    Literal["grid", "map", "em"],
    Parameter(help="The exact grid search, maximum a posteriori, or empirical Bayes."),
]
UnitOption = Annotated[
    Literal["session", "timepoint"] | None,
    Parameter(help="`timepoint` pools an animal's sessions. It is the default except for grid."),
]
ConditionsOption = Annotated[
    list[str] | None,
    Parameter(
        help="Pool only sessions that agree on this factor. May be repeated. By default they "
        "must agree on all their factors.",
        negative="--pool-all",
    ),
]
CutOption = Annotated[int | None, Parameter(help="Use each session only as far as this reversal.")]
PlotsOption = Annotated[
    Path | None, Parameter(help="A folder for figures, which are of the first model.")
]
SeedOption = Annotated[int, Parameter(help="Of the random numbers.", validator=Number(gte=0))]
FitTable = Literal[
    "parameters",
    "fits",
    "model_comparison",
    "model_pairs",
    "trial_values",
    "predicted_measures",
    "choice_curves",
    "profile",
    "response_times",
]


def fit(
    files: FilesArgument,
    /,
    *,
    model: ModelsOption,
    method: Literal["grid", "map", "em", "mcmc"] = "map",
    unit: UnitOption = None,
    protocol: ProtocolOption = None,
    table: Literal[FitTable, PosteriorTable] = "parameters",
    conditions: ConditionsOption = None,
    up_to_reversal: CutOption = None,
    start_value: float | None = None,
    plots: PlotsOption = None,
    date_order: DateOrderOption = None,
    mcmc: McmcOptions | None = None,
) -> int:
    """Fit learning models to session files, and print their parameters.

    Parameters
    ----------
    method
        The exact grid search, maximum a posteriori, empirical Bayes, or hierarchical Bayes.
    table
        What to print. Those from trial_values to response_times describe the first model, and the
        posterior ones are for mcmc.
    start_value
        A Q-learner's value of each side when a session starts. By default 0.
    """
    from flows.cli import fit_results, fitting
    from flows.study.tables.csv import print_csv

    options = mcmc or McmcOptions()
    _check_method(method, table, options)
    data, models = fitting.read(
        files,
        model,
        protocols=protocol,
        date_order=date_order,
        method=method,
        unit=unit,
        conditions=conditions,
        cut=up_to_reversal,
        start_value=start_value,
    )
    if method == "mcmc":
        from flows.cli.hierarchical import sample_models

        sampled = sample_models(data, models, options)
        printed, drawn, all_ok = sampled.table, sampled.plots, sampled.all_ok
    else:
        held_out = table in ("fits", "model_comparison")
        analysis = fit_results.Analysis(data, models, method, held_out=held_out)
        printed, drawn, all_ok = analysis.table, analysis.plots, data.all_ok
    print_csv(printed(table))
    if plots:
        fit_results.save_plots(drawn(), plots)
    return int(not all_ok)


def _check_method(method: str, table: str, options: McmcOptions) -> None:
    tables = get_args(PosteriorTable)
    if method != "mcmc" and (table in tables or options != McmcOptions()):
        raise InputError(
            "A formula, the sampler's options and posterior tables need --method mcmc."
        )
    if method == "mcmc" and table not in ("parameters", "fits", *tables):
        raise InputError(
            f"mcmc has no table {table}. It has parameters, fits, {', '.join(tables)}."
        )


def recover(
    files: FilesArgument,
    /,
    *,
    model: ModelsOption,
    method: MethodOption = "map",
    unit: UnitOption = None,
    protocol: ProtocolOption = None,
    table: Literal["recovery", "recovery_draws", "confusion"] = "recovery",
    simulations: int = 100,
    seed: SeedOption = 0,
    conditions: ConditionsOption = None,
    up_to_reversal: CutOption = None,
    plots: PlotsOption = None,
    date_order: DateOrderOption = None,
) -> int:
    """Test whether sessions like these can recover a model's parameters, and tell models apart.

    Each model is fitted to the sessions, plays them again at its estimates, and is fitted to that.

    Parameters
    ----------
    table
        What to print.
    simulations
        How many of each model.
    """
    from flows.cli import fit_results, fitting
    from flows.study.tables.csv import print_csv

    data, models = fitting.read(
        files,
        model,
        protocols=protocol,
        date_order=date_order,
        method=method,
        unit=unit,
        conditions=conditions,
        cut=up_to_reversal,
    )
    analysis = fit_results.Analysis(data, models, method)
    tables = analysis.recover(simulations, seed, against_rivals=table == "confusion" or bool(plots))
    print_csv(tables[table])
    if plots:
        from flows.stages.fits.figures import recovery_plots

        fit_results.save_plots(recovery_plots(data.task, tables, models[0].name), plots)
    return int(not data.all_ok)


def simulate(
    parameters: Annotated[list[str], Parameter(negative=())],
    /,
    *,
    model: str,
    animals: int = 1,
    sessions: int = 1,
    trials: int = 200,
    rewards: tuple[float, float] = (0.8, 0.2),
    criterion: tuple[int, int] | None = None,
    between_sessions: int | None = None,
    protocol: str | None = None,
    stop_at_reversal: int | None = None,
    seed: SeedOption = 0,
) -> None:
    """Print the trials of a model that plays the reversal task. `fit` reads them as they are.

    Parameters
    ----------
    parameters
        A value for each of the model's parameters, as in alpha=0.4 beta=0.3 kappa=0.5.
    model
        Such as ql3 or ql4+bias+carry.
    animals
        How many, all with the same parameters.
    sessions
        For each animal.
    trials
        In each session, at most.
    rewards
        The probabilities of reward on the better and the worse side. 1 0 is deterministic.
    criterion
        Reverse after this many correct choices among the last so many. By default 8 8.
    between_sessions
        Reverse between days instead, after every so many sessions.
    protocol
        Reverse as this protocol does instead.
    stop_at_reversal
        End each session at this reversal.
    """
    from behaviour.models.catalogue import parse_values
    from behaviour.tasks.reversal.simulation import Schedule, simulate_animals
    from flows.cli.fitting import choose_rule
    from flows.study.tables.csv import print_csv

    rule = choose_rule(criterion, between_sessions, protocol)
    every = 1 if between_sessions is None else between_sessions
    schedule = Schedule(rewards, rule, trials, stop_at_reversal, every)
    values = parse_values(parameters)
    played = simulate_animals(
        model, values, n_animals=animals, n_sessions=sessions, seed=seed, schedule=schedule
    )
    print_csv(
        played if played["response_time"].notna().any() else played.drop(columns="response_time")
    )


COMMANDS: tuple[Callable[..., int | None] | App, ...] = (fit, simulate, recover)
