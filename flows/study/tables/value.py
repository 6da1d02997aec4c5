"""The tables of the value-learning tasks."""

from flows.study.tables.fitting import FIT_ID, MODEL, OF_A_SESSION
from flows.study.tables.schema import TASK, Column, Table

TABLES: tuple[Table, ...] = (
    Table(
        "psychometric_curves",
        "A row per Pavlovian session and advantage of the stimulus over the offer.",
        key=("session_id", "advantage"),
        columns=(
            *OF_A_SESSION,
            Column(
                "advantage",
                "number",
                "The share of the stimulus's sightings that paid, less the offered probability.",
            ),
            Column("choices", "integer", "The choices made at this advantage."),
            Column("proportion_stimulus", "number", "The share of them that took the stimulus."),
        ),
        refers_to=("sessions",),
    ),
    Table(
        "learned_values",
        "A row per trial of the value tasks, omissions aside: what the main model expected.",
        key=("session_id", "trial"),
        columns=(
            FIT_ID,
            *OF_A_SESSION,
            Column("trial", "integer", "The trial's number in its session."),
            Column("value", "number", "Of the stimulus, or the rich option, before the trial."),
            Column("other_value", "number", "The offer, or the value of the lean option."),
            Column("probability", "number", "Of choosing the stimulus, or the rich option."),
            Column(
                "prediction_error",
                "number",
                "The outcome less the value of what was watched or chosen. Missing with no "
                "outcome, and for a model with two sensitivities.",
            ),
        ),
        refers_to=("fits", "sessions"),
    ),
    Table(
        "group_priors",
        "Two rows per task and factor: the main model with one prior, and with one for each group.",
        key=("task", "factor", "prior"),
        columns=(
            TASK,
            MODEL,
            Column("factor", "string", "What parts the animals into groups."),
            Column("prior", "string", "`shared` or `per group`."),
            Column("n_priors", "integer", "The priors that were learned."),
            Column("n_fits", "integer", "The units that were fitted."),
            Column("n_trials", "integer", "Their choices."),
            Column("converged", "boolean", "False if a prior had not settled."),
            Column("ibic", "number", "The integrated BIC, added over the priors. Lower is better."),
            Column("delta_ibic", "number", "How far it lies above the lower of the two."),
        ),
    ),
)
