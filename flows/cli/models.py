"""Commands for the learning models. Each imports what it needs, so that `--help` is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter
from cyclopts.validators import Number

from flows.cli.files import DateOrderOption, FilesArgument, ProtocolOption

ModelsOption = Annotated[
    list[str],
    Parameter(
        help="Such as ql4, ql4+bias+carry, bl-memory(memory=4) or my_models.py:NAME. "
        "May be repeated; `all` is the eight models of the thesis and no-learning.",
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
]


def fit(
    files: FilesArgument,
    /,
    *,
    model: ModelsOption,
    method: MethodOption = "map",
    unit: UnitOption = None,
    protocol: ProtocolOption = None,
    table: FitTable = "parameters",
    conditions: ConditionsOption = None,
    up_to_reversal: CutOption = None,
    start_value: float | None = None,
    plots: PlotsOption = None,
    date_order: DateOrderOption = None,
) -> int:
    """Fit learning models to session files, and print their parameters.

    Parameters
    ----------
    table
        What to print. The last four describe the first model.
    start_value
        A Q-learner's value of each side when a session starts. By default 0.
    """
    from flows.cli import fitting
    from flows.study.tables.csv import print_csv

    models = fitting.load_models(model, start_value)
    data = fitting.read(files, protocol, date_order, method, unit, conditions, up_to_reversal)
    analysis = fitting.Analysis(
        data, models, method, held_out=table in ("fits", "model_comparison")
    )
    print_csv(analysis.table(table))
    if plots:
        fitting.save_plots(analysis.plots(), plots)
    return int(not data.all_ok)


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
    from flows.cli import fitting
    from flows.study.tables.csv import print_csv

    models = fitting.load_models(model)
    data = fitting.read(files, protocol, date_order, method, unit, conditions, up_to_reversal)
    analysis = fitting.Analysis(data, models, method)
    tables = analysis.recover(simulations, seed, against_rivals=table == "confusion" or bool(plots))
    print_csv(tables[table])
    if plots:
        from flows.stages.fits.figures import recovery_plots

        fitting.save_plots(recovery_plots(data.task, tables, models[0].name), plots)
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
    print_csv(played.drop(columns="response_time"))


COMMANDS: tuple[Callable[..., int | None] | App, ...] = (fit, simulate, recover)
