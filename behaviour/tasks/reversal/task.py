"""The record of the reversal task."""

from typing import get_args

from behaviour.models.catalogue import SIDE_MODELS
from behaviour.models.trial import SIDES
from behaviour.tasks.record import Task
from behaviour.tasks.reversal.curves import plot_curves, reversal_curve
from behaviour.tasks.reversal.detection import find_rule
from behaviour.tasks.reversal.measures import measures, up_to_reversal
from behaviour.tasks.reversal.quality import Flag, QualityLimits, flags
from behaviour.tasks.reversal.simulation import simulate_like, simulate_sessions

REVERSAL = Task(
    name="reversal",
    trial_columns=(
        "trial",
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
