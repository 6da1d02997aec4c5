"""Commands for the learning models. Each imports what it needs, so that `--help` is quick."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from cyclopts import App, Parameter
from cyclopts.validators import Number

from behaviour.errors import InputError
from behaviour.fitting.hierarchical.request import (
    MAX_CHAINS,
    MAX_DRAWS,
    MAX_RETRIES,
    MIN_CHAINS,
    MIN_DRAWS,
    LeftOut,
    PriorSet,
    Sampling,
)
from flows.cli.files import DateOrderOption, FilesArgument, ProtocolOption

if TYPE_CHECKING:
    from behaviour.readers.sessions import FoundSessions

ModelsOption = Annotated[
    list[str] | None,
    Parameter(
        help="Such as ql4, ql4+bias+carry, bl-memory(memory=4) or my_models.py:NAME. "
        "May be repeated; `all` is the task's usual models. By default, its main model.",
        negative=(),
    ),
]
MethodOption = Annotated[
    Literal["grid", "map", "em"] | None,
    Parameter(
        help="The exact grid search, maximum a posteriori, or empirical Bayes. By default the "
        "task's own, as in a study."
    ),
]
UnitOption = Annotated[
    Literal["session", "timepoint", "animal"] | None,
    Parameter(
        help="`timepoint` pools an animal's sessions within a time point, and is the default "
        "except for grid. `animal` pools them all."
    ),
]
ConditionsOption = Annotated[
    list[str] | None,
    Parameter(
        help="Pool only sessions that agree on this factor. May be repeated. By default they "
        "must agree on all their factors. A column of the trials splits the trials.",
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
EffectTable = Literal["anova", "contrasts", "marginal_means", "coefficients"]
PosteriorTable = Literal[
    "posterior_fits",
    "posterior_means",
    "posterior_contrasts",
    "posterior_coefficients",
    "posterior_spreads",
    "posterior_comparison",
    "posterior_loo",
    "posterior_bayes_factors",
    "posterior_checks",
]
Repeated = Annotated[list[str] | None, Parameter(negative=())]


@Parameter(name="*", group="What to test")
@dataclass(frozen=True, kw_only=True)
class EffectOptions:
    formula: str | None = None
    """What the parameters vary by, such as "sex * stress". The random part may be left out."""
    animals: Path | None = None
    """A table with a row per animal, for the formula's groups and scores, and any `litter`."""
    contrast: Repeated = None
    """What to compare, such as "stress | sex". May be repeated. By default, every simple effect."""
    cluster: Repeated = None
    """A further column that groups animals as litters and cages do. May be repeated."""
    parameter_tests: Literal["auto", "population", "estimates"] = "auto"
    """Test the population's mean, or the animals' own estimates; `auto` unless those mislead."""

    def for_fit(self) -> dict[str, Any]:
        """As `behaviour.fit` takes them."""
        options = asdict(self)
        options["contrasts"] = options.pop("contrast") or ()
        options["clusters"] = options.pop("cluster") or ()
        return options


@Parameter(name="*", group="For mcmc")
@dataclass(frozen=True, kw_only=True)
class McmcOptions:
    varying: Repeated = None
    """A parameter that the formula's fixed terms apply to. May be repeated. By default, all."""
    bayes_factor: Repeated = None
    """An effect whose Bayes factor is wanted, such as dose or "kappa ~ dose". May be repeated."""
    priors: PriorSet = "weak"
    """Of the group means. `thesis` is Table 2.1 of Zühlsdorff (2022)."""
    leave_out: LeftOut = "animal"
    """What leave-one-out leaves out."""
    chains: Annotated[int, Parameter(validator=Number(gte=MIN_CHAINS, lte=MAX_CHAINS))] = (
        Sampling.chains
    )
    """Markov chains."""
    draws: Annotated[int, Parameter(validator=Number(gte=MIN_DRAWS, lte=MAX_DRAWS))] = (
        Sampling.draws
    )
    """In each chain, after tuning."""
    retries: Annotated[int, Parameter(validator=Number(gte=0, lte=MAX_RETRIES))] = Sampling.retries
    """How often a fit that fails its checks is repeated with shorter steps or twice the draws."""
    seed: Annotated[int, Parameter(validator=Number(gte=0))] = Sampling.seed
    """Of the random numbers."""
    save_draws: Path | None = None
    """A folder for each model's full draws, which ArviZ reads."""

    def for_fit(self) -> dict[str, Any]:
        """As `behaviour.fit` takes them."""
        options = asdict(self)
        del options["save_draws"]
        options["bayes_factors"] = options.pop("bayes_factor") or ()
        return options | {"varying": self.varying or None}


def fit(
    files: FilesArgument,
    /,
    *,
    model: ModelsOption = None,
    method: Literal["grid", "map", "em", "mcmc"] | None = None,
    unit: UnitOption = None,
    protocol: ProtocolOption = None,
    table: Literal[FitTable, EffectTable, PosteriorTable] | None = None,
    conditions: ConditionsOption = None,
    factor_table: Path | None = None,
    one_pass: bool = True,
    up_to_reversal: CutOption = None,
    start_value: float | None = None,
    plots: PlotsOption = None,
    date_order: DateOrderOption = None,
    tests: EffectOptions | None = None,
    mcmc: McmcOptions | None = None,
) -> int:
    """Fit learning models to session files, and print their parameters.

    Parameters
    ----------
    method
        The exact grid search, maximum a posteriori, empirical Bayes, or hierarchical Bayes. By
        default the task's own, as in a study: map for reversal learning, and em for the others and
        for crossovers.
    table
        What to print. Those from trial_values to coefficients describe the first model, and the
        posterior ones are for mcmc. By default it is parameters, or what a formula or a Bayes
        factor asks for.
    factor_table
        Each session's dose or other factors, by `animal` and `date` or by `session_id`, as in a
        study.
    one_pass
        Fit an animal's conditions together, through all its sessions in their true order.
    start_value
        A Q-learner's value of each side when a session starts. By default 0.
    """
    import behaviour
    from flows.cli.files import read_and_report
    from flows.cli.fit_output import ConsoleExecutor, plots_of, save_plots
    from flows.study.tables.csv import print_csv

    options, asked = mcmc or McmcOptions(), tests or EffectOptions()
    shown = table or _usual_table(method, asked, options)
    _check_method(method, shown, options)
    if options.save_draws:  # before the sampler has run for minutes
        options.save_draws.mkdir(parents=True, exist_ok=True)
    found = read_and_report(files, protocol, date_order)
    if factor_table:
        found = _with_factor_table(found, factor_table, conditions or [], date_order)
    fits: Any = behaviour.fit(
        found,
        model,
        method=method,
        unit=unit,
        conditions=conditions,
        up_to_reversal=up_to_reversal,
        start_value=start_value,
        held_out=shown in ("fits", "model_comparison"),
        one_pass=one_pass,
        executor=ConsoleExecutor(),
        **asked.for_fit(),
        **(options.for_fit() if method == "mcmc" else {}),
    )
    if options.save_draws:
        fits.save_draws(options.save_draws)
    print_csv(getattr(fits, shown))
    if plots:
        save_plots(plots_of(fits), plots)
    return int(bool(found.problems or fits.problems))


def _with_factor_table(
    found: "FoundSessions", file: Path, conditions: list[str], date_order: str | None
) -> "FoundSessions":
    from behaviour.readers.user_tables import read_user_table
    from behaviour.sessions.factors import check_factor_names
    from flows.console import console
    from flows.stages.sessions.factors import factors_of_sessions, session_conditions
    from flows.study.settings.study import Settings

    sessions = found.sessions.dropna(subset="animal")
    stated = {"fitting": {"conditions": conditions}, "sessions": {"date_order": date_order}}
    settings = Settings.model_validate(stated)
    table = read_user_table(file, ["session_id", "animal", "date", *conditions], plain_names=True)
    added = factors_of_sessions(table, sessions, sessions[["animal"]].drop_duplicates(), settings)
    check_factor_names([*found.factors, *added], set(found.trials) - set(found.factors))
    # A record such as `notes` must not keep sessions apart.
    kept = [*session_conditions(added, settings), *added.select_dtypes(float)]
    added = added[list(dict.fromkeys(kept))].set_axis(sessions["session_id"])
    trials = found.trials.join(added[~added.index.duplicated()], on="session_id")
    if len(
        unlisted := trials["session_id"][trials[list(added)].isna().any(axis="columns")].unique()
    ):
        more = f" and {len(unlisted) - 1} more" if len(unlisted) > 1 else ""
        console.print(f"{file.name} lacks a value for {unlisted[0]}{more}.", style="yellow")
    trials.attrs = found.trials.attrs
    return replace(found, trials=trials, factors=(*found.factors, *added))


def _usual_table(method: str | None, asked: EffectOptions, options: McmcOptions) -> str:
    if method == "mcmc":
        return "posterior_bayes_factors" if options.bayes_factor else "parameters"
    if asked.contrast:
        return "contrasts"
    return "parameters" if asked == EffectOptions() else "anova"


def _check_method(method: str | None, table: str, options: McmcOptions) -> None:
    tables = get_args(PosteriorTable)
    if method != "mcmc" and (table in tables or options != McmcOptions()):
        raise InputError("The sampler's options and posterior tables need --method mcmc.")
    if table == "posterior_bayes_factors" and not options.bayes_factor:
        raise InputError("Name the effects to weigh, as in --bayes-factor dose.")
    if method == "mcmc" and table not in ("parameters", "fits", *tables):
        raise InputError(
            f"mcmc has no table {table}. It has parameters, fits, {', '.join(tables)}."
        )


def recover(
    files: FilesArgument,
    /,
    *,
    model: ModelsOption = None,
    method: MethodOption = None,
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
    import behaviour
    from flows.cli.files import read_and_report
    from flows.cli.fit_output import ConsoleExecutor, save_plots
    from flows.study.tables.csv import print_csv

    found = read_and_report(files, protocol, date_order)
    recovered = behaviour.recover(
        found,
        model,
        method=method,
        unit=unit,
        simulations=simulations,
        seed=seed,
        against_rivals=table == "confusion" or bool(plots),
        conditions=conditions,
        up_to_reversal=up_to_reversal,
        executor=ConsoleExecutor(),
    )
    print_csv(getattr(recovered, table))
    fits = recovered.fits
    if plots:
        from flows.stages.fits.figures import recovery_plots

        save_plots(recovery_plots(fits.data.task, recovered._asdict(), fits.plan.main.model), plots)
    return int(bool(found.problems or fits.problems))


def simulate(
    parameters: Annotated[list[str], Parameter(negative=())],
    /,
    *,
    model: str,
    animals: int = 1,
    sessions: int = 1,
    trials: int | None = None,
    rewards: tuple[float, float] | None = None,
    criterion: tuple[int, int] | None = None,
    between_sessions: int | None = None,
    protocol: str | None = None,
    stop_at_reversal: int | None = None,
    seed: SeedOption = 0,
) -> None:
    """Print the trials of a model that plays its task. `fit` reads them as they are.

    The options from --trials to --stop-at-reversal are for reversal learning.

    Parameters
    ----------
    parameters
        A value for each of the model's parameters, as in alpha=0.4 beta=0.3 kappa=0.5.
    model
        Such as ql3, ql4+bias+carry or prt-belief.
    animals
        How many, all with the same parameters.
    sessions
        For each animal.
    trials
        In each session, at most. By default 200.
    rewards
        The probabilities of reward on the better and the worse side. By default 0.8 0.2, and
        1 0 is deterministic.
    criterion
        Reverse after this many correct choices among the last so many. By default 8 8.
    between_sessions
        Reverse between days instead, after every so many sessions.
    protocol
        Reverse as this protocol does instead.
    stop_at_reversal
        End each session at this reversal.
    """
    import behaviour
    from behaviour.models.catalogue import parse_values
    from flows.study.tables.csv import print_csv

    played = behaviour.simulate(
        model,
        parse_values(parameters),
        animals=animals,
        sessions=sessions,
        seed=seed,
        trials=trials,
        rewards=rewards,
        criterion=criterion,
        between_sessions=between_sessions,
        protocol=protocol,
        stop_at_reversal=stop_at_reversal,
    )
    print_csv(played)


COMMANDS: tuple[Callable[..., int | None] | App, ...] = (fit, simulate, recover)
