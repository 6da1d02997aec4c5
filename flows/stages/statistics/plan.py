"""Which analyses a study gets, and the exact rows of each."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from behaviour.errors import InputError
from behaviour.modelling.effects import OWN_ESTIMATE
from behaviour.models.parameters import on_scale
from behaviour.statistics.analysis import Analysis
from behaviour.statistics.correlations import per_animal
from behaviour.statistics.formula import (
    DESIGN,
    Formula,
    crossed,
    parse_formula,
    with_design_factors,
)
from behaviour.statistics.identity import check_identity
from behaviour.statistics.layout import (
    UNIT_COLUMNS,
    cluster_columns,
    confounding_notes,
    testable_factors,
    unused_cluster_notes,
)
from behaviour.statistics.means import parse_comparison
from behaviour.statistics.model import response_of
from behaviour.statistics.scan_protocols import (
    PROTOCOL,
    protocol_note,
    protocols_of_animals,
    with_protocol_term,
    with_protocols,
    with_protocols_of,
)
from behaviour.statistics.selection import LONG_COLUMNS
from behaviour.statistics.variables import require_columns, with_levels
from behaviour.tasks.registry import get_task
from flows.engine.stage import Run
from flows.stages.statistics.population import order_cautions, tested_values
from flows.stages.statistics.sources import (
    NO_PREDICTORS,
    ROW_IDS,
    animal_table,
    is_of_tasks,
    long_rows,
    long_tables,
    study_clusters,
    with_named_columns,
    with_unit,
)
from flows.study.settings.statistics import Correlation, Covariate, ModelAnalysis, Outcomes

THESIS_SUFFIX = "-thesis-method"
_IN_POPULATION = (
    "The formula was fitted in the population's mean, to the choices themselves, and is tested "
    "there. The rows are that fit's pseudo-values, which are not shrunk as the estimates are."
)
# What to say of the rows where a column has this value.
_FLAGS = {
    ("at_bound", True): "on a bound",
    ("identified", False): "poorly identified",
    ("beats_baseline", False): "from fits no better than no learning",
    ("status", "flagged"): "from sessions or scans with a quality flag",
}


@dataclass(frozen=True)
class ModelJob:
    """The rows and model of one analysis, with what the report should say about them.

    `repeats` names the analysis that this one does again by the thesis's method.
    """

    asked: ModelAnalysis
    rows: pd.DataFrame
    analysis: Analysis
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    repeats: str | None = None

    @property
    def in_population(self) -> bool:
        """Whether the rows are the pseudo-values of a fit of the population."""
        return OWN_ESTIMATE in self.rows


@dataclass(frozen=True)
class CorrelationJob:
    """One family of correlations. `x` and `y` have a row per animal and a column per outcome."""

    asked: Correlation
    x: pd.DataFrame
    y: pd.DataFrame | None
    control: Formula
    animals: pd.DataFrame
    timepoints: tuple[str | None, str | None]
    axis_labels: tuple[dict[str, str], dict[str, str]]
    clusters: list[str]


def model_jobs(run: Run, asked: ModelAnalysis) -> list[ModelJob]:
    """The analysis, and for the main parameters the same again by the thesis's method."""
    job = _model_job(run, asked)
    is_main = asked.table == "parameters" and asked.where.keys().isdisjoint(
        ("role", "model", "method", "unit")
    )
    # The thesis's method starts each day afresh, which makes false effects in a crossover.
    is_crossover = (
        job.in_population and job.rows.duplicated(["outcome", "animal", "timepoint"]).any()
    )
    if not is_main or is_crossover or asked.family != "gaussian":
        return [job]
    estimates = run.tables["parameters"]
    if not ((estimates["role"] == "thesis") & (estimates["task"] == job.asked.task)).any():
        return [job]
    changes = {"name": asked.name + THESIS_SUFFIX, "where": asked.where | {"role": "thesis"}}
    changes["parameter_tests"] = "estimates"
    changes |= {"outcomes": (), "formula": str(replace(job.analysis.formula, random=()))}
    try:
        again = _model_job(run, job.asked.model_copy(update=changes))
    except InputError as error:
        job.cautions.append(f"It could not be repeated by the thesis's method: {error}")
        return [job]
    rows = again.rows[again.rows["outcome"].isin(job.rows["outcome"])]
    if rows.empty:
        return [job]
    analysis = replace(again.analysis, df="containment", random="animal", rank_tests=False)
    return [job, ModelJob(again.asked, rows, analysis, repeats=asked.name)]


def correlation_job(run: Run, asked: Correlation) -> CorrelationJob:
    """Each animal's value of each variable, with its litter and the columns to control for."""
    rows = [long_rows(run, side) for side in (asked.x, asked.y) if side]
    x, x_timepoint, x_labels = _at_one_timepoint(rows[0], asked.x)
    y, y_timepoint, y_labels = (
        _at_one_timepoint(rows[1], asked.y) if asked.y else (None, x_timepoint, x_labels)
    )
    if y is None and x.shape[1] < 2:
        raise InputError("A correlation needs two outcomes in `x`, or a `y`.")
    animals = animal_table(run).set_index("animal")
    control = parse_formula(asked.control, animals.columns) if asked.control else NO_PREDICTORS
    if control.response or control.random:
        raise InputError("`control` takes fixed terms only, such as sex + weight.")
    require_columns(with_named_columns(run, animals, control), control.columns)
    protocols = protocols_of_animals(rows).reindex(x.index)
    if protocols.nunique() > 1:
        animals = animals.assign(**{PROTOCOL: protocols})
        control = with_protocol_term(control)
        asked = asked.model_copy(update={"control": str(control)})
    clusters = study_clusters(run) if run.study.settings.statistics.random != "animal" else []
    animals = animals.loc[x.index, list(dict.fromkeys([*control.columns, *clusters]))]
    return CorrelationJob(
        asked, x, y, control, animals, (x_timepoint, y_timepoint), (x_labels, y_labels), clusters
    )


def _model_job(run: Run, asked: ModelAnalysis) -> ModelJob:
    settings, cautions = run.study.settings, list[str]()
    factors = settings.design.factors
    if not (asked.formula or factors):
        raise InputError("Give it a `formula`, or name the factors in `design.factors`.")
    text = asked.formula or DESIGN
    formula = parse_formula(
        with_design_factors(text, crossed(factors, "factor({})")), asked.outcomes
    )
    asked = _with_response(asked, formula)
    source = long_rows(run, asked, formula)
    if is_of_tasks(run, asked.table):
        asked = asked.model_copy(update={"task": source["task"].iloc[0]})
    for covariate in asked.covariates:
        source, before = with_covariates(run, source, covariate), source.columns
        if source.columns.difference(before).intersection(formula.columns).empty:
            cautions.append(f"The formula names no covariate from {covariate.table}.")
    if asked.family != "gaussian" and (source["scale"] != "identity").any():
        raise InputError(f"A {asked.family} model takes counts as they are, and no `scale`.")
    rows = with_named_columns(run, source, formula)
    if DESIGN in text:
        testable, untested = testable_factors(rows, factors, asked.table)
        formula = parse_formula(with_design_factors(text, crossed(testable)), asked.outcomes)
        rows = rows.assign(**{name: with_levels(rows[name]) for name in testable})
        cautions += untested
    require_columns(rows, formula.columns)
    if clash := [name for name in formula.columns if name in LONG_COLUMNS]:
        raise InputError(f"A predictor cannot be named {clash[0]!r}. Rename that column.")
    is_used = rows[["value", *formula.columns]].notna().all(axis="columns")
    cautions += _identity_cautions(run, rows[is_used], formula, asked.table)
    cautions += confounding_notes(rows[is_used], formula)
    notes = [asked.note] if asked.note else []
    if PROTOCOL in rows and is_used.any():
        formula = with_protocols(rows[is_used], formula)
        notes += [protocol_note(rows.loc[is_used, PROTOCOL])] if PROTOCOL in formula.columns else []
    used = source[is_used]
    if asked.table == "parameters" and (used["method"] == "em").any():
        cautions += _no_learning_cautions(run, used[used["method"] == "em"])
    notes += _source_notes(used, asked) + _flag_notes(used)
    rows, in_population, doubts = tested_values(run, asked, rows, formula)
    cautions += order_cautions(run, asked, rows, formula) + doubts
    if in_population:
        notes.append(_IN_POPULATION)
    comparisons = tuple(dict.fromkeys(parse_comparison(text) for text in asked.contrasts))
    analysis = Analysis(
        replace(formula, response=None),
        asked.df or (settings.statistics.df if asked.family == "gaussian" else "robust"),
        settings.statistics.random,
        settings.statistics.adjust,
        comparisons or None,
        asked.family,
        settings.design.clusters,
        asked.rank_tests,
    )
    if analysis.random != "animal":
        cautions += unused_cluster_notes(
            rows, formula, analysis.clusters, analysis.df, analysis.random
        )
    units = [*UNIT_COLUMNS, *cluster_columns(rows, analysis.clusters, analysis.df)]
    wanted = dict.fromkeys(["outcome", *units, *ROW_IDS, *formula.columns, *LONG_COLUMNS])
    rows = rows[[name for name in (*wanted, OWN_ESTIMATE) if name in rows]].reset_index(drop=True)
    return ModelJob(asked, rows, analysis, notes, cautions)


def _identity_cautions(run: Run, rows: pd.DataFrame, formula: Formula, table: str) -> list[str]:
    """On a group that a user's table or a session's factor changes within an animal.

    A session's factor is never refused: a crossover looks like that on the day that it turns.
    """
    if set(formula.columns) <= {*run.tables["animals"], *run.tables["timepoints"]}:
        return []
    rows = rows[list(dict.fromkeys(["animal", *formula.columns]))]
    return check_identity(rows, formula, strict=table not in run.tables, crossovers=False)


def _with_response(asked: ModelAnalysis, formula: Formula) -> ModelAnalysis:
    """`asked` with the outcome and scale of `log(kappa) ~ ...`. `value ~ ...` stands for any."""
    if formula.response is None:
        return asked
    (column, scale), source = response_of(formula), long_tables().get(asked.table)
    if formula.response.function and asked.scale not in (None, scale):
        raise InputError("Name the scale in `scale` or in the formula, not in both.")
    changes: dict[str, object] = {"scale": scale} if formula.response.function else {}
    if source and column in (source.value, *source.units):
        changes["value"] = column
    elif column != "value" or not (source or asked.outcomes):
        if asked.outcomes not in ((), (column,)):
            raise InputError("Name the outcomes in `outcomes` or in the formula, not in both.")
        changes["outcomes"] = (column,)
    return asked.model_copy(update=changes)


def with_covariates(run: Run, rows: pd.DataFrame, covariate: Covariate) -> pd.DataFrame:
    """`rows` with a column for each of the covariate's outcomes, on its test scale."""
    other = long_rows(run, covariate)
    timed = "timepoint" in other and other["timepoint"].nunique() > 1
    if timed and "timepoint" not in rows:
        raise InputError(f"Name the `timepoint` of the covariates from {covariate.table}.")
    keys = ["animal", "timepoint"] if timed else ["animal"]
    values = per_animal(other.astype(dict.fromkeys(keys, "str")), tuple(keys))
    if clash := [name for name in values if name in rows]:
        raise InputError(f"The covariate {clash[0]!r} has the name of a column that is there.")
    added = rows[keys].astype("str").join(values, on=keys)
    rows = rows.assign(**{name: added[name].to_numpy() for name in values})
    return with_protocols_of(rows, other, keys)


def _at_one_timepoint(
    rows: pd.DataFrame, asked: Outcomes
) -> tuple[pd.DataFrame, str | None, dict[str, str]]:
    """A value for each animal and outcome, their time point, and each outcome with its unit."""
    timepoints = list(rows["timepoint"].dropna().unique()) if "timepoint" in rows else []
    if len(timepoints) > 1:
        raise InputError(
            f"{asked.table} has the time points {', '.join(timepoints)}. Name one as its "
            "`timepoint`, so that each animal gives one value."
        )
    scales = rows.dropna(subset="scale").groupby("outcome")["scale"].first()
    labels = {
        name: on_scale(with_unit(name, asked), scales.get(name, "identity"))
        for name in rows["outcome"].unique()
    }
    return per_animal(rows), next(iter(timepoints), None), labels


def _no_learning_cautions(run: Run, rows: pd.DataFrame) -> list[str]:
    """A caution on each model of these `em` fits that iBIC ranks below its task's baseline."""
    keys = ["task", "method", "unit", "model"]
    ibic, cautions = run.tables["model_comparison"].set_index(keys)["ibic"], []
    for task, method, unit, model in rows[keys].drop_duplicates().to_numpy():
        baseline = get_task(task).models.baseline
        lead = ibic[task, method, unit, model] - ibic.get((task, method, unit, baseline), np.inf)
        if lead > 0:
            cautions.append(
                f"By iBIC, {baseline} explains these choices better than {model}, by {lead:.1f}. "
                "The animals may not have learned, so an effect here need not be one on learning."
            )
    return cautions


def _flag_notes(rows: pd.DataFrame) -> list[str]:
    if "method" in rows and (rows["method"] == "em").all():
        # Those fits are judged together by iBIC, as one animal has too few choices for its BIC.
        rows = rows.drop(columns="beats_baseline", errors="ignore")
    counts = {text: rows[c].eq(flag).sum() for (c, flag), text in _FLAGS.items() if c in rows}
    found = "; ".join(f"{text}: {n:,}" for text, n in counts.items() if n)
    if not found:
        return []
    return [
        f"Of {len(rows):,} values, some need care ({found}). They stay in the tests, since "
        "dropping them would select on the outcome."
    ]


def _source_notes(rows: pd.DataFrame, asked: Outcomes) -> list[str]:
    if asked.table != "parameters":
        return []
    fits = rows[["model", "method", "unit"]].drop_duplicates().itertuples(index=False)
    return [
        f"Estimates are from {method} fits of {model} to "
        + ("each session." if unit == "session" else "each animal's pooled sessions.")
        for model, method, unit in fits
    ]
