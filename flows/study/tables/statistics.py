"""The tables that statistics writes. Their column names are broom's."""

from flows.study.tables.schema import ANIMAL, Column, Table

ANALYSIS = Column("analysis", "string", "Its name; its rows and R script are in analyses/<name>/.")
OUTCOME = Column("outcome", "string", "The measure, parameter, region, connection or column.")
SCALE = Column("scale", "string", "The test scale, such as `identity`, `log` or `logit`.")
DF = Column("df", "number", "Degrees of freedom.")
T = Column("statistic", "number", "t.")
P = Column("p.value", "number", "The unadjusted p-value.")
REASON = Column("reason", "string", "Why the numbers are missing.")
ERROR = Column("std.error", "number", "The standard error of the estimate.")
COMPARED = (
    Column("term", "string", "The factors compared, joined by colons."),
    Column("by", "string", "The factors that are held fixed, if any."),
    Column("by.level", "string", "Their levels."),
)


def _limits(which: str) -> tuple[Column, Column]:
    return (
        Column("conf.low", "number", f"The lower 95% limit{which}."),
        Column("conf.high", "number", f"The upper 95% limit{which}."),
    )


TABLES = (
    Table(
        "anova",
        "A row per type III F test.",
        key=("analysis", "outcome", "term"),
        columns=(
            ANALYSIS,
            OUTCOME,
            Column("term", "string", "A main effect, or an interaction such as `sex:stress`."),
            Column("num.df", "integer", "Numerator degrees of freedom."),
            Column("den.df", "number", "Denominator degrees of freedom."),
            Column("statistic", "number", "F."),
            P,
            Column("adj.p.value", "number", "FDR for this term across the analysis's outcomes."),
            Column("partial.eta.squared", "number", "F × num.df / (F × num.df + den.df)."),
            REASON,
        ),
    ),
    Table(
        "coefficients",
        "A row per fixed coefficient (sum contrasts) or random SD, on the test scale.",
        key=("analysis", "outcome", "effect", "group", "term"),
        columns=(
            ANALYSIS,
            OUTCOME,
            Column("effect", "string", "`fixed` or `ran_pars`."),
            Column("group", "string", "The grouping of a random effect, or `Residual`."),
            Column("term", "string", "`sex[female]` is that level less the mean of the levels."),
            Column("estimate", "number", "The coefficient, SD or correlation."),
            *(ERROR, T, DF, P, *_limits(""), REASON),
        ),
    ),
    Table(
        "marginal_means",
        "A row per estimated marginal mean, in the outcome's own units.",
        key=("analysis", "outcome", "term", "by", "by.level", "level"),
        columns=(
            *(ANALYSIS, OUTCOME, *COMPARED),
            Column("level", "string", "The levels of the term's factors, joined by colons."),
            Column("estimate", "number", "The mean, transformed back from the test scale."),
            *(ERROR, DF, *_limits(""), SCALE),
            Column("link.estimate", "number", "The mean on the test scale."),
            Column("link.std.error", "number", "Its standard error on the test scale."),
            REASON,
        ),
    ),
    Table(
        "contrasts",
        "A row per difference between two marginal means.",
        key=("analysis", "outcome", "term", "by", "by.level", "level1", "level2"),
        columns=(
            *(ANALYSIS, OUTCOME, *COMPARED),
            Column("level1", "string", "The first level."),
            Column("level2", "string", "The level that is subtracted."),
            Column("contrast", "string", "`level1 - level2`."),
            Column("estimate", "number", "The difference on the test scale."),
            *(ERROR, DF, T, P),
            Column("adj.p.value", "number", "Adjusted over the pairs within this `by.level`."),
            *_limits(", holding jointly for those pairs"),
            Column("effect.size", "number", "The difference over the SD of one observation."),
            SCALE,
            Column("ratio", "number", "The ratio of means on a log scale; of odds on the logit."),
            REASON,
        ),
    ),
    Table(
        "rank_tests",
        "A row per contrast of the analyses that ask for `rank_tests`.",
        key=("analysis", "outcome", "term", "by", "by.level", "level1", "level2"),
        columns=(
            *(ANALYSIS, OUTCOME, *COMPARED),
            Column("level1", "string", "The first level."),
            Column("level2", "string", "The level that is subtracted."),
            Column("method", "string", "`rank-sum`, or `signed-rank` for units at both levels."),
            Column("n1", "integer", "Independent litters, cages or animals at the first level."),
            Column("n2", "integer", "The same at the second level."),
            Column("estimate", "number", "The Hodges-Lehmann difference, on the test scale."),
            Column("statistic", "number", "W or V, as in R's wilcox.test."),
            P,
            Column("adj.p.value", "number", "Holm's, over the pairs within this `by.level`."),
            REASON,
        ),
    ),
    Table(
        "models",
        "A row per mixed model, with its diagnostics.",
        key=("analysis", "outcome"),
        columns=(
            ANALYSIS,
            OUTCOME,
            Column("formula", "string", "The model as fitted, in lme4's syntax."),
            Column("family", "string", "`gaussian`, `binomial` or `poisson`."),
            SCALE,
            Column("df.method", "string", "The method used; `ols` is plain least squares."),
            Column("nobs", "integer", "Rows used."),
            Column("n.dropped", "integer", "Rows left out for a missing outcome or predictor."),
            Column("n.animals", "integer", "Animals in the rows used."),
            Column("sigma", "number", "The residual SD."),
            Column("logLik", "number", "By REML, or in other families by Laplace's method."),
            Column("AIC", "number", "In a linear model, it compares random parts only."),
            Column("BIC", "number", "In a linear model, it compares random parts only."),
            Column("REMLcrit", "number", "−2 × logLik."),
            Column("df.residual", "integer", "Rows less parameters."),
            Column("singular", "boolean", "A variance is estimated as 0, or a correlation as ±1."),
            Column("shapiro.statistic", "number", "Shapiro-Wilk W of the conditional residuals."),
            Column("shapiro.p.value", "number", "Its p-value; missing above 5,000 rows."),
            Column("notes", "string", "How the model differs from what was asked, and cautions."),
            REASON,
        ),
    ),
    Table(
        "correlations",
        "A row per pair of variables, with one value of each for each animal.",
        key=("analysis", "x", "y"),
        columns=(
            ANALYSIS,
            Column("x", "string", "One variable, on its test scale."),
            Column("y", "string", "The other."),
            Column("x.timepoint", "string", "The time point of x."),
            Column("y.timepoint", "string", "The time point of y."),
            Column("control", "string", "What a partial correlation controls for."),
            Column("method", "string", "`pearson` or `spearman`."),
            Column("n", "integer", "Animals with both values."),
            Column("estimate", "number", "The correlation."),
            T,
            Column("parameter", "number", "Degrees of freedom."),
            P,
            Column("adj.p.value", "number", "FDR across the analysis's pairs."),
            *_limits(""),
            Column("bf10", "number", "The default Bayes factor for a correlation against none."),
            REASON,
        ),
    ),
    Table(
        "compulsivity",
        "A row per animal of the shocks table, with its compulsivity group.",
        key=("animal",),
        columns=(
            ANIMAL,
            Column("mean_shocks", "number", "Shocks a session, over the last punished sessions."),
            Column("compulsivity", "string", "`low`, `medium` or `high`."),
            REASON,
        ),
        refers_to=("animals",),
    ),
)
