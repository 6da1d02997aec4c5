"""A whole task in one module: an animal takes a safe or a risky option, at some stake."""

import pandas as pd

from behaviour.definitions import Definition
from behaviour.models.model import Model
from behaviour.models.parameters import ALPHA
from behaviour.models.q_learning import ONE_RATE, Q_LEARNING
from behaviour.models.trial import Layout
from behaviour.tasks.common import FEW_TRIALS, raised_flags
from behaviour.tasks.record import Task, TaskModels, TaskTable, TrialColumn

LAYOUT = Layout(choices=("safe", "risky"))
LEARNER = Model("gambler", Q_LEARNING, (ALPHA,), shared=ONE_RATE, layout=LAYOUT)
RISKY = Definition("proportion_risky", "Proportion risky", "Risky choices / choices.")


def measures(trials, settings=None):
    share = (trials["choice"] == "risky").groupby(trials["session_id"]).mean()
    return share.reset_index(name="value").assign(block=pd.NA, measure=RISKY.name)


def flags(trials, settings):
    table = trials.groupby("session_id").agg(choices=("choice", "count"))
    return raised_flags(table, {FEW_TRIALS: (table["choices"] < 50, "{choices} choices")})


def stakes(trials, settings):
    return trials.groupby("session_id", as_index=False)["stake"].sum()


GAMBLE = Task(
    name="gamble",
    title="Gambling",
    models=TaskModels(("gambler(alpha=0)",), "gambler", "gambler(alpha=0)", own=(LEARNER,)),
    measures=measures,
    measure_definitions=(RISKY,),
    quality_flags=flags,
    flag_definitions=(FEW_TRIALS,),
    own_columns=(TrialColumn("stake", "number", "The pellets at stake."),),
    own_tables=(
        TaskTable(
            "stakes",
            "A row per session of the gambling task.",
            "session",
            stakes,
            (Definition("stake", "Stake", "All that was at stake.", "pellets"),),
        ),
    ),
)
