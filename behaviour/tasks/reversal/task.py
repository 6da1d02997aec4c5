"""The record of the reversal task."""

from dataclasses import replace
from typing import get_args

import pandas as pd

from behaviour.models import stimulus
from behaviour.models.catalogue import BASELINE, SIDE_MODELS
from behaviour.models.model import Model
from behaviour.models.trial import SIDES
from behaviour.tasks.record import Task
from behaviour.tasks.reversal.curves import plot_curves, reversal_curve
from behaviour.tasks.reversal.detection import find_rule
from behaviour.tasks.reversal.measures import measures, up_to_reversal
from behaviour.tasks.reversal.quality import Flag, QualityLimits, flags
from behaviour.tasks.reversal.simulation import simulate_like, simulate_sessions


def _version(trials: pd.DataFrame) -> Task:
    if "left_stimulus" not in trials:
        return REVERSAL
    on_the_left = trials.groupby("session_id")["left_stimulus"].nunique()
    return MOVING_STIMULI if (on_the_left > 1).any() else REVERSAL


def _learns_sides(model: Model) -> str | None:
    if not model.n_learning or "stimulus" in model.rule.needs:
        return None
    return (
        f"{model.name} learns the value of each side, but in these sessions the stimuli change "
        "sides, so its estimates do not describe what was learned. Use a stimulus model, such as "
        f"{'rlddm-stim' if model.response else MOVING_STIMULI.main_model}."
    )


REVERSAL = Task(
    name="reversal",
    trial_columns=(
        "trial",
        "source_trial",
        "forced",
        "choice",
        "reward",
        "correct",
        "correct_side",
        "block",
        "reversal",
        "correction",
        "response_time",
        "left_stimulus",
        "right_stimulus",
        "chosen_stimulus",
    ),
    choices=SIDES,
    measures=measures,
    quality_flags=flags,
    settings=QualityLimits,
    flags=get_args(Flag),
    truncate=up_to_reversal,
    models=tuple(SIDE_MODELS),
    main_model="ql4+bias+carry",
    thesis_model="ql4",
    version=_version,
    simulate=simulate_sessions,
    simulate_like=simulate_like,
    find_rule=find_rule,
    checked_measures={
        "proportion_correct": "Proportion correct",
        "proportion_left": "Proportion left",
        "win_stay": "Win-stay",
        "lose_shift": "Lose-shift",
        "reversals": "Reversals",
        "trials_to_criterion": "Trials to criterion",
        "perseverative_errors": "Perseverative errors",
    },
    rule_measures=("reversals", "trials_to_criterion"),
    choice_curve=reversal_curve,
    plot_curves=plot_curves,
)
# Values belong to the stimuli here, and a learner of sides would see nothing but noise.
MOVING_STIMULI = replace(
    REVERSAL,
    models=tuple(each.name for each in (*stimulus.MODELS, BASELINE)),
    main_model="rl2-side-stim+bias+carry",
    thesis_model=None,
    misfit=_learns_sides,
)
