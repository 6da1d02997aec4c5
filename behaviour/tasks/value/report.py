"""What a report says about the value tasks, beyond what it says of every task."""

import pandas as pd

from behaviour.models.choice_value import is_forced
from behaviour.plots.style import Plot
from behaviour.tasks.record import Tables, TaskSection
from behaviour.tasks.value import plots
from behaviour.tasks.value.measures import chose_rich
from behaviour.tasks.value.psychometric import (
    advantage,
    chose_stimulus,
    fit_sigmoids,
    psychometric_curve,
)

_WHO = ["timepoint", "group", "animal"]
_MARKS = "Points are means ± one standard error between animals."


def describe_pavlovian(tables: Tables) -> list[TaskSection]:
    trials = tables["trials"]
    decisions = _with_model(tables, advantage=advantage(trials), chose=chose_stimulus(trials))
    if decisions.empty:
        return _priors(tables)
    sessions = trials.drop_duplicates("session_id").set_index("session_id")[_WHO]
    sigmoids = sessions.join(fit_sigmoids(psychometric_curve(trials)))
    plot = Plot(
        "psychometric_curve",
        f"Choices of the stimulus. {_MARKS} Solid lines are sigmoids at each group's mean offset "
        f"and slope.{_model_note(decisions)}",
        plots.plot_psychometric,
        {"decisions": decisions, "sigmoids": sigmoids.reset_index(drop=True)},
    )
    section = TaskSection(
        "Psychometric curve",
        "How often a stimulus was chosen, by how much more often it had paid than the offer "
        "promised. A flatter curve means that what was watched guided choice less, and a lower one "
        "that stimuli were undervalued.",
        [plot],
        methods="In the Pavlovian task, each session's choices of the stimulus were fitted by "
        "least squares with a sigmoid of two parameters, an offset and a slope, on the share of "
        "the stimulus's sightings that paid less the offered probability (Rupprechter 2020).",
    )
    return [section, *_priors(tables)]


def describe_choice_value(tables: Tables) -> list[TaskSection]:
    trials = tables["trials"]
    chose = chose_rich(trials).mask(is_forced(trials))
    position = chose.notna().groupby(trials["session_id"]).cumsum()
    choices = _with_model(tables, position=position, chose=chose)
    if choices.empty:
        return _priors(tables)
    caption = f"Free choices of the rich option. {_MARKS}{_model_note(choices)}"
    section = TaskSection(
        "Learning from free and forced choices",
        "Forced trials show an outcome that the animal did not choose. The models learn from "
        "both kinds of trial, and are judged on the free choices alone.",
        [Plot("choice_value_curve", caption, plots.plot_learning_curve, {"choices": choices})],
        methods="In the task of free and forced choices, forced trials updated the models' values "
        "and added nothing to the likelihood (Rupprechter 2020).",
    )
    return [section, *_priors(tables)]


def _with_model(tables: Tables, **columns: pd.Series) -> pd.DataFrame:
    """The trials that have all of `columns`, with the main model's probability if it was fitted."""
    key = ["session_id", "trial"]
    rows = tables["trials"][[*key, *_WHO]].assign(**columns).dropna(subset=list(columns))
    if len(tables.get("learned_values", ())):
        rows = rows.merge(tables["learned_values"][[*key, "probability"]], on=key, how="left")
    return rows.drop(columns=key)


def _model_note(rows: pd.DataFrame) -> str:
    return " Dashed lines are what the main model expects." if "probability" in rows else ""


def _priors(tables: Tables) -> list[TaskSection]:
    if not len(table := tables.get("group_priors", ())):
        return []
    shown = pd.DataFrame(table).filter(["factor", "prior", "ibic", "delta_ibic", "converged"])
    return [
        TaskSection(
            "One prior, or one for each group",
            "The main model was fitted with one prior for all animals, and again with a prior for "
            "each group. The lower iBIC is better, and a gap of 10 is strong evidence. A prior for "
            "each group is heavily penalised, so a win for the shared one does not show that the "
            "groups are alike. Every estimate that is tested comes from the shared prior.",
            listings={"Shared against separate priors": shown},
            methods="One population prior was compared with a prior for each group by iBIC, the "
            "groups' scores being added. Only estimates from the shared prior were tested.",
        )
    ]
