"""The methods paragraphs, written from what was run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from behaviour.statistics.inference import METHOD_NAMES
from flows.engine.stage import Run
from flows.stages.statistics.plan import CorrelationJob
from flows.stages.statistics.report import FinishedCorrelations, FinishedModels, source_name
from flows.wording import count_of

_DEGREES = METHOD_NAMES | {"ols": "residual"}
_ADJUSTMENTS = {
    "tukey": "adjusted by Tukey's method within each family",
    "holm": "adjusted by Holm's method within each family",
    "none": "not adjusted",
}
_ROBUST = (
    "Cluster-robust tests did not assume equal variances. They used bias-reduced standard errors "
    "(CR2; Bell and McCaffrey, 2002) over the outermost independent units, with degrees of freedom "
    "after Welch (1947) and, for terms with several, Huynh (1978)."
)
_FAMILIES = {
    "binomial": "a binomial mixed model with a logit link",
    "poisson": "a Poisson mixed model with a log link",
}
_CORRELATIONS = {
    "auto": "Pearson's coefficient where both variables passed a Shapiro-Wilk test at 0.05 and "
    "Spearman's otherwise",
    "pearson": "Pearson's coefficient",
    "spearman": "Spearman's coefficient",
}


def methods_paragraphs(
    run: Run,
    models: FinishedModels,
    correlations: FinishedCorrelations,
) -> list[str]:
    """A paragraph each on the compulsivity groups, the models and the correlations that ran."""
    models = [(job, results) for job, results in models if results.anova["p.value"].notna().any()]
    tested = [job for job, table in correlations if table["p.value"].notna().any()]
    paragraphs = [
        _groups(run) if "compulsivity" in run.tables else "",
        _models(run, models) if models else "",
        _correlations(tested) if tested else "",
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def _groups(run: Run) -> str:
    sizes = run.tables["compulsivity"]["compulsivity"].value_counts(sort=False)
    last = run.study.settings.statistics.compulsivity.last_sessions
    groups = _and(f"{n} {group}" for group, n in sizes.items())
    return (
        f"Animals were assigned to compulsivity groups ({groups}) by exact k-means on the mean "
        f"number of shocks taken in the last {count_of(last, 'punished session')}."
    )


def _models(run: Run, models: FinishedModels) -> str:
    tables_by_model: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    outcomes_by_scale: dict[str, list[str]] = defaultdict(list)
    for job, results in models:
        fitted = results.models.dropna(subset="formula")
        for formula, method, scale, outcome in fitted[
            ["formula", "df.method", "scale", "outcome"]
        ].to_numpy():
            if not job.repeats:
                tables_by_model[formula.split(" ~ ")[-1], method][source_name(job.asked)] += 1
                outcomes_by_scale[scale].append(outcome)
    described = "; ".join(
        f"~ {formula} with {_DEGREES[method]} degrees of freedom for "
        + _and(f"{table} ({count_of(n, 'outcome')})" for table, n in tables.items())
        for (formula, method), tables in tables_by_model.items()
    )
    sentences = [
        f"{_fitting(models)} In lme4's notation, with sum contrasts, the models were {described}.",
    ]
    if any("|" not in formula for formula, _ in tables_by_model):
        sentences.append("A linear model with no random term was fitted by least squares.")
    if any(method == "robust" for _, method in tables_by_model):
        sentences.append(_ROBUST)
    sentences += [
        *(
            f"The {scale} scale was used for {_and(outcomes)}, and means were transformed back."
            for scale, outcomes in outcomes_by_scale.items()
            if scale != "identity"
        ),
        "Terms were tested by type III F tests, and the p-values of each term were adjusted across "
        "the outcomes of an analysis for the false discovery rate (Benjamini and Hochberg, 1995), "
        "at 5%. Contrasts of estimated marginal means were "
        f"{_ADJUSTMENTS[run.study.settings.statistics.adjust]}.",
        "Excluded sessions and scans, and rows with a missing value, were left out; flagged values "
        "were kept. Conditional residuals were examined by Shapiro-Wilk tests.",
    ]
    if in_population := [source_name(job.asked) for job, _ in models if job.in_population]:
        sentences.append(
            f"For {_and(in_population)}, the fixed terms were first put in the population mean of "
            "every parameter of the learning model, and that model was fitted to all the choices "
            "by marginal likelihood, with normal variation between and within animals. The mixed "
            "models were of its pseudo-values: the fitted mean plus each animal's score over the "
            "mean information."
        )
    if ranked := [source_name(job.asked) for job, _ in models if job.analysis.rank_tests]:
        sentences.append(
            f"Contrasts in {_and(ranked)} were repeated by Wilcoxon's rank-sum or signed-rank "
            "test on the mean of each independent litter, cage or animal, with Holm's adjustment."
        )
    if any(job.repeats for job, _ in models):
        sentences.append(
            "Tests of the parameters were repeated by the method of Zühlsdorff (2022): grid fits "
            "of each session, a random intercept for the animal, and containment df."
        )
    return " ".join(sentences)


def _fitting(models: FinishedModels) -> str:
    """How the outcomes were modelled, naming those that had a generalised model."""
    sentences = [
        f"For {_and(results.formulas)} we fitted {_FAMILIES[job.analysis.family]}, by maximum "
        "likelihood with Laplace's approximation."
        for job, results in models
        if job.analysis.family != "gaussian"
    ]
    if len(sentences) < len(models):
        sentences.append(
            f"Each {'other ' if sentences else ''}outcome was analysed with a linear mixed model, "
            "fitted by restricted maximum likelihood."
        )
    return " ".join(dict.fromkeys(sentences))


def _correlations(jobs: Sequence[CorrelationJob]) -> str:
    pairs: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for asked in (job.asked for job in jobs):
        other = f"with {source_name(asked.y)}" if asked.y else "with each other"
        pairs[asked.method, asked.control].append(f"{source_name(asked.x)} {other}")
    sentences = [
        f"We correlated {_and(names)}, by {_CORRELATIONS[method]}"
        + (f", controlling for {control}." if control else ".")
        for (method, control), names in pairs.items()
    ]
    sentences.append(
        "Each animal gave one value of each variable, its mean at one time point, and p-values "
        "were adjusted for the false discovery rate within each analysis."
    )
    if clusters := [name for job in jobs for name in job.clusters]:
        alike = "littermates" if set(clusters) == {"litter"} else f"animals by {_and(clusters)}"
        sentences.append(
            f"Degrees of freedom were reduced for the likeness of {alike} (Dutilleul, 1993)."
        )
    sentences.append("Bayes factors are the default ones of Wetzels and Wagenmakers (2012).")
    return " ".join(sentences)


def _and(items: Iterable[str]) -> str:
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last
