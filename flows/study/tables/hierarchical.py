"""The tables of hierarchical fits."""

from flows.study.tables.fitting import MODEL, PARAMETER, SCALE, UNIT
from flows.study.tables.schema import ANIMAL, TASK, Column, Table

OF_A_FIT = (Column("analysis", "string", "The hierarchical analysis's name."), TASK, MODEL)
CONVERGED = Column(
    "converged", "boolean", "False if the fit failed the sampler's checks. Do not report it then."
)
REASON = Column(
    "reason", "string", "Why the design cannot estimate it, if the numbers are missing."
)
LEVEL = Column("level", "string", "The levels of those factors, or `(all)`.")
TERM = Column("term", "string", "The factors, joined by colons.")
POSITIVE = Column("p.positive", "number", "The posterior probability that it is above 0.")


def _summary(where: str) -> tuple[Column, ...]:
    return (
        Column("estimate", "number", f"The posterior median, {where}."),
        Column("std.error", "number", "The posterior SD."),
        Column("conf.low", "number", "The lower end of the 95% highest-density interval."),
        Column("conf.high", "number", "Its upper end."),
    )


CHECKS = (
    SCALE,
    Column("r_hat", "number", "Rank-normalised split R-hat of this quantity."),
    Column("ess_bulk", "number", "Its bulk effective sample size."),
    CONVERGED,
)

TABLES = (
    Table(
        "posterior_fits",
        "A row per hierarchical fit, with the sampler's checks.",
        key=("analysis", "model"),
        columns=(
            *OF_A_FIT,
            Column("formula", "string", "As fitted, with its random terms."),
            Column("priors", "string", "`weak` or `thesis`."),
            UNIT,
            Column("n_animals", "integer", "The animals in the fit."),
            Column("n_units", "integer", "The sessions, or pools of them, with own parameters."),
            Column("n_trials", "integer", "Their choices."),
            Column("chains", "integer", "Markov chains."),
            Column("draws", "integer", "In each chain of the run that is reported."),
            Column("r_hat", "number", "The highest of any coefficient or spread; at most 1.01."),
            Column("unit_r_hat", "number", "The highest of any unit's parameter; at most 1.05."),
            Column("ess_bulk", "number", "The lowest of any coefficient or spread; at least 400."),
            Column("ess_tail", "number", "Likewise, for the 5% and 95% quantiles."),
            Column("divergences", "integer", "Draws whose trajectory diverged; none may."),
            CONVERGED,
            Column("reason", "string", "The checks that failed."),
            Column("file", "string", "The full draws, in results/, for ArviZ."),
        ),
    ),
    Table(
        "posterior_means",
        "A row per parameter and group: its value in the typical animal.",
        key=("analysis", "model", "parameter", "term", "level"),
        columns=(
            *(*OF_A_FIT, PARAMETER, TERM, LEVEL),
            *_summary("in natural units"),
            Column("link.estimate", "number", "The posterior median on the parameter's scale."),
            Column("link.std.error", "number", "The posterior SD on that scale."),
            *CHECKS,
            REASON,
        ),
        refers_to=("posterior_fits",),
    ),
    Table(
        "posterior_contrasts",
        "A row per parameter and difference between two groups' means.",
        key=("analysis", "model", "parameter", "term", "by", "by.level", "level1", "level2"),
        columns=(
            *(*OF_A_FIT, PARAMETER, TERM),
            Column("by", "string", "The factors within which they are compared, if any."),
            Column("by.level", "string", "The levels of those."),
            Column("level1", "string", "The first group."),
            Column("level2", "string", "The group that is subtracted from it."),
            Column("contrast", "string", "Both, as `level1 - level2`."),
            *_summary("on the parameter's scale"),
            POSITIVE,
            Column("natural.estimate", "number", "The median difference in natural units."),
            Column("natural.conf.low", "number", "The lower end of its 95% interval."),
            Column("natural.conf.high", "number", "Its upper end."),
            *CHECKS,
            REASON,
        ),
        refers_to=("posterior_fits",),
    ),
    Table(
        "posterior_coefficients",
        "A row per parameter and coefficient of the formula, such as an interaction or a slope.",
        key=("analysis", "model", "parameter", "term"),
        columns=(
            *(*OF_A_FIT, PARAMETER),
            Column("term", "string", "The coefficient. Factors have sum contrasts."),
            *_summary("on the parameter's scale"),
            POSITIVE,
            *CHECKS,
            REASON,
        ),
        refers_to=("posterior_fits",),
    ),
    Table(
        "posterior_spreads",
        "A row per parameter and level of the hierarchy: the SD of litters, animals or units.",
        key=("analysis", "model", "parameter", "level"),
        columns=(
            *(*OF_A_FIT, PARAMETER),
            Column("level", "string", "A random term, or `unit` for the rest within animals."),
            *_summary("on the parameter's scale"),
            *CHECKS,
        ),
        refers_to=("posterior_fits",),
    ),
    Table(
        "posterior_comparison",
        "A row per model of a hierarchical analysis, set against those that explain the same data.",
        key=("analysis", "model"),
        columns=(
            *OF_A_FIT,
            Column("explains", "string", "`choices`, or `choices and times`."),
            Column("log_marginal_likelihood", "number", "By bridge sampling. Higher is better."),
            Column("bridge_error", "number", "Its Monte Carlo SD."),
            Column("log_bayes_factor", "number", "Against the best model."),
            Column("log_bayes_factor_error", "number", "The Monte Carlo SD of that difference."),
            Column("probability", "number", "Of the model, if all were equally likely before."),
            Column(
                "bridge_reliable", "boolean", "It and the best converged, with errors within 0.3."
            ),
            Column("left_out", "string", "`animal`, `timepoint` or `session`."),
            Column("elpd", "number", "The log density of each fold given the others, summed."),
            Column("elpd_se", "number", "Its standard error over animals."),
            Column("elpd_diff", "number", "Against the best model."),
            Column("elpd_diff_se", "number", "The standard error of that difference."),
            Column("p_loo", "number", "The effective number of parameters that folds share."),
            Column("max_pareto_k", "number", "The highest Pareto k of any fold."),
            Column("n_doubtful", "integer", "The folds whose k is above 0.7."),
            Column("loo_reliable", "boolean", "It and the best converged, with no doubtful fold."),
            CONVERGED,
        ),
        refers_to=("posterior_fits",),
    ),
    Table(
        "posterior_bayes_factors",
        "A row per model and effect that `bayes_factors` names.",
        key=("analysis", "model", "term", "parameters"),
        columns=(
            *OF_A_FIT,
            Column("term", "string", "The term of the formula."),
            Column("parameters", "string", "Those that it is left out of, separated by spaces."),
            Column(
                "bayes_factor", "number", "Above 1 favours the effect, and below 1 its absence."
            ),
            Column("log_bayes_factor", "number", "Its natural logarithm."),
            Column("log_bayes_factor_error", "number", "The Monte Carlo SD of that."),
            Column("reliable", "boolean", "Both fits converged, with bridge errors within 0.3."),
            CONVERGED,
        ),
        refers_to=("posterior_fits",),
    ),
    Table(
        "posterior_loo",
        "A row per model and fold that is left out.",
        key=("analysis", "model", "animal", "timepoint", "session"),
        columns=(
            *(*OF_A_FIT, ANIMAL),
            Column("timepoint", "string", "The time point, if that is left out.", optional=True),
            Column("session", "integer", "The session, if that is left out.", optional=True),
            Column("elpd", "number", "The fold's log density given the others."),
            Column("p_loo", "number", "How much higher that is given all."),
            Column("pareto_k", "number", "Above 0.7, `elpd` cannot be trusted."),
            CONVERGED,
        ),
        refers_to=("posterior_fits", "animals"),
    ),
    Table(
        "posterior_checks",
        "A row per conventional measure and group: what the animals did, and what is predicted.",
        key=("analysis", "model", "measure", "level"),
        columns=(
            *OF_A_FIT,
            Column("measure", "string", "As in the measures table."),
            Column("level", "string", "The levels of the formula's factors, or `(all)`."),
            Column("observed", "number", "The mean over the group's animals."),
            Column("predicted", "number", "Its median over simulations from the posterior."),
            Column("conf.low", "number", "The 2.5% quantile of those."),
            Column("conf.high", "number", "The 97.5% quantile."),
            Column("p.above", "number", "The share above `observed`. Near 0 or 1 is a misfit."),
            CONVERGED,
        ),
        refers_to=("posterior_fits",),
    ),
)
