"""The value tasks' own tables of a study."""

import numpy as np
import pandas as pd

from behaviour.fitting.choices import from_trials, used_rows
from behaviour.models.model import Model
from behaviour.models.trial import LEFT
from behaviour.tasks.record import Tables
from behaviour.tasks.value.psychometric import psychometric_curve


def pavlovian_tables(trials: pd.DataFrame, settings: object = None) -> Tables:
    return {"psychometric_curves": psychometric_curve(trials)}


def learned_values(model: Model, estimates: dict[str, float], trials: pd.DataFrame) -> pd.DataFrame:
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
        probability=values["p_left"].where(~watched),
        prediction_error=values["prediction_error"].where(watched | layout.feedback),
    )


def fit_tables(
    model: Model,
    estimates: dict[str, float],
    trials: pd.DataFrame,
    settings: object = None,
    random: np.random.Generator | None = None,
) -> Tables:
    return {"learned_values": learned_values(model, estimates, trials)}
