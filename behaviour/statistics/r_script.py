"""R scripts that repeat an analysis from its exported rows.

Users' names and labels enter only as quoted strings, so none becomes code.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from string import Template

import pandas as pd

from behaviour.statistics.analysis import Analysis
from behaviour.statistics.correlations import MAX_EXACT_ANIMALS, MIN_DF, NORMALITY_LEVEL
from behaviour.statistics.formula import Formula, RandomTerm, Term, Variable, quote
from behaviour.statistics.layout import unit_columns
from behaviour.statistics.means import Comparison, simple_comparisons
from behaviour.statistics.variables import count, group_codes, is_factor, read_factor, with_levels

DATA_FILE = "data.csv"

_READ = """\
rows <- read.csv("$file", colClasses = "character", check.names = FALSE, encoding = "UTF-8")
in_order <- function(x, first = NULL) factor(x, union(intersect(first, x), na.omit(x)))
logit <- qlogis
$types"""

_MODELS = """\
# Repeats this analysis in R. Run it in its own folder: Rscript analysis.R
suppressPackageStartupMessages({ library($package); library(emmeans) })
options(contrasts = c("contr.sum", "contr.poly"))
emm_options(msg.interaction = FALSE, pbkrtest.limit = Inf, lmerTest.limit = Inf)
$read

fit_to <- function(outcome, d) switch(EXPR = outcome,
  $fits
)
comparisons <- list(
  $comparisons
)

f_tests <- function(fit) {
  if (inherits(fit, "lm")) {
    a <- drop1(fit, attr(terms(fit), "term.labels"), test = "F")[-1, ]
    a <- cbind(a["Df"], df.residual(fit), a[c("F value", "Pr(>F)")])
  } else $anova
  setNames(cbind(rownames(a), a), c("term", "num.df", "den.df", "statistic", "p.value"))
}

anova_table <- mean_tables <- contrast_tables <- NULL
for (outcome in unique(rows$$outcome)) try({
  d <- droplevels(rows[rows$$outcome == outcome, ])
  d$$value <- match.fun(d$$scale[1])(d$$value)
  fit <- fit_to(outcome, d)
  anova_table <- rbind(anova_table, cbind(outcome, f_tests(fit)))
  grids <- lapply(comparisons, function(by) emmeans(fit, by, data = d, nesting = NULL$mode))
  mean_tables[[outcome]] <- lapply(grids, summary)  # on the test scale
  contrast_tables[[outcome]] <- lapply(grids, function(g) summary(pairs(g), adjust = "$adjust"))
})
fdr <- function(p) p.adjust(p, "BH")
anova_table$$adj.p.value <- ave(anova_table$$p.value, anova_table$$term, FUN = fdr)
print(contrast_tables)
print(anova_table, row.names = FALSE)
"""

_CORRELATIONS = """\
# Repeats these correlations in R. Run it in its own folder: Rscript analysis.R
$read
control <- ~ $control
x <- c($x)
y <- c($y)
pairs <- if (is.null(y)) t(combn(x, 2)) else cbind(rep(x, each = length(y)), y)

rows$$.litter <- ifelse(is.na($litter), -seq_len(nrow(rows)), match($litter, $litter))

# A variable's covariance between animals, with the litters' share found by the method of moments.
covariance <- function(v, basis, litter) {
  B <- qr.resid(basis, diag(length(v)))
  K <- B %*% outer(litter, litter, "==") %*% B
  v <- v / sqrt(sum(v^2))
  spread <- sum(B * B) * sum(K * K) - sum(B * K)^2
  share <- if (spread > 1e-6) (sum(B * B) * sum(v * K %*% v) - sum(B * K)) / spread else 0
  share <- min(max(share, 0), 1 / abs(sum(B * K)))
  share * K + (1 - share * sum(B * K)) / sum(B * B) * B
}

correlate <- function(a, b, method = "$method") {
  d <- na.omit(rows[unique(c(a, b, ".litter", all.vars(control)))])
  basis <- qr(model.matrix(control, d))
  df <- nrow(d) - 1 - basis$$rank
  if (df < $min_df || sd(d[[a]]) == 0 || sd(d[[b]]) == 0) return(NULL)
  normal <- function(v) shapiro.test(qr.resid(basis, v))$$p.value >= $level
  if (method == "auto") method <- if (normal(d[[a]]) && normal(d[[b]])) "pearson" else "spearman"
  values <- if (method == "spearman") rank else identity
  u <- qr.resid(basis, values(d[[a]]))
  v <- qr.resid(basis, values(d[[b]]))
  r <- cor(u, v)
  # Dutilleul's (1993) degrees of freedom.
  left <- 1 / sum(covariance(u, basis, d$$.litter) * covariance(v, basis, d$$.litter)) - 1
  if (left <= 1 + 1e-8) return(NULL)
  p <- 2 * pt(-abs(r) * sqrt(left / max(1 - r^2, 0)), left)
  exact <- nrow(d) <= $exact && basis$$rank == 1 && !anyDuplicated(d[[a]]) && !anyDuplicated(d[[b]])
  if (method == "spearman" && exact) {
    p <- max(cor.test(d[[a]], d[[b]], method = "spearman")$$p.value, if (left < df - 1e-8) p)
  }
  data.frame(x = a, y = b, method, n = nrow(d), estimate = r, p.value = p)
}
correlations <- do.call(rbind, Map(correlate, pairs[, 1], pairs[, 2]))
correlations$$adj.p.value <- p.adjust(correlations$$p.value, "BH")
print(correlations, row.names = FALSE)
"""


def model_script(rows: pd.DataFrame, analysis: Analysis, formulas: Mapping[str, Formula]) -> str:
    """The script for `rows`, which hold `outcome`, `value`, `scale` and the models' columns."""
    nlme = analysis.df == "containment"
    calls = {outcome: _call(formula, rows, nlme) for outcome, formula in formulas.items()}
    usual = Counter(calls.values()).most_common(1)[0][0]
    fits = [f"{_string(outcome)} = {call}" for outcome, call in calls.items() if call != usual]
    factors = {v for v in analysis.formula.variables if is_factor(v, rows)}
    terms = [tuple(v.name for v in term if v in factors) for term in analysis.formula.fixed]
    comparisons = [
        Comparison(tuple(map(_r_name, asked.of)), tuple(map(_r_name, asked.by)))
        for asked in analysis.comparisons or simple_comparisons(terms)
    ]
    method = analysis.df.title()
    return Template(_MODELS).substitute(
        package="nlme" if nlme else "lmerTest",
        read=_read(rows, formulas.values(), ["value"]),
        fits=",\n  ".join([*fits, usual]),
        comparisons=",\n  ".join(f"~ {comparison}" for comparison in comparisons),
        anova='a <- anova(fit, type = "marginal")[-1, ]'
        if nlme
        else f'a <- as.data.frame(anova(fit, type = 3, ddf = "{method}"))[3:6]',
        mode="" if nlme else f', lmer.df = "{analysis.df}"',
        adjust=analysis.adjust,
    )


def correlation_script(
    rows: pd.DataFrame, x: list[str], y: list[str], method: str, control: Formula
) -> str:
    """The script for `rows`: a row per animal, with the columns `x`, `y` and the controls."""
    litter = unit_columns(rows).get("litter")
    return Template(_CORRELATIONS).substitute(
        litter=f"rows[[{_string(litter)}]]" if litter else "rep(NA, nrow(rows))",
        read=_read(rows, [control], [*x, *y]),
        control=_for_r(control),
        x=_strings(x),
        y=_strings(y),
        method=method,
        min_df=MIN_DF,
        level=NORMALITY_LEVEL,
        exact=MAX_EXACT_ANIMALS,
    )


def exported_rows(rows: pd.DataFrame, formula: Formula) -> pd.DataFrame:
    """`rows` with each factor's levels spelt as the script has them."""
    factors = [v.column for v in formula.variables if is_factor(v, rows)]
    return rows.assign(**{column: with_levels(rows[column]) for column in factors})


def _read(rows: pd.DataFrame, formulas: Iterable[Formula], outcomes: list[str]) -> str:
    formulas = list(dict.fromkeys(formulas))
    variables = {v.column: v for formula in formulas for v in formula.variables}
    lines = [f"for (name in c({_strings(outcomes)})) rows[[name]] <- as.numeric(rows[[name]])"]
    for column in dict.fromkeys(c for formula in formulas for c in formula.columns):
        cells = f"rows[[{_string(column)}]]"
        if column not in variables:
            typed = f"in_order({cells})"
        elif is_factor(variables[column], rows):
            typed = f"in_order({cells}, c({_strings(read_factor(rows[column].dropna()).levels)}))"
        else:
            typed = f"as.numeric({cells})"
        lines.append(f"rows${_r_name(column)} <- {typed}")
    return Template(_READ).substitute(file=DATA_FILE, types="\n".join(lines))


def _call(formula: Formula, rows: pd.DataFrame, nlme: bool) -> str:
    outermost_first = sorted(formula.random, key=lambda term: count(group_codes(rows, term.group)))
    formula = replace(
        _for_r(replace(formula, random=tuple(outermost_first))), response=Variable("value")
    )
    if not formula.random:
        return f"lm({formula}, d)"
    if not nlme:
        return f"lmer({formula}, d)"
    # nlme nests each grouping in the one before, so the last of its columns is enough.
    blocks: dict[str, list[str]] = {}
    for term in formula.random:
        blocks.setdefault(term.group[-1], []).append(f"~ {Formula(None, term.effects)}")
    random = ", ".join(
        f"{group} = {parts[0] if len(parts) == 1 else 'pdBlocked(list(' + ', '.join(parts) + '))'}"
        for group, parts in blocks.items()
    )
    return f"lme({replace(formula, random=())}, d, list({random}))"


def _for_r(formula: Formula) -> Formula:
    """With R's names, and without factor(), since the script makes those columns factors itself."""

    def plain(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(
            tuple(Variable(_r_name(v.column), v.function.removeprefix("factor")) for v in term)
            for term in terms
        )

    random = (RandomTerm(tuple(map(_r_name, t.group)), plain(t.effects)) for t in formula.random)
    return Formula(None, plain(formula.fixed), tuple(random))


def _r_name(column: str) -> str:
    """nlme and emmeans fail on backticked names, so an unusual one is spelt out."""
    if quote(column) == column:
        return column
    return "x." + re.sub(r"[^A-Za-z0-9.]", lambda c: f"_{ord(c[0]):x}", column.replace(" ", "."))


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _strings(texts: Iterable[str]) -> str:
    return ", ".join(map(_string, texts))
