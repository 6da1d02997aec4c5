"""The figures that a set of fits calls for, in the report and on the command line."""

from collections.abc import Mapping, Sequence

import pandas as pd

from behaviour.fitting.comparison import by_model, comparable_sets
from behaviour.modelling.fits import Fits, Job
from behaviour.plots import comparison, fits, response_times
from behaviour.plots.style import Plot
from behaviour.tasks.record import Task

Tables = Mapping[str, pd.DataFrame]

_METHODS = {"grid": "grid", "map": "MAP", "em": "empirical Bayes"}


def in_words(method: str, unit: str) -> str:
    return f"{'per-session' if unit == 'session' else 'pooled'} {_METHODS[method]} fits"


def rows_of(table: pd.DataFrame, job: Job) -> pd.DataFrame:
    return table[(table[["model", "method", "unit"]] == list(job)).all(axis="columns")]


def estimate_plots(task: Task, tables: Tables, job: Job) -> list[Plot]:
    rows = rows_of(tables["parameters"], job)[["parameter", "estimate", "scale", "identified"]]
    caption = f"The estimates of {job.model}, on the scales on which they are tested."
    return [Plot(f"{task.name}-estimates", caption, fits.plot_estimates, {"parameters": rows})]


def response_time_plots(task: Task, tables: Tables, jobs: Sequence[Job]) -> list[Plot]:
    plots = []
    for number, job in enumerate(jobs, 1):
        times = tables["response_times"]
        rows = times[times["fit_id"].isin(rows_of(tables["fits"], job)["fit_id"])]
        caption = (
            f"Response times, observed and as {job.model} expects them. Left: all fits together. "
            "Right: three quantiles of each fit, with the line on which the two agree."
        )
        name, plot = f"{task.name}-response-times-{number}", response_times.plot_response_times
        if len(rows):
            plots.append(Plot(name, caption, plot, {"histograms": rows}))
    return plots


def comparison_plots(task: Task, tables: Tables, main: Job, paired: Job) -> list[Plot]:
    """The set of the `main` fits as bars, and each model against the `paired` fits."""
    plots, table = [], tables["model_comparison"]
    for key, of_set in comparable_sets(tables["fits"]):
        how, models = (key["method"], key["unit"]), set(of_set["model"])
        if len(models) > 1 and how == main[1:] and main.model in models:
            rows = table[(table[list(key)] == pd.Series(key)).all(axis="columns")]
            caption = f"The models compared on {in_words(*how)}, with {main.model} in red."
            arguments = {"comparison": rows, "chosen": main.model}
            plot = comparison.plot_ibic if how[0] == "em" else comparison.plot_comparison
            plots.append(Plot(f"{task.name}-models", caption, plot, arguments))
        if len(models) > 1 and how == paired[1:] and paired.model in models:
            caption = (
                f"Each model against {paired.model}, on {in_words(*how)}. Points above zero favour "
                f"{paired.model}. Dotted and solid grey lines mark differences of "
                f"{comparison.POSITIVE} and {comparison.STRONG}."
            )
            if how[0] == "em":
                caption += " BIC favours small models in one animal's choices: go by iBIC."
            arguments = {"bic": by_model(of_set, "bic"), "reference": paired.model}
            name, folded = f"{task.name}-bic-pairs", how[0] == "em"
            plots.append(Plot(name, caption, comparison.plot_bic_pairs, arguments, folded))
    return plots


def _typical_session(trials: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """The trials and values of the session whose choices are predicted with median success."""
    columns = trials.columns.intersection(
        ["session_id", "trial", "choice", "reward", "correct_side", "left_stimulus"]
    )
    joined = values.merge(trials[columns], on=["session_id", "trial"])
    p_chosen = joined["p_left"].where(joined["choice"] == "left", 1 - joined["p_left"])
    ranked = p_chosen.groupby(joined["session_id"]).mean().dropna().sort_values(kind="stable").index
    return joined[joined["session_id"] == ranked[len(ranked) // 2]]


def check_plots(fitted: Fits, tables: Tables, profiled: Job) -> list[Plot]:
    """`tables` may hold `trial_values`, `predicted_measures` and `choice_curves`.

    If the `profiled` fits are on the grid, a typical session's likelihood is profiled too.
    """
    task, plots, profile = fitted.data.task, [], None
    if "trial_values" in tables:
        session = _typical_session(fitted.data.trials, tables["trial_values"])
        name = session["session_id"].iloc[0]
        caption = (
            f"Session {name}, which is predicted with median success. Choices of the first option "
            "are marked above, and the others below."
        )
        plots.append(Plot(f"{task.name}-session", caption, fits.plot_session, {"trials": session}))
        if profiled.method == "grid":
            units = [unit for unit in fitted.data.units("session") if unit.id == name]
            profile = fitted.profiles(profiled.model, units).get("profile")
    if len(measures := tables.get("predicted_measures", ())):
        caption = "Each session's measures against the mean of its simulations."
        arguments = {"measures": measures, "labels": task.checked_labels}
        plots.append(
            Plot(f"{task.name}-predicted", caption, fits.plot_predicted_measures, arguments)
        )
    if len(curves := tables.get("choice_curves", ())):
        caption = "Choices around reversals: the mean over animals, with its standard error."
        plots.append(Plot(f"{task.name}-curves", caption, fits.plot_curves, {"curves": curves}))
    if profile is not None:
        caption = (
            f"The likelihood profile of session {name} on the grid. Values above the dotted line "
            "lie in a 95% interval."
        )
        arguments = {"profile": profile}
        plots.append(
            Plot(f"{task.name}-profile", caption, fits.plot_profile, arguments, folded=True)
        )
    return plots


def recovery_plots(task: Task, tables: Tables, model: str) -> list[Plot]:
    draws, confusion = tables["recovery_draws"], tables["confusion"]
    plots = []
    if len(draws := draws[draws["model"] == model]):
        caption = f"The parameters of {model}, recovered from simulations of the real sessions."
        plots.append(Plot(f"{task.name}-recovery", caption, fits.plot_recovery, {"draws": draws}))
    if len(confusion) > 1:
        caption = "How often each model wins on the choices that each model made."
        arguments = {"confusion": confusion}
        plots.append(Plot(f"{task.name}-confusion", caption, comparison.plot_confusion, arguments))
    return plots
