"""The findings, as sections of the report."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from behaviour.modelling.effects import OWN_ESTIMATE
from behaviour.plots.style import Plot
from behaviour.statistics import plots
from behaviour.statistics.analysis import MixedModels
from behaviour.statistics.inference import METHOD_NAMES
from behaviour.statistics.plots import LEVEL, notable_pairs, plot_pairs
from behaviour.statistics.scales import SCALES
from behaviour.tasks.registry import TASKS
from flows.engine.report_content import Block, ReportSection, Text, listing
from flows.engine.stage import Run, StageResult
from flows.stages.figures import draw
from flows.stages.statistics.plan import CorrelationJob, ModelJob
from flows.stages.statistics.sources import TASK_TABLES, long_tables, with_unit
from flows.study.settings.statistics import Outcomes
from flows.wording import count_of

FinishedModels = Sequence[tuple[ModelJob, MixedModels]]
FinishedCorrelations = Sequence[tuple[CorrelationJob, pd.DataFrame]]
_SHOWN_NAMES = 8
_SHOWN_RANDOM_TERMS = 4
_TESTS = {"num.df": "df", "den.df": "error df", "statistic": "F", "p.value": "p"}
_TESTS |= {"adj.p.value": "p (FDR)", "partial.eta.squared": "partial η²"}
_LIMITS = {"conf.low": "95% low", "conf.high": "95% high"}
_CONTRASTS = {"by.level": "within", "contrast": "contrast", "estimate": "difference", **_LIMITS}
_CONTRASTS |= {"scale": "scale", "effect.size": "d", "p.value": "p", "adj.p.value": "p (adjusted)"}
_RANKS = {"by.level": "within", "level1": "level", "level2": "less", "method": "test"}
_RANKS |= {"estimate": "difference", "p.value": "p", "adj.p.value": "p (Holm)"}
_PAIRS = {"x": "x", "y": "y", "method": "method", "n": "animals", "estimate": "r", **_LIMITS}
_PAIRS |= {"p.value": "p", "adj.p.value": "p (FDR)", "bf10": "BF₁₀"}
_TRADE_OFF = (
    "A term passes in more than one parameter. Estimates trade off against each other, so an "
    "effect on one parameter can also show in another, above all in a poorly identified one."
)


@dataclass(frozen=True)
class _DraftSection:
    """A section whose plots are yet to be drawn."""

    title: str
    parts: list[Block | Plot]
    leading: bool = True


def source_name(asked: Outcomes) -> str:
    """What the report calls the table: "measures", or with a task's prefix "reward measures"."""
    has_prefix = asked.table in TASK_TABLES and asked.task in TASKS and TASKS[asked.task].prefix
    return f"{asked.task} {asked.table}" if has_prefix else asked.table


def add_sections(
    run: Run,
    result: StageResult,
    models: FinishedModels,
    correlations: FinishedCorrelations,
) -> None:
    """Add a section for each mixed-model analysis, and one for all the correlations."""
    again = {job.repeats: results for job, results in models if job.repeats}
    n_panels = run.study.settings.statistics.plotted_outcomes
    drafts = [
        _DraftSection(
            f"Effects: {job.asked.name}",
            _model_parts(job, results, again.get(job.asked.name), n_panels),
        )
        for job, results in models
        if not job.repeats
    ]
    if correlations:
        parts = [part for job, table in correlations for part in _pair_parts(job, table)]
        drafts.append(_DraftSection("Correlations", [Text(text=_CORRELATION_RULE), *parts]))
    if "compulsivity" in result.tables:
        drafts.append(
            _DraftSection("Compulsivity groups", _group_parts(result.tables["compulsivity"]), False)
        )
    nothing_asked = not (models or result.problems or run.study.settings.design.factors)
    if nothing_asked and any(name in run.tables for name in long_tables()):
        hint = "No groups are compared. Name what to test under `design.factors` in study.toml."
        drafts.insert(0, _DraftSection("Effects", [Text(text=hint)]))
    # The plots of all the sections are asked for together, so that they are drawn in parallel.
    wanted = [part for draft in drafts for part in draft.parts if isinstance(part, Plot)]
    drawn = iter(draw(run, result, "draw the findings", wanted))
    for draft in drafts:
        blocks = [next(drawn) if isinstance(part, Plot) else part for part in draft.parts]
        result.sections.append(
            ReportSection(title=draft.title, blocks=blocks, leading=draft.leading)
        )


def _model_parts(
    job: ModelJob, results: MixedModels, thesis: MixedModels | None, n_panels: int
) -> list[Block | Plot]:
    name, anova, models = job.asked.name, results.anova, results.models
    fitted = models[models["reason"].isna()]
    cautions = [Text(text=text, warning=True) for text in _cautions(job, models)]
    if fitted.empty or anova.empty:
        return [Text(text="Nothing could be tested."), *cautions]
    found = anova[anova["adj.p.value"] < LEVEL].sort_values("p.value")
    parts: list[Block | Plot] = [Text(text=_description(job, fitted, anova)), *cautions]
    if len(found):
        parts.append(listing(_tests(found), "Effects that pass the false discovery rate of 5%"))
    if (
        job.asked.table == "parameters"
        and found["term"].duplicated().any()
        and not job.in_population
    ):
        parts.append(Text(text=_TRADE_OFF, warning=True))
    shown = plots.strongest(anova[anova["outcome"].isin(fitted["outcome"])], n_panels)
    rows = results.rows[results.rows[".outcome"].isin(shown)]
    if len(cells := results.cells):
        parts.append(_means_plot(job, rows, cells[cells["outcome"].isin(shown)], len(fitted)))
    if len(found) and len(followed := _follow_up(found, results.contrasts)):
        caption = "Contrasts within those effects"
        parts.append(listing(followed, caption, folded=len(followed) > 12))
    if job.asked.table == "parameters" and len(sizes := _effect_sizes(results.contrasts)):
        caption = "Each factor's difference in each parameter, with Cohen's d"
        parts.append(listing(sizes, caption, folded=len(sizes) > 12))
    if len(ranks := results.rank_tests):
        table = ranks[["outcome", "term", *_RANKS]].rename(columns=_RANKS)
        parts.append(listing(table, "The contrasts by Wilcoxon's tests", folded=len(table) > 12))
    if thesis and len(thesis.coefficients):
        parts += _thesis_parts(results, thesis)
    if len(fitted) > 1 and anova["p.value"].notna().any():
        caption = _map_caption("A map of the F tests", len(fitted))
        parts.append(Plot(f"{name}-tests", caption, plots.plot_tests, {"anova": anova}, True))
    parts.append(listing(_tests(anova.sort_values("p.value")), "F tests, by p", folded=True))
    residuals = {"rows": rows[[".outcome", ".fitted", ".resid"]]}
    caption = "Residuals of the outcomes drawn above"
    parts.append(Plot(f"{name}-residuals", caption, plots.plot_diagnostics, residuals, True))
    columns = ["outcome", "formula", "nobs", "n.dropped", "n.animals", "singular"]
    parts.append(listing(fitted[[*columns, "shapiro.p.value"]], "The models", folded=True))
    return parts


def _description(job: ModelJob, fitted: pd.DataFrame, anova: pd.DataFrame) -> str:
    usual = fitted["formula"].str.split(" ~ ").str[-1].mode().iloc[0]
    if (n_random := usual.count("|")) > _SHOWN_RANDOM_TERMS:
        usual = re.sub(r" \+ \(1.*", f" + {n_random} random terms (see The models)", usual)
    method = " or ".join(METHOD_NAMES.get(m, "least-squares") for m in fitted["df.method"].unique())
    if job.analysis.family != "gaussian":
        usual += f" ({job.analysis.family})"
    n_passed, n_tests = (anova["adj.p.value"] < LEVEL).sum(), anova["p.value"].notna().sum()
    sentences = [
        f"{count_of(len(fitted), 'outcome')} of {source_name(job.asked)} in up to "
        f"{count_of(int(fitted['n.animals'].max()), 'animal')}, modelled as ~ {usual}, with "
        f"{method} F tests.",
        f"Of {count_of(n_tests, 'test')}, {n_passed or 'none'} passed a false discovery rate "
        "of 5%, taken for each term across the outcomes.",
        *job.notes,
    ]
    if dropped := int(fitted["n.dropped"].sum()):
        sentences.append(
            f"Left out for a missing outcome or predictor: {count_of(dropped, 'value')}."
        )
    if singular := int(fitted["singular"].sum()):
        sentences.append(f"A variance is estimated as zero in {count_of(singular, 'model')}.")
    return " ".join([*sentences, f"Its rows and R script are in analyses/{job.asked.name}/."])


def _cautions(job: ModelJob, models: pd.DataFrame) -> list[str]:
    cautions = list(job.cautions)
    for note, outcomes in models.groupby("notes", sort=False)["outcome"]:
        cautions.append(note if len(outcomes) == len(models) else f"{_some(outcomes)}: {note}")
    untested = defaultdict(list)
    for outcome, reason in models.dropna(subset="reason")[["outcome", "reason"]].to_numpy():
        untested[re.sub(f"^{re.escape(outcome)} ", "The outcome ", reason)].append(outcome)
    cautions += [f"Not tested: {_some(names)}. {reason}" for reason, names in untested.items()]
    skewed = models[models["shapiro.p.value"] < 0.001]
    if len(skewed):
        cautions.append(
            f"Residuals are far from normal (Shapiro-Wilk p < 0.001) for "
            f"{_some(skewed['outcome'])}. Look for outliers, or test on another scale."
        )
    return cautions


def _means_plot(job: ModelJob, rows: pd.DataFrame, cells: pd.DataFrame, n_outcomes: int) -> Plot:
    shown = list(cells["outcome"].unique())
    labels = {name: with_unit(name, job.asked, by_quantity=True) for name in shown}
    caption = "Each point is an animal. Larger marks are marginal means, with 95% intervals."
    if job.in_population:
        rows = _at_own_estimates(rows)
        caption = (
            "Each point is an animal's own estimate, which its prior draws toward the others. "
            "Larger marks are the population's means, with 95% intervals."
        )
    if len(shown) < n_outcomes:
        caption += f" These are the {len(shown)} of {n_outcomes} outcomes with the smallest p."
    arguments = {"rows": rows, "cells": cells, "labels": labels}
    return Plot(f"{job.asked.name}-means", caption, plots.plot_means, arguments)


def _at_own_estimates(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows to draw as points. A pseudo-value can lie far beyond any real animal's value."""
    pairs = zip(rows["scale"], rows[OWN_ESTIMATE], strict=True)
    own = [SCALES[scale].forward(estimate) for scale, estimate in pairs]
    return rows.assign(**{".fitted": np.array(own, dtype=float), ".resid": 0.0})


def _follow_up(found: pd.DataFrame, contrasts: pd.DataFrame) -> pd.DataFrame:
    """The contrasts among just the factors of each effect that was found."""
    wanted = {(o, frozenset(term.split(":"))) for o, term in found[["outcome", "term"]].to_numpy()}
    factors = (
        contrasts["term"].astype("str") + ":" + contrasts["by"].astype("str").fillna("")
    ).str.strip(":")
    keys = zip(contrasts["outcome"], factors.str.split(":").map(frozenset), strict=True)
    kept = contrasts[np.array([key in wanted for key in keys], bool)]
    return kept[["outcome", "term", *_CONTRASTS]].rename(columns=_CONTRASTS)


def _effect_sizes(contrasts: pd.DataFrame) -> pd.DataFrame:
    """Each main effect's differences, significant or not, as a paper reports them."""
    if contrasts.empty:
        return contrasts
    main = contrasts[contrasts["by"].isna() & ~contrasts["term"].str.contains(":")]
    shown = [name for name in _CONTRASTS if name not in ("by.level", "adj.p.value")]
    return main[["outcome", "term", *shown]].rename(columns=_CONTRASTS)


def _thesis_parts(results: MixedModels, thesis: MixedModels) -> list[Block]:
    pair: dict[str, Any] = {"on": ["outcome", "term"], "suffixes": ("", ".thesis")}
    both = results.anova.merge(thesis.anova, **pair)
    both = both.dropna(subset=["p.value", "p.value.thesis"])
    here, there = (both[column] < LEVEL for column in ("adj.p.value", "adj.p.value.thesis"))
    # An effect points the same way if its coefficients have a positive inner product.
    weights = results.coefficients.merge(thesis.coefficients, **pair)
    weights["term"] = weights["term"].str.replace(r"\[.*?](?=:|$)", "", regex=True)
    weights["agreement"] = weights["estimate"] * weights["estimate.thesis"]
    agreement = weights.groupby(pair["on"])["agreement"].sum()
    opposed = here & there & (both.join(agreement, on=pair["on"])["agreement"] < 0)
    text = (
        "The thesis's method is a grid fit of ql4 to each session, with (1 | animal) and "
        f"containment df. It reaches the same conclusion in {((here == there) & ~opposed).sum()} "
        f"of {count_of(len(both), 'test')} of the parameters that both methods have."
    )
    verdicts = np.select(
        [opposed, here & there, here],
        ["both, in opposite directions", "both", "this method only"],
        "the thesis's only",
    )
    columns = {"p.value": "p", "adj.p.value": "p (FDR)", "p.value.thesis": "thesis p"}
    columns["adj.p.value.thesis"] = "thesis p (FDR)"
    table = both[["outcome", "term", *columns]].rename(columns=columns)
    table = table.assign(**{"found by": verdicts})[here | there]
    caption = "Does each effect hold under the thesis's method?"
    return [Text(text=text), *([listing(table, caption)] if len(table) else [])]


_CORRELATION_RULE = (
    "Each animal gives one value of each variable: its mean on the test scale at the time point "
    "named. The false discovery rate is taken over the pairs of each analysis."
)


def _pair_parts(job: CorrelationJob, table: pd.DataFrame) -> list[Block | Plot]:
    asked, tested = job.asked, table.dropna(subset="p.value")
    x, y = (
        source_name(side) + (f" at {timepoint}" if timepoint and timepoint != "all" else "")
        for side, timepoint in zip((asked.x, asked.y or asked.x), job.timepoints, strict=True)
    )
    title = f"{asked.name}: {x} with {y}"
    if asked.control:
        title += f", controlling for {asked.control}"
    reasons = _some(table["reason"].dropna().unique())
    if tested.empty:
        return [Text(text=f"{title}. Nothing could be tested ({reasons}).")]
    found = tested[tested["adj.p.value"] < LEVEL].sort_values("p.value")
    text = f"{title}. Of {count_of(len(tested), 'pair')}, {len(found) or 'none'} passed."
    if n_untested := len(table) - len(tested):
        text += f" {count_of(n_untested, 'other pair')} could not be tested ({reasons})."
    arguments = {"correlations": table, "x_label": x, "y_label": y.replace(" at ", "\nat ")}
    plot = Plot(
        f"{asked.name}-correlations",
        _map_caption(f"A map of {asked.name}", tested[["x", "y"]].nunique().max()),
        plots.plot_correlations,
        arguments,
        found.empty,
    )
    parts: list[Block | Plot] = [Text(text=text), plot, _scatter(job, tested, found.empty)]
    if len(found):
        pairs = found[list(_PAIRS)].rename(columns=_PAIRS)
        parts.append(listing(pairs, "Pairs that passed", folded=True))
    return parts


def _scatter(job: CorrelationJob, tested: pd.DataFrame, folded: bool) -> Plot:
    y = job.x if job.y is None else job.y
    arguments = {"pairs": notable_pairs(tested), "x": job.x, "y": y, "animals": job.animals}
    arguments["axis_labels"] = job.axis_labels
    first = ", κ's first" if "kappa" in {*tested["x"], *tested["y"]} else ""
    caption = f"The pairs of {job.asked.name} with the smallest p{first}. Each point is an animal."
    if job.asked.control:
        caption += " r is partial, and the points are not adjusted."
    return Plot(f"{job.asked.name}-scatter", caption, plot_pairs, arguments, folded)


def _group_parts(groups: pd.DataFrame) -> list[Block | Plot]:
    caption = "The groups that k-means makes of the shocks taken."
    parts: list[Block | Plot] = [
        Plot("compulsivity", caption, plots.plot_compulsivity, {"groups": groups})
    ]
    if len(left_out := groups.dropna(subset="reason")):
        parts.append(listing(left_out[["animal", "reason"]], "Animals with no group"))
    return parts


def _map_caption(title: str, n_outcomes: int) -> str:
    limit = plots.MAX_MAP_ROWS
    return f"{title}, for the {limit} outcomes with the smallest p" if n_outcomes > limit else title


def _tests(anova: pd.DataFrame) -> pd.DataFrame:
    reason = ["reason"] if anova["reason"].notna().any() else []
    return anova[["outcome", "term", *_TESTS, *reason]].rename(columns=_TESTS)


def _some(names: Collection[str]) -> str:
    """The first few names, and how many more there are."""
    shown, more = ", ".join(list(names)[:_SHOWN_NAMES]), len(names) - _SHOWN_NAMES
    return f"{shown} and {more} more" if more > 0 else shown
