"""What the report says about the fits."""

import pandas as pd

from behaviour.fitting.choices import Choices
from behaviour.fitting.replay import REPEATS
from behaviour.models.parameters import on_scale
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step
from flows.report.content import Block, Section, Text, listing
from flows.stages.figures import draw
from flows.stages.fits import figures
from flows.stages.fits.accounts import titled
from flows.stages.fits.extras import FEWEST_FOR_A_PRIOR
from flows.stages.fits.figures import Tables, in_words, rows_of
from flows.stages.fits.inputs import TaskData
from flows.stages.fits.plan import Plan
from flows.stages.fits.steps import profile_session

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


def describe_fits(
    run: Run, result: StageResult, plan: Plan, tables: Tables, data: TaskData
) -> None:
    task = plan.task
    parts = {
        "Model fits": (
            _estimates(plan, tables, data),
            figures.estimate_plots(task, tables, plan.main),
        ),
        "Model comparison": (
            _comparison(plan, tables),
            figures.comparison_plots(task, tables, plan.main, plan.thesis or plan.main),
        ),
    }
    if "trial_values" in tables:
        session = figures.typical_session(data.trials, tables["trial_values"])
        profile = _profile(run, result, plan, data.choices[session["session_id"].iloc[0]])
        plots = figures.check_plots(task, {**tables, **profile}, session)
        parts["Model checks"] = (_checks(plan, tables), plots)
    elif "predicted_measures" in tables:
        parts["Model checks"] = (_checks(plan, tables), figures.check_plots(task, tables, None))
    if "response_times" in tables:
        plots = figures.response_time_plots(task, tables, plan.diffusion)
        parts["Response times"] = (_diffusion(plan, tables), plots)
    if "recovery" in tables:
        blocks: list[Block] = [
            listing(
                tables["recovery"].drop(columns="task"), "Recovery on each test scale", folded=True
            )
        ]
        parts["Recovery"] = (blocks, figures.recovery_plots(task, tables, plan.main[0]))
    # All at once, so that they are drawn side by side.
    drawn = iter(
        draw(
            run,
            result,
            f"draw {task.name} fits",
            [plot for _, plots in parts.values() for plot in plots],
        )
    )
    for title, (blocks, plots) in parts.items():
        if blocks:
            result.sections.append(
                Section(
                    title=titled(run, task, title), blocks=blocks + [next(drawn) for _ in plots]
                )
            )
    result.methods.append(titled(run, task, _methods(plan)))


def _profile(run: Run, result: StageResult, plan: Plan, choices: Choices) -> Tables:
    job = plan.thesis or plan.main
    if job[1] != "grid":
        return {}
    name = f"profile the likelihood of a {plan.task.name} session"
    done = run.runner.run_one(
        Step(name, profile_session, {"spec": plan.specs[job[0]], "choices": choices})
    )
    if done.error:
        result.problems.append(Problem(name, done.error))
    return {} if done.error else {"profile": pd.DataFrame(done.value).assign(model=job[0])}


def _estimates(plan: Plan, tables: Tables, data: TaskData) -> list[Block]:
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
    for name in dict.fromkeys(job[0] for job in (plan.main, *plan.diffusion)):
        if misfit := plan.task.models.misfit(plan.specs[name].model):
            blocks.append(Text(text=misfit, warning=True))
    if method != (data.own.main_method or plan.task.models.method) and not plan.task.has_reversals:
        text = f"Empirical Bayes takes over once there are {FEWEST_FOR_A_PRIOR} fits to learn from."
        blocks.append(Text(text=text, warning=True))
    every = tables["fits"]
    if "converged" in every and len(moving := every["model"][every["converged"].eq(False)]):
        text = (
            f"The empirical Bayes prior of {', '.join(moving.unique())} was still moving at the "
            "last iteration: see `converged`."
        )
        blocks.append(Text(text=text, warning=True))
    for job in filter(None, (plan.main, plan.thesis)):
        summary = _summary(rows_of(tables["parameters"], job).dropna(subset="role"))
        blocks.append(listing(summary, f"{job[0]}, {in_words(*job[1:])}", folded=job != plan.main))
    if len(unlearned):
        rows = unlearned[["animal", "timepoint", "unit_id", "n_trials", "pseudo_r2"]]
        rows = rows.set_axis(["Animal", "Time point", "Fitted", "Choices", "Pseudo-r²"], axis=1)
        blocks.append(listing(rows, f"Fits that {plan.task.models.baseline} matches", folded=True))
    return blocks


def _diffusion(plan: Plan, tables: Tables) -> list[Block]:
    text = (
        "A diffusion model explains response times as well as choices, so it is compared only "
        "with others of its kind. Its parameters are tested with the other statistics."
    )
    blocks: list[Block] = [Text(text=text)]
    for job in plan.diffusion:
        if job != plan.main and len(rows := rows_of(tables["parameters"], job)):
            caption = f"{job[0]}, {in_words(*job[1:])}"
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


def _comparison(plan: Plan, tables: Tables) -> list[Block]:
    table, blocks = tables["model_comparison"], list[Block]()
    sets = table.groupby(["method", "unit", "explains"], sort=False)
    for (method, unit, explains), rows in sets:
        if len(rows) < 2:
            continue
        is_main = (method, unit, explains) == (
            *plan.main[1:],
            plan.specs[plan.main[0]].model.explains,
        )
        if is_main:
            blocks.insert(0, Text(text=_ranking(plan.main[0], rows)))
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


def _checks(plan: Plan, tables: Tables) -> list[Block]:
    if "predicted_measures" not in tables:
        return [Text(text="The sessions do not say which side was better, so none was simulated.")]
    paired = tables["predicted_measures"].dropna(subset=["observed", "simulated"])
    rows = [
        (label, len(of), of["observed"].mean(), of["simulated"].mean(), _correlation(of))
        for name, label in plan.task.checked_labels.items()
        if len(of := paired[paired["measure"] == name])
    ]
    text = (
        f"{plan.main[0]} played each session again {REPEATS} times at the animal's estimates, with "
        "as many choices and the same rates of reward."
    )
    if plan.task.has_reversals:
        text += (
            " The sides swapped by the rule that the protocol states or that the animal's "
            "reversals follow, and otherwise when they did for it."
        )
    summary = pd.DataFrame(rows, columns=["Measure", "Sessions", "Observed", "Simulated", "r"])
    return [Text(text=text), listing(summary, "Mean measures, and their correlation over sessions")]


def _correlation(rows: pd.DataFrame) -> float:
    varies = (rows[["observed", "simulated"]].nunique() > 1).all()
    return rows["observed"].corr(rows["simulated"]) if varies else float("nan")


def _methods(plan: Plan) -> str:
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
    for timed, how, kind in plan.diffusion:
        if timed != name:
            text += (
                f" The diffusion model {timed} was fitted to the choices and response times of "
                f"{fitted_to[kind]} by {_METHODS[how]}."
            )
    return text + " Omitted trials added no term to the likelihood and changed no values."
