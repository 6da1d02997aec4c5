"""The record of the reversal task."""

from dataclasses import replace

import pandas as pd

from behaviour.fitting.replay import Replay
from behaviour.models import stimulus
from behaviour.models.catalogue import BASELINE, SIDE_MODELS
from behaviour.models.model import Model
from behaviour.tasks.record import Task, TaskModels
from behaviour.tasks.reversal.measures import MEASURES, measures, reversal_curve, up_to_reversal
from behaviour.tasks.reversal.quality import FLAGS, QualityLimits, flags
from behaviour.tasks.reversal.rule import find_rule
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
        f"{'rlddm-stim' if model.response else MOVING_STIMULI.models.main}."
    )


REVERSAL = Task(
    name="reversal",
    title="Reversal learning",
    models=TaskModels(tuple(SIDE_MODELS), "ql4+bias+carry", BASELINE.name, thesis="ql4"),
    measures=measures,
    measure_definitions=MEASURES,
    quality_flags=flags,
    flag_definitions=FLAGS,
    settings=QualityLimits,
    truncate=up_to_reversal,
    version=_version,
    simulate=simulate_sessions,
    replay=Replay(
        simulate_like,
        measures,
        compared=(
            *("proportion_correct", "proportion_left", "win_stay", "lose_shift"),
            *("reversals", "trials_to_criterion", "perseverative_errors"),
        ),
        find_rule=find_rule,
        rule_measures=("reversals", "trials_to_criterion"),
        choice_curve=reversal_curve,
    ),
)
# Values belong to the stimuli here, and a learner of sides would see nothing but noise.
MOVING_STIMULI = replace(
    REVERSAL,
    models=TaskModels(
        tuple(each.name for each in (*stimulus.MODELS, BASELINE)),
        "rl2-side-stim+bias+carry",
        BASELINE.name,
        misfit=_learns_sides,
    ),
)
