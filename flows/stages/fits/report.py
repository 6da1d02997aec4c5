"""What the report says about the fits."""

import pandas as pd

from behaviour.fitting.choices import forced_rows
from behaviour.fitting.replay import REPEATS
from behaviour.modelling.data import FitData
from behaviour.modelling.fits import FitPlan, Fits
from behaviour.models.parameters import on_scale
from behaviour.statistics.variables import with_levels
from behaviour.tasks.record import Task
from flows.engine.report_content import Block, ReportSection, Text, listing
from flows.engine.stage import Run, StageResult
from flows.stages.figures import draw
from flows.stages.fits import figures
from flows.stages.fits.figures import Tables, in_words, rows_of
from flows.stages.fits.plan import animal_factors, diffusion_jobs, thesis_job

_COMPARISON = {
    "model": "Model",
    "n_parameters": "Parameters",
    "pseudo_r2": "Pseudo-r²",
    "ibic": "iBIC",
    "delta_ibic": "iBIC above lowest",
    "delta_bic": "BIC above lowest",
    "share_best": "Share best",
    "frequency": "Frequency",
    "protected_exceedance": "Protected exceedance",
    "held_out_per_trial": "Held-out log L per choice",
}
_BY_BIC = ["share_best", "frequency", "protected_exceedance"]
_METHODS = {
    "grid": "maximum likelihood on a grid, searched exactly",
    "map": "maximum a posteriori estimation with weak normal priors",
    "em": "empirical Bayes, with one Gaussian prior for all groups",
}


def describe_fits(run: Run, result: StageResult, fits: Fits, tables: Tables) -> None:
    task, plan = fits.data.task, fits.plan
    published = thesis_job(plan) or plan.main
    parts = {
        "Model fits": (_estimates(fits, tables), figures.estimate_plots(task, tables, plan.main)),
        "Model comparison": (
            _comparison(plan, tables),
            figures.comparison_plots(task, tables, plan.main, published),
        ),
    }
    if "trial_values" in tables or "predicted_measures" in tables:
        plots = figures.check_plots(fits, tables, published)
        parts["Model checks"] = (_checks(fits, tables), plots)
    if "response_times" in tables:
        plots = figures.response_time_plots(task, tables, diffusion_jobs(plan))
        parts["Response times"] = (_diffusion(plan, tables), plots)
    if "recovery" in tables:
        blocks: list[Block] = [
            listing(
                tables["recovery"].drop(columns="task"), "Recovery on each test scale", folded=True
            )
        ]
        parts["Recovery"] = (blocks, figures.recovery_plots(task, tables, plan.main.model))
    # All at once, so that they are drawn side by side.
    every = [plot for _, plots in parts.values() for plot in plots]
    drawn = iter(draw(run, result, f"draw {task.name} fits", every))
    for title, (blocks, plots) in parts.items():
        figures_of_part = [next(drawn) for _ in plots]
        if blocks:
            title = _titled(run, task, title)
            result.sections.append(ReportSection(title=title, blocks=blocks + figures_of_part))
    result.methods.append(_titled(run, task, _methods(fits)))


def describe_task(run: Run, result: StageResult, data: FitData, fit_tables: Tables) -> None:
    """Add the sections that a task writes for itself."""
    task = data.task
    if not task.describe:
        return
    groups = _groups(run)
    tables = {
        name: rows.assign(group=rows["animal"].map(groups)) if "animal" in rows else rows
        for name, table in {**run.tables, **fit_tables, "trials": data.trials}.items()
        if "task" in table and len(rows := table[table["task"] == task.name])
    }
    if "parameters" in tables:
        tables["parameters"] = tables["parameters"].query("role == 'main'")
    sections = task.describe(tables)
    plots = [plot for section in sections for plot in section.plots]
    drawn = iter(draw(run, result, f"draw the {task.name} task", plots))
    for section in sections:
        blocks: list[Block] = [Text(text=section.text), *(next(drawn) for _ in section.plots)]
        blocks += [listing(table, caption) for caption, table in section.listings.items()]
        result.sections.append(
            ReportSection(title=_titled(run, task, section.title), blocks=blocks)
        )
        if section.methods:
            result.methods.append(section.methods)


def _titled(run: Run, task: Task, title: str) -> str:
    """A title with its task's in front, unless the only task is one whose names need no prefix."""
    if not task.prefix and (run.tables["trials"]["task"] == task.name).all():
        return title
    return f"{task.title}: {title[0].lower()}{title[1:]}"


def _groups(run: Run) -> pd.Series:
    """Each animal's levels of the design's factors, as one label."""
    animals = run.tables["animals"].set_index("animal")
    labels = [
        with_levels(animals[name]).astype("str").fillna(f"no {name}")
        for name in animal_factors(run)
    ]
    if not labels:
        return pd.Series("all", index=animals.index, dtype="str")
    return labels[0].str.cat(labels[1:], sep=", ") if labels[1:] else labels[0]


def _estimates(fitted: Fits, tables: Tables) -> list[Block]:
    task, plan = fitted.data.task, fitted.plan
    model, method, unit = plan.main
    fits = rows_of(tables["fits"], plan.main)
    unlearned = fits[~fits["beats_baseline"].fillna(True)]
    text = (
        f"The statistics use {len(fits)} {in_words(method, unit)} of {model}, with a median of "
        f"{fits['n_trials'].median():.0f} choices each. In {len(unlearned)} of them, a model that "
        "learns nothing has as low a BIC. Those fits, estimates on a bound and estimates that the "
        "data do not identify all stay in the statistics, because leaving them out would select "
        "animals by their results."
    )
    if method == "em":
        text += (
            " BIC asks much of one animal's choices; iBIC, in the comparison below, says whether "
            "the animals as a whole learn."
        )
    estimates = rows_of(tables["parameters"], plan.main)
    if len(moot := estimates.loc[estimates["role"].isna(), "parameter"]):
        text += (
            f" Only {len(moot)} estimates (of {', '.join(moot.unique())}) are left out: the "
            "parameter had no effect on those choices, so its estimate is the prior's alone."
        )
    blocks: list[Block] = [Text(text=text)]
    tested = dict.fromkeys(job.model for job in (plan.main, *diffusion_jobs(plan)))
    misfits = [task.models.misfit(plan.specs[name].model) for name in tested]
    blocks += [Text(text=text, warning=True) for text in (*misfits, *fitted.executor.notes) if text]
    for job in filter(None, (plan.main, thesis_job(plan))):
        summary = _summary(rows_of(tables["parameters"], job).dropna(subset="role"))
        blocks.append(
            listing(summary, f"{job.model}, {in_words(*job[1:])}", folded=job != plan.main)
        )
    if len(unlearned):
        rows = unlearned[["animal", "timepoint", "unit_id", "n_trials", "pseudo_r2"]]
        rows = rows.set_axis(["Animal", "Time point", "Fitted", "Choices", "Pseudo-r²"], axis=1)
        blocks.append(listing(rows, f"Fits that {task.models.baseline} matches", folded=True))
    return blocks


def _diffusion(plan: FitPlan, tables: Tables) -> list[Block]:
    text = (
        "A diffusion model explains response times as well as choices, so it is compared only "
        "with others of its kind. Its parameters are tested with the other statistics."
    )
    blocks: list[Block] = [Text(text=text)]
    for job in diffusion_jobs(plan):
        if job != plan.main and len(rows := rows_of(tables["parameters"], job)):
            caption = f"{job.model}, {in_words(*job[1:])}"
            blocks.append(listing(_summary(rows.dropna(subset="role")), caption))
    return blocks


def _summary(parameters: pd.DataFrame) -> pd.DataFrame:
    groups = parameters.groupby(parameters["parameter"].rename("Parameter"), sort=False)
    columns = {
        "Fits": groups.size(),
        "Median": groups["estimate"].median(),
        "Lower quartile": groups["estimate"].quantile(0.25),
        "Upper quartile": groups["estimate"].quantile(0.75),
        "On a bound": groups["at_bound"].sum(),
        "Not identified": groups.size() - groups["identified"].sum(),
    }
    return pd.DataFrame(columns).reset_index()


def _comparison(plan: FitPlan, tables: Tables) -> list[Block]:
    table, blocks = tables["model_comparison"], list[Block]()
    sets = table.groupby(["method", "unit", "explains"], sort=False)
    for (method, unit, explains), rows in sets:
        if len(rows) < 2:
            continue
        is_main = (method, unit, explains) == (
            *plan.main[1:],
            plan.specs[plan.main.model].model.explains,
        )
        if is_main:
            blocks.insert(0, Text(text=_ranking(plan.main.model, rows)))
        if method == "em":
            rows = rows.sort_values("ibic").drop(columns=_BY_BIC)
            rows["delta_ibic"] = rows["ibic"] - rows["ibic"].min()
        shown = rows.reindex(columns=list(_COMPARISON)).dropna(axis="columns", how="all").round(3)
        caption = f"{rows['n_fits'].iloc[0]} {in_words(str(method), str(unit))} of {explains}"
        blocks.append(listing(shown.rename(columns=_COMPARISON), caption, folded=not is_main))
    nested = tables["model_pairs"].dropna(subset="df").drop(columns=["task", "explains", "n_fits"])
    if len(nested):
        blocks.append(listing(nested, "Likelihood-ratio tests of nested models", folded=True))
    return blocks


def _ranking(model: str, rows: pd.DataFrame) -> str:
    rows = rows.set_index("model")
    if model not in rows.index:
        return f"{model} could not be compared with the other models."
    if "ibic" in rows and (ibic := rows["ibic"]).notna().all():
        best, lead = ibic.idxmin(), ibic.nsmallest(2).diff().iloc[-1]
        return (
            f"{model}, which the settings name for the statistics, ranks "
            f"{ibic.rank(method='min')[model]:.0f} of {len(rows)} by iBIC, which scores each model "
            f"with its prior over all the fits. The lowest iBIC is that of {best}, by {lead:.1f}. "
            "BIC charges each animal anew for each parameter, so it favours smaller models."
        )
    text = (
        f"{model}, which the settings name for the statistics, ranks {rows.at[model, 'rank']} of "
        f"{len(rows)} by summed BIC, and has the lowest BIC in {rows.at[model, 'share_best']:.0%} "
        f"of the fits. The lowest summed BIC is that of {rows['bic'].idxmin()}, and the model that "
        f"most fits favour is {rows['share_best'].idxmax()}."
    )
    if pd.notna(place := rows["held_out_per_trial"].rank(ascending=False, method="min")[model]):
        text += f" In predicting held-out sessions, {model} ranks {place:.0f}."
    if "+" in model:
        text += (
            " Added terms cost BIC in animals that do not need them; they are there so that "
            "differences in other habits do not show up as differences in kappa."
        )
    return text


def _checks(fits: Fits, tables: Tables) -> list[Block]:
    task, plan = fits.data.task, fits.plan
    if fits.data.source.trial_conditions:
        return [Text(text="Conditions change within the sessions, so none was simulated.")]
    if "predicted_measures" not in tables:
        return [Text(text="The sessions do not say which side was better, so none was simulated.")]
    paired = tables["predicted_measures"].dropna(subset=["observed", "simulated"])
    rows = [
        (label, len(of), of["observed"].mean(), of["simulated"].mean(), _correlation(of))
        for name, label in task.checked_labels.items()
        if len(of := paired[paired["measure"] == name])
    ]
    text = (
        f"{plan.main.model} played each session again {REPEATS} times at the animal's estimates, "
        "with as many choices and the same rates of reward."
    )
    if task.has_reversals:
        text += (
            " The sides swapped by the rule that the protocol states or that the animal's "
            "reversals follow, and otherwise when they did for it."
        )
    summary = pd.DataFrame(rows, columns=["Measure", "Sessions", "Observed", "Simulated", "r"])
    return [Text(text=text), listing(summary, "Mean measures, and their correlation over sessions")]


def _correlation(rows: pd.DataFrame) -> float:
    varies = (rows[["observed", "simulated"]].nunique() > 1).all()
    return rows["observed"].corr(rows["simulated"]) if varies else float("nan")


def _methods(fits: Fits) -> str:
    plan, trials = fits.plan, fits.data.trials
    name, method, unit = plan.main
    model = plan.specs[name].model
    fitted_to = {
        "session": "each session",
        "timepoint": "each animal's sessions within a time point and condition",
        "animal": "all of each animal's sessions",
    }
    text = (
        f"The model {name} ({', '.join(model.names)}) was fitted to {fitted_to[unit]} "
        f"by {_METHODS[method]}."
    )
    if any(fit.unit.history for fit in fits.main):
        text += (
            " An animal's conditions were fitted in one pass through its trials in their true "
            "order, each with its own parameters, and with their differences centred on zero."
        )
    if method == "map":
        priors = [
            f"{on_scale(p.name, p.scale)} {p.prior[0]:.3g} ± {p.prior[1]:.3g}"
            for p in model.parameters
            if not p.discrete
        ]
        text += f" The priors (mean ± SD) were: {'; '.join(priors)}."
    if "beta" in model.names:
        text += " Beta is a temperature: it divides the difference in values."
    rivals = [each for each, spec in plan.specs.items() if spec.model.explains == model.explains]
    if others := [each for each in rivals if each != name]:
        score = "integrated BIC" if method == "em" else "BIC at the maximum likelihood"
        text += f" It was compared with {', '.join(others)} by {score}."
    for timed, how, kind in diffusion_jobs(plan):
        if timed != name:
            text += (
                f" The diffusion model {timed} was fitted to the choices and response times of "
                f"{fitted_to[kind]} by {_METHODS[how]}."
            )
    if fits.data.task.layout.feedback and forced_rows(trials).any():
        text += " Forced trials changed the values but added no term to the likelihood."
    return text + " Omitted trials added no term to the likelihood and changed no values."
