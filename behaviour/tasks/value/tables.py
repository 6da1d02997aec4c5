"""The value tasks' own tables of a study."""

import pandas as pd

from behaviour.definitions import Definition
from behaviour.fitting.choices import from_trials, used_rows
from behaviour.models.model import Model
from behaviour.models.trial import LEFT
from behaviour.tasks.record import TaskTable
from behaviour.tasks.value.psychometric import psychometric_curve


def learned_values(
    model: Model, estimates: dict[str, float], trials: pd.DataFrame, *_: object
) -> pd.DataFrame:
    """What the model expected on each trial of one fit, omissions aside.

    `value` and `probability` are those of the task's first choice: the stimulus, or the rich
    option. Only free choices have a probability, and only outcomes a prediction error.
    """
    from behaviour.fitting.prediction import trial_values

    layout = model.layout
    records = from_trials(trials, layout)
    watched = records["watched"] == 1
    if not layout.feedback:
        records["choice"][watched] = LEFT  # an outcome belongs to the stimulus
    values = trial_values(model, records, estimates)
    keys = trials.loc[used_rows(trials, layout), ["session_id", "trial"]].reset_index(drop=True)
    return keys.assign(
        value=values["value_left"],
        other_value=values["value_right"].where(~watched | layout.feedback),
        probability=values["p_left"],
        prediction_error=values["prediction_error"].where(watched | layout.feedback),
    )


def _curves_of_sessions(trials: pd.DataFrame, _settings: object) -> pd.DataFrame:
    return psychometric_curve(trials)


PSYCHOMETRIC_CURVES = TaskTable(
    "psychometric_curves",
    "A row per Pavlovian session and advantage of the stimulus over the offer.",
    "session",
    _curves_of_sessions,
    (
        Definition(
            "advantage",
            "Advantage",
            "The share of the stimulus's sightings that paid, less the offered probability.",
        ),
        Definition("choices", "Choices", "The choices made at this advantage.", type="integer"),
        Definition(
            "proportion_stimulus", "Stimulus chosen", "The share of them that took the stimulus."
        ),
    ),
    key=("advantage",),
)
LEARNED_VALUES = TaskTable(
    "learned_values",
    "A row per trial of the value tasks, omissions aside: what the main model expected.",
    "fit",
    learned_values,
    (
        Definition("trial", "Trial", "The trial's number in its session.", type="integer"),
        Definition("value", "Value", "Of the stimulus, or the rich option, before the trial."),
        Definition("other_value", "Other value", "The offer, or the value of the lean option."),
        Definition("probability", "Probability", "Of choosing the stimulus, or the rich option."),
        Definition(
            "prediction_error",
            "Prediction error",
            "The outcome less the value of what was watched or chosen. Missing with no outcome, "
            "and for a model with two sensitivities.",
        ),
    ),
    key=("session_id", "trial"),
)
