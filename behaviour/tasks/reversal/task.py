"""The record of the reversal task."""

from behaviour.models.catalogue import MODELS
from behaviour.tasks.record import Task
from behaviour.tasks.reversal.measures import measures, up_to_reversal
from behaviour.tasks.reversal.quality import flags
from behaviour.tasks.reversal.simulation import SIDES, simulate_like, simulate_sessions

REVERSAL = Task(
    name="reversal",
    trial_columns=(
        "trial",
        "choice",
        "reward",
        "correct",
        "correct_side",
        "block",
        "response_time",
    ),
    choices=SIDES,
    measures=measures,
    quality_flags=flags,
    truncate=up_to_reversal,
    models=tuple(MODELS),
    main_model="ql4+bias+carry",
    simulate=simulate_sessions,
    simulate_like=simulate_like,
)
