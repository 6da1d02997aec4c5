"""What the report and its methods say of a hierarchical analysis."""

from collections.abc import Mapping, Sequence

import pandas as pd

from behaviour.modelling.mcmc import HierarchicalFits, doubts, failure_message
from flows.engine.report_content import Block, ReportSection, Text, listing
from flows.engine.stage import Run, StageResult
from flows.stages.figures import draw
from flows.stages.hierarchical.figures import comparison_plots, model_plots
from flows.study.settings.hierarchical import Hierarchical
from flows.wording import count_of

Tables = Mapping[str, pd.DataFrame]

_INTERVAL = ["estimate", "conf.low", "conf.high"]
_LISTED = {
    "posterior_contrasts": (
        "Differences between groups, on each parameter's scale",
        ["parameter", "contrast", "by.level", *_INTERVAL, "p.positive", "reason"],
    ),
    "posterior_coefficients": (
        "Coefficients, with the interactions and slopes",
        ["parameter", "term", *_INTERVAL, "p.positive", "reason"],
    ),
    "posterior_spreads": ("SDs at each level", ["parameter", "level", *_INTERVAL]),
}
_SAMPLER = ["model", "converged", "draws", "r_hat", "unit_r_hat", "ess_bulk", "ess_tail"]
_COMPARED = [
    *(
        "model",
        "explains",
        "log_bayes_factor",
        "log_bayes_factor_error",
        "probability",
        "bridge_reliable",
    ),
    *("elpd_diff", "elpd_diff_se", "n_doubtful", "loo_reliable", "converged"),
]
_PRIORS = {
    "weak": "weakly informative normal priors",
    "thesis": "the priors of Zühlsdorff (2022, Table 2.1), or weakly informative normal priors "
    "for parameters that it lacks",
}


def describe(
    run: Run, result: StageResult, asked: Hierarchical, analysis: HierarchicalFits, tables: Tables
) -> None:
    fits, stem = tables["posterior_fits"], f"hierarchical-{asked.name}"
    title, first = f"draw {stem}", fits.iloc[0]
    blocks: list[Block] = [
        Text(
            text=f"{count_of(first['n_animals'], 'animal')} and {first['n_trials']:,} choices, "
            f"with parameters that vary as ~ {first['formula']}. Intervals are not adjusted for "
            "how many there are."
        ),
        *(Text(text=note, warning=True) for note in analysis.executor.notes),
        listing(fits[[*_SAMPLER, "divergences"]], "The sampler's checks"),
    ]
    if "posterior_comparison" in tables:
        blocks += _comparison(tables["posterior_comparison"])
        blocks += draw(run, result, title, comparison_plots(tables, stem))
    if "posterior_bayes_factors" in tables:
        caption = "Bayes factors for each effect, against the same model without it"
        blocks.append(listing(tables["posterior_bayes_factors"], caption))
    names = analysis.file_names
    for model, converged, reason in fits[["model", "converged", "reason"]].itertuples(index=False):
        if not converged:
            blocks.append(Text(text=failure_message(model, reason), warning=True))
        blocks += _findings(tables, model, converged)
        plots = model_plots(analysis.data.task, tables, model, f"{stem}-{names[model]}")
        blocks += draw(run, result, title, plots) + _listings(tables, model, converged)
    heading = f"Hierarchical fit: {asked.name}"
    result.sections.append(ReportSection(title=heading, blocks=blocks, leading=True))
    result.methods.append(_methods(asked, analysis.data.task.title, tables))


def _comparison(table: pd.DataFrame) -> list[Block]:
    columns = (
        _COMPARED
        if len(table) > 1
        else ["model", "log_marginal_likelihood", "bridge_error", "elpd"]
    )
    warnings = [Text(text=text, warning=True) for text in doubts(table)]
    return [listing(table[columns], "Model comparison"), *warnings]


def _findings(tables: Tables, model: str, converged: bool) -> list[Block]:
    rows = tables["posterior_contrasts"].dropna(subset="estimate")
    rows = rows[rows["model"] == model]
    if rows.empty or not converged:
        return []
    clear = rows.loc[(rows["conf.low"] > 0) | (rows["conf.high"] < 0), "parameter"]
    where = f", in {_joined(clear.unique())}" if len(clear) else ""
    text = f"{model}: 0 lies outside the 95% interval of {len(clear)} of {len(rows)} differences"
    return [Text(text=f"{text}{where}.")]


def _listings(tables: Tables, model: str, converged: bool) -> list[Block]:
    blocks: list[Block] = []
    for name, (caption, columns) in _LISTED.items():
        rows = tables[name].loc[tables[name]["model"] == model, columns]
        if len(rows):
            label = f"{caption}: {model}" + ("" if converged else " (not converged)")
            blocks.append(listing(rows.dropna(axis="columns", how="all"), label, folded=True))
    return blocks


def _methods(asked: Hierarchical, task: str, tables: Tables) -> str:
    fits = tables["posterior_fits"]
    first, failed = fits.iloc[0], fits.loc[~fits["converged"], "model"]
    unit = "animal, time point and condition" if first["unit"] == "timepoint" else first["unit"]
    confined = f", with the fixed terms on {_joined(asked.varying)} only" if asked.varying else ""
    draws = _joined([f"{n:,}" for n in sorted(fits["draws"].unique())], "or")
    sentences = [
        f"In the analysis {asked.name}, {_joined(fits['model'])} "
        f"{'was' if len(fits) == 1 else 'were'} fitted hierarchically to the "
        f"{task.lower()} data of {count_of(first['n_animals'], 'animal')}.",
        f"Each {unit} had its own parameters, normally distributed on their unbounded scales about "
        f"a linear predictor (~ {first['formula']}){confined}.",
        f"Means had {_PRIORS[asked.priors]}, and SDs half-normal priors.",
        f"The posterior was sampled by the No-U-Turn sampler (nutpie), in {asked.chains} chains of "
        f"{draws} draws after tuning.",
        f"At the group level, R-hat was at most {fits['r_hat'].max():.3f} and the effective sample "
        f"size at least {fits[['ess_bulk', 'ess_tail']].min(axis=None):,.0f} (Vehtari et al., "
        f"2021), with {count_of(fits['divergences'].sum(), 'divergent transition')}.",
        *([f"The fit of {_joined(failed)} did NOT converge."] if len(failed) else []),
        "Estimates are posterior medians with 95% highest-density intervals.",
    ]
    if "posterior_comparison" in tables:
        sentences.append(
            "Marginal likelihoods were estimated by bridge sampling (Meng and Wong, 1996), and "
            "predictive accuracy by Pareto-smoothed leave-one-out cross-validation (Vehtari et "
            f"al., 2017) over each {asked.leave_out}, with its own effects integrated out."
        )
    if "posterior_bayes_factors" in tables:
        sentences.append(
            "The Bayes factor of an effect was that of the model against the same one with the "
            "effect at zero, by bridge sampling (Meng and Wong, 1996). The effect had a normal "
            "prior under which two equal groups differ by the SD of the parameter's own prior."
        )
    if "posterior_checks" in tables:
        sentences.append("The conventional measures were checked against posterior simulations.")
    return " ".join(sentences)


def _joined(names: Sequence[str], word: str = "and") -> str:
    *others, last = names
    return f"{', '.join(others)} {word} {last}" if others else last
