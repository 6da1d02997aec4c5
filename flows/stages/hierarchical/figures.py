"""The figures of a hierarchical analysis, for the report and for `fit --plots`."""

from collections.abc import Mapping

import pandas as pd

from behaviour.fitting.hierarchical import plots
from behaviour.plots.style import Plot
from behaviour.tasks.record import Task

MAX_DIFFERENCES = 60  # of one parameter; beyond that, only the table has them


def model_plots(
    task: Task, tables: Mapping[str, pd.DataFrame], model: str, stem: str
) -> list[Plot]:
    own = {name: table[table["model"] == model] for name, table in tables.items()}
    found = [
        Plot(
            f"{stem}-means",
            f"Group means of {model}: posterior medians and 95% highest-density intervals.",
            plots.plot_means,
            {"means": own["posterior_means"]},
        )
    ]
    differences = own["posterior_contrasts"].dropna(subset="estimate")
    if 0 < differences["parameter"].value_counts().max() <= MAX_DIFFERENCES:
        caption = f"Differences between groups in {model}. Red 95% intervals leave out 0."
        arguments = {"contrasts": differences}
        found.append(Plot(f"{stem}-differences", caption, plots.plot_differences, arguments))
    if len(checks := own.get("posterior_checks", ())):
        caption = (
            f"What the animals did (crosses), against 95% of the simulations of {model} from its "
            "posterior. A cross outside its line is behaviour that the model does not reproduce."
        )
        shown = {"checks": checks, "labels": task.checked_labels}
        found.append(Plot(f"{stem}-checks", caption, plots.plot_checks, shown))
    caption = f"The chains of {model}, one colour each. They should lie on top of each other."
    traces = {"traces": own["traces"]}
    return [*found, Plot(f"{stem}-chains", caption, plots.plot_traces, traces, folded=True)]


def comparison_plots(tables: Mapping[str, pd.DataFrame], stem: str) -> list[Plot]:
    if len(comparison := tables.get("posterior_comparison", ())) < 2:
        return []
    caption = "Each model against the best, with two standard errors. Red is not reliable."
    return [Plot(f"{stem}-comparison", caption, plots.plot_comparison, {"comparison": comparison})]
