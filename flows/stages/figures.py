"""Drawing figures as steps, so that they are drawn in parallel and only when they change."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from behaviour.plots.style import Plot
from flows.engine.report_content import Block, Figure, Text
from flows.engine.stage import Problem, Run, StageResult
from flows.engine.step import Step

DOTS_PER_INCH = 130


def draw(run: Run, result: StageResult, title: str, plots: Sequence[Plot]) -> list[Block]:
    """A report block for each plot. Their files, or their failures, are added to `result`."""
    steps = [
        Step(
            f"draw {plot.name}",
            save_figure,
            {"plot": plot.function, "arguments": plot.arguments, "file": f"{plot.name}.png"},
            writes_to=run.study.derivatives / "figures",
        )
        for plot in plots
    ]
    blocks: list[Block] = []
    for plot, drawn in zip(plots, run.runner.run(title, steps), strict=True):
        if drawn.error:
            result.problems.append(Problem(f"figure {plot.name}", drawn.error))
            blocks.append(Text(text=f"A figure could not be drawn: {drawn.error}", warning=True))
        else:
            file = f"figures/{plot.name}.png"
            result.files[file] = drawn.files[f"{plot.name}.png"]
            blocks.append(Figure(file=file, caption=plot.caption, folded=plot.folded))
    return blocks


def save_figure(
    plot: Callable[..., Any], arguments: Mapping[str, Any], file: str, out: Path
) -> None:
    import matplotlib

    # A $ in a user's label is not the start of a formula.
    with matplotlib.rc_context({"text.parse_math": False}):
        plot(**arguments).savefig(out / file, dpi=DOTS_PER_INCH)
