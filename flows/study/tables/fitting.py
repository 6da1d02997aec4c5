"""The tables that fitting writes."""

from flows.study.tables.schema import ANIMAL, SESSION, SESSION_ID, TASK, TIMEPOINT, Column, Table

FIT_ID = Column("fit_id", "string", "The fit's stable ID: what was fitted, the model, the method.")
MODEL = Column("model", "string", "The learning model.")
METHOD = Column("method", "string", "`grid`, `map`, `em` or `mcmc`.")
UNIT = Column(
    "unit",
    "string",
    "`session`; or an animal's sessions pooled, by `timepoint` or for the whole `animal`.",
)
PARAMETER = Column("parameter", "string", "The parameter's name.")
SCALE = Column("scale", "string", "Where its prior lies and it is tested: logit, log or identity.")
N_FITS = Column("n_fits", "integer", "The units that every model of the set was fitted to.")
IDENTIFIED = Column(
    "identified", "boolean", "False if its posterior SD exceeds 0.7 of the prior's."
)
BEATS_BASELINE = Column(
    "beats_baseline", "boolean", "False if the task's model without learning has as low a BIC."
)
ROLE = Column(
    "role",
    "string",
    "`main` or `diffusion` if the statistics use the fit; `thesis` if they repeat each test on it.",
)
CONVERGED = Column(
    "converged",
    "boolean",
    "Whether the prior of an `em` run settled, or an `mcmc` fit passed the sampler's checks.",
    optional=True,
)
ANALYSIS = Column(
    "analysis", "string", "The hierarchical analysis that an `mcmc` fit is part of.", optional=True
)
EXPLAINS = Column(
    "explains", "string", "`choices`, or `choices and times`. The two are never compared."
)
OF_A_FIT = (
    *(FIT_ID, ANIMAL, TASK, TIMEPOINT),
    Column("session", "integer", "The session's number; missing for a pooled fit."),
    *(MODEL, METHOD, UNIT, ROLE),
)
OF_A_SESSION = (SESSION_ID, ANIMAL, TASK, TIMEPOINT, SESSION)
FACTORS = "A factor of the fit's sessions; missing if they differ in it."

TABLES = (
    Table(
        "fits",
        "A row per fit of one model to a session, or to an animal's pooled sessions.",
        key=("fit_id",),
        columns=(
            *OF_A_FIT,
            Column("unit_id", "string", "The same for all fits of the same choices."),
            EXPLAINS,
            Column("n_sessions", "integer", "The sessions in the fit."),
            Column("n_trials", "integer", "The choices in the fit; omissions do not count."),
            Column("n_parameters", "integer", "The parameters that were estimated."),
            Column("log_likelihood", "number", "At the estimates."),
            Column("max_log_likelihood", "number", "Its maximum, on the grid for `grid`."),
            Column("aic", "number", "2 k − 2 max_log_likelihood. Lower is better."),
            Column("bic", "number", "k ln(n_trials) − 2 max_log_likelihood. Lower is better."),
            Column("pseudo_r2", "number", "1 − max_log_likelihood / (n_trials ln 0.5)."),
            Column(
                "held_out_log_likelihood",
                "number",
                "Of each session at the MAP of the others, summed. For pooled `map` fits.",
            ),
            BEATS_BASELINE,
            Column("ibic", "number", "The iBIC of the `em` run that the fit is part of.", True),
            CONVERGED,
            ANALYSIS,
        ),
        own_columns=FACTORS,
        refers_to=("animals",),
    ),
    Table(
        "fit_sessions",
        "A row per session of each fit, in order.",
        key=("fit_id", "session_id"),
        columns=(FIT_ID, SESSION_ID),
        refers_to=("fits", "sessions"),
    ),
    Table(
        "parameters",
        "A row per estimated parameter of each fit.",
        key=("fit_id", "parameter"),
        columns=(
            *OF_A_FIT,
            PARAMETER,
            Column("estimate", "number", "The estimate, in natural units."),
            Column("std.error", "number", "Its posterior SD in those units; missing for `grid`."),
            SCALE,
            Column("at_bound", "boolean", "On its grid's edge, or a rate within 0.001 of 0 or 1."),
            IDENTIFIED,
            Column(
                "informed",
                "boolean",
                "False if the parameter has no effect at all on these choices. The estimate is "
                "then its prior's, and has no role; on a grid it is the lowest value.",
            ),
            BEATS_BASELINE,
            CONVERGED,
            ANALYSIS,
        ),
        own_columns=FACTORS,
        refers_to=("fits", "animals"),
    ),
    Table(
        "model_comparison",
        "A row per model in each set of fits that share a task, method, unit and data.",
        key=("task", "method", "unit", "model"),
        columns=(
            *(TASK, METHOD, UNIT, EXPLAINS, MODEL, N_FITS),
            Column("n_parameters", "integer", "The parameters of one fit."),
            Column("max_log_likelihood", "number", "Summed over the fits."),
            Column("pseudo_r2", "number", "Averaged over the fits."),
            Column("aic", "number", "Summed over the fits."),
            Column("bic", "number", "Summed over the fits."),
            Column("delta_bic", "number", "The summed BIC less the lowest of the set."),
            Column("rank", "integer", "By summed BIC; 1 is best."),
            Column("share_best", "number", "The share of units in which it has the lowest BIC."),
            Column("frequency", "number", "The estimated share of animals that follow it."),
            Column(
                "protected_exceedance",
                "number",
                "The probability that it is the commonest, allowing that none may be.",
            ),
            Column("held_out_per_trial", "number", "Held-out log-likelihood; chance is −0.693."),
            Column("ibic", "number", "Integrated BIC, for `em`. Lower is better.", optional=True),
        ),
    ),
    Table(
        "model_pairs",
        "A row per pair of models in each set. `model_a` has no more parameters than `model_b`.",
        key=("task", "method", "unit", "model_a", "model_b"),
        columns=(
            *(TASK, METHOD, UNIT, EXPLAINS),
            Column("model_a", "string", "The smaller model."),
            Column("model_b", "string", "The larger model."),
            N_FITS,
            Column("delta_bic", "number", "Summed BIC of b less that of a; below 0 favours b."),
            Column("share_favouring_b", "number", "The share of units with a lower BIC for b."),
            Column("statistic", "number", "Summed likelihood-ratio χ², if a is nested in b."),
            Column("df", "integer", "Its degrees of freedom, summed over the units."),
            Column("p.value", "number", "For the hypothesis that a holds in every unit."),
            Column("share_significant", "number", "The share of units with p < 0.05 on their own."),
        ),
    ),
    Table(
        "trial_values",
        "A row per trial of reversal learning, omissions aside: what the main fit expected.",
        key=("session_id", "trial"),
        columns=(
            *OF_A_SESSION,
            Column("trial", "integer", "The trial's number in the session."),
            Column("source_trial", "integer", "Its number in the file, if that has one.", True),
            FIT_ID,
            Column("value_left", "number", "The value of the left side, if the model has values."),
            Column("value_right", "number", "The value of the right side."),
            Column("p_left", "number", "The probability of choosing left; missing if forced."),
            Column("prediction_error", "number", "The outcome less the chosen side's value."),
        ),
        refers_to=("trials", "fits"),
    ),
    Table(
        "predicted_measures",
        "A row per session and measure: the animal against simulations of its main fit.",
        key=("session_id", "measure"),
        columns=(
            *OF_A_SESSION,
            FIT_ID,
            Column("measure", "string", "As in the measures table."),
            Column("observed", "number", "The animal's value."),
            Column("simulated", "number", "The mean of 20 simulations of the session."),
            Column("simulated_sd", "number", "Their standard deviation."),
        ),
        refers_to=("sessions", "fits"),
    ),
    Table(
        "choice_curves",
        "A row per animal, time point and distance from a reversal, observed and simulated.",
        key=("animal", "task", "timepoint", "source", "offset"),
        columns=(
            *(ANIMAL, TASK, TIMEPOINT),
            Column("source", "string", "`observed`, or `simulated` from the main fit."),
            Column("offset", "integer", "Choices since the reversal; 0 is the first after it."),
            Column("n", "integer", "The choices at that distance."),
            Column("value", "number", "The share of them that went to the newly better side."),
        ),
        refers_to=("animals",),
    ),
    Table(
        "response_times",
        "A histogram for each fit of a diffusion model: times observed, and as it expects them.",
        key=("fit_id", "response", "from_s"),
        columns=(
            *(FIT_ID, ANIMAL, TASK, TIMEPOINT),
            Column("response", "string", "`correct` or `incorrect`; if unknown, the choice."),
            Column("from_s", "number", "Where the bin starts, in seconds."),
            Column("to_s", "number", "Where it ends."),
            Column("observed", "integer", "The responses in it."),
            Column("fitted", "number", "How many the fit expects."),
        ),
        refers_to=("fits",),
    ),
    Table(
        "recovery",
        "A row per parameter: how well it is recovered from simulations of the study's sessions.",
        key=("task", "model", "parameter"),
        columns=(
            *(TASK, MODEL, PARAMETER, SCALE),
            Column("n", "integer", "The simulations."),
            Column("correlation", "number", "Of estimate and true value, on the scale."),
            Column("bias", "number", "The mean of estimate − true value, on the scale."),
            Column("rmse", "number", "The root mean square of that error."),
            Column("share_identified", "number", "The share of estimates that were identified."),
        ),
    ),
    Table(
        "recovery_draws",
        "A row per parameter of each simulation behind the recovery table.",
        key=("task", "model", "simulation", "parameter"),
        columns=(
            *(TASK, MODEL),
            Column("simulation", "integer", "Its number."),
            *(PARAMETER, SCALE),
            Column("true", "number", "The value simulated, in natural units."),
            Column("estimate", "number", "The value recovered."),
            IDENTIFIED,
        ),
    ),
    Table(
        "confusion",
        "A row per pair of a simulated and a fitted model.",
        key=("task", "simulated", "fitted"),
        columns=(
            TASK,
            Column("simulated", "string", "The model that made the choices."),
            Column("fitted", "string", "A model fitted to them."),
            Column("share", "number", "The share of simulations in which it had the lowest BIC."),
        ),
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
