"""The tables of the reward task."""

from behaviour.tasks.reward.descriptions import COMPRESSION, EFFECTS
from flows.study.tables.fitting import FIT_ID, OF_A_SESSION
from flows.study.tables.schema import ANIMAL, TASK, TIMEPOINT, Column, Table

_OF_A_FIT = (FIT_ID, ANIMAL, TASK, TIMEPOINT)
_OUTCOME = Column("preceding_outcome", "string", "`rewarded` or `unrewarded`.")

TABLES = (
    Table(
        "policy_compression",
        "A row per session of the reward task, for regressions on policy complexity.",
        key=("session_id",),
        columns=(
            *OF_A_SESSION,
            *(Column(name, "number", f"{text}.") for name, text in COMPRESSION.items()),
            Column("rich_probability", "number", "The frontier's pay for a correct rich response."),
            Column("lean_probability", "number", "The frontier's pay for a correct lean response."),
        ),
        refers_to=("sessions",),
    ),
    Table(
        "preceding_trial",
        "Responses in the reward task after a correct trial, over the sessions of each main fit.",
        key=("fit_id", "preceding_outcome", "preceding_stimulus", "stimulus"),
        columns=(
            *_OF_A_FIT,
            _OUTCOME,
            Column("preceding_stimulus", "string", "`rich` or `lean`, on the trial before."),
            Column("stimulus", "string", "`rich` or `lean`, on the trial itself."),
            Column("n", "integer", "The responses in the cell."),
            Column("proportion_rich", "number", "The share that were rich; missing if n is 0."),
            Column("proportion_lean", "number", "The share that were lean."),
            Column("arcsine", "number", "arcsin √proportion_rich, in radians."),
        ),
        refers_to=("fits",),
    ),
    Table(
        "preceding_effects",
        "Contrasts of `arcsine` in `preceding_trial`, on which its mixed ANOVA is run.",
        key=("fit_id", "preceding_outcome"),
        columns=(
            *_OF_A_FIT,
            _OUTCOME,
            *(Column(name, "number", f"{text}.") for name, text in EFFECTS.items()),
        ),
        refers_to=("fits",),
    ),
    Table(
        "surrogate_bias",
        "Real response bias, and that of data simulated from each main fit of the reward task.",
        key=("fit_id", "position"),
        columns=(
            *_OF_A_FIT,
            Column(
                "position",
                "integer",
                "The block, counted through the fit's sessions; missing for all of them together.",
            ),
            Column("n", "integer", "The responses."),
            Column("log_b", "number", "The animal's response bias."),
            Column("surrogate_log_b", "number", "The surrogates' mean."),
            Column("surrogate_low", "number", "Their 2.5th percentile."),
            Column("surrogate_high", "number", "Their 97.5th percentile."),
            Column("log_d", "number", "The animal's discriminability."),
            Column("surrogate_log_d", "number", "The surrogates' mean."),
            Column("n_surrogates", "integer", "The data sets simulated."),
        ),
        refers_to=("fits",),
    ),
)
