"""The record of the probabilistic reward task."""

from behaviour.models import reward
from behaviour.tasks.record import Task, TaskAnalysis, TaskModels, TrialColumn
from behaviour.tasks.reward.measures import COMPRESSION_TABLE, MEASURES, measures
from behaviour.tasks.reward.preceding import EFFECTS, OUTCOMES, PRECEDING_TABLES
from behaviour.tasks.reward.quality import FLAGS, flags, usable
from behaviour.tasks.reward.report import describe
from behaviour.tasks.reward.settings import RewardSettings
from behaviour.tasks.reward.simulation import simulate_sessions
from behaviour.tasks.reward.surrogates import SURROGATE_TABLE

_PRECEDING = tuple(
    TaskAnalysis(
        f"after_{outcome}",
        "preceding_effects",
        EFFECTS,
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
    models=TaskModels(
        tuple(each.name for each in reward.MODELS),
        reward.BELIEF.name,
        reward.NO_LEARNING.name,
        method="em",
    ),
    measures=measures,
    measure_definitions=MEASURES,
    quality_flags=flags,
    flag_definitions=FLAGS,
    own_columns=(
        TrialColumn(
            "stimulus",
            "text",
            "The stimulus shown in the reward task: `rich` or `lean`.",
            levels=reward.LABELS,
            role="instruction",
        ),
    ),
    settings=RewardSettings,
    tested_measures=("log_b", "log_d", "proportion_correct", "response_time", "policy_complexity"),
    usable=usable,
    simulate=simulate_sessions,
    own_tables=(COMPRESSION_TABLE, *PRECEDING_TABLES, SURROGATE_TABLE),
    describe=describe,
    analyses=(*_PRECEDING, _INEFFICIENCY),
)
