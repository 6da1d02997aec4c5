"""The record of the probabilistic reward task."""

from typing import get_args

from behaviour.models import reward
from behaviour.tasks.record import Task, TaskAnalysis, TrialColumn
from behaviour.tasks.reward.account import describe
from behaviour.tasks.reward.descriptions import EFFECTS
from behaviour.tasks.reward.measures import measures
from behaviour.tasks.reward.preceding import OUTCOMES
from behaviour.tasks.reward.quality import Flag, flags, usable
from behaviour.tasks.reward.settings import RewardSettings
from behaviour.tasks.reward.simulation import simulate_sessions
from behaviour.tasks.reward.tables import fit_tables, session_tables

_PRECEDING = tuple(
    TaskAnalysis(
        f"after_{outcome}",
        "preceding_effects",
        tuple(EFFECTS),
        where={"preceding_outcome": outcome},
        note=f"Rich responses after a correct, {outcome} trial, arcsine-transformed. These "
        "are the tests of the mixed ANOVA of Kangas et al. (2024): a group's effect on overall is "
        "group × response, and on by_preceding, by_stimulus and by_both it is that × the preceding "
        "stimulus, the current one, and both. after_rich and after_lean are the follow-up tests.",
    )
    for outcome in OUTCOMES
)
_INEFFICIENCY = TaskAnalysis(
    "inefficiency",
    "policy_compression",
    ("inefficiency", "expected_inefficiency"),
    "{design} * scale(policy_complexity)",
    note="Inefficiency at a given policy complexity (Bari et al. 2025). A term without complexity "
    "shifts the line at the mean complexity, and a term with it changes the slope.",
)

REWARD = Task(
    name="reward",
    title="Probabilistic reward task",
    choices=reward.LABELS,
    trial_columns=(
        *("trial", "source_trial", "forced", "stimulus", "choice", "reward", "correct"),
        *("block", "correction", "response_time"),
    ),
    own_columns=(TrialColumn("stimulus", "text", "The stimulus shown.", levels=reward.LABELS),),
    instructed_by="stimulus",
    settings=RewardSettings,
    measures=measures,
    tested_measures=("log_b", "log_d", "proportion_correct", "response_time", "policy_complexity"),
    quality_flags=flags,
    flags=get_args(Flag),
    usable=usable,
    models=tuple(each.name for each in reward.MODELS),
    main_model=reward.BELIEF.name,
    main_method="em",
    also_fitted=(),
    baseline=reward.NO_LEARNING.name,
    simulate=simulate_sessions,
    tables=session_tables,
    fit_tables=fit_tables,
    describe=describe,
    analyses=(*_PRECEDING, _INEFFICIENCY),
)
