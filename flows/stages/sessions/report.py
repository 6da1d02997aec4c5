"""The report's account of the sessions."""

import pandas as pd

from behaviour.plots.sessions import plot_accuracy_by_session
from flows.report.content import Block, Section, Text, listing
from flows.stages.figures import Plot, draw
from flows.stages.stage import Run, StageResult
from flows.study.settings.sessions import SessionSettings
from flows.study.tables.schema import ANALYSED


def describe_sessions(run: Run, result: StageResult) -> None:
    """Adds a section, its figure and a methods paragraph to `result`."""
    sessions, trials = result.tables["sessions"], result.tables["trials"]
    analysed = sessions[sessions["status"].isin(ANALYSED)]
    summary = (
        f"{len(analysed):,} of {len(sessions):,} sessions were analysed, from "
        f"{analysed['animal'].nunique():,} animals, with {int(trials['included'].sum()):,} trials."
    )
    blocks: list[Block] = [Text(text=summary), listing(_counts(sessions), "Sessions by status")]
    blocks += draw(run, result, "draw the sessions", _plots(trials))
    lists = {
        "Sessions left out": sessions[~sessions["status"].isin(ANALYSED)],
        "Flagged sessions, which stay in the analysis": sessions[sessions["status"] == "flagged"],
    }
    for caption, rows in lists.items():
        if len(rows):
            shown = rows[["session_id", "status", "reason"]]
            blocks.append(listing(shown, f"{caption} ({len(rows)})", folded=True))
    if len(missing := result.tables["missing_sessions"]):
        caption = f"Sessions that most animals run alongside have, and these lack ({len(missing)})"
        blocks.append(listing(missing, caption, folded=True))
    result.sections.append(Section(title="Sessions", blocks=blocks))
    result.methods.append(f"{summary} {_rules(run.study.settings.sessions)}")


def _counts(sessions: pd.DataFrame) -> pd.DataFrame:
    timepoint = sessions["timepoint"].fillna("none")
    counts = pd.crosstab(timepoint, sessions["status"]).reindex(timepoint.unique())
    return counts.reset_index()


def _plots(trials: pd.DataFrame) -> list[Plot]:
    scored = trials[trials["included"] & trials["correct"].notna()]
    caption = "Accuracy in each {} session: a grey line for each animal, and their mean in blue."
    return [
        Plot(
            f"accuracy-{task}",
            caption.format(task),
            plot_accuracy_by_session,
            {"sessions": _accuracy(of_task)},
        )
        for task, of_task in scored.groupby("task")
    ]


def _accuracy(trials: pd.DataFrame) -> pd.DataFrame:
    by_session = trials.groupby(["timepoint", "animal", "session"], sort=False)
    return by_session["correct"].mean().astype(float).rename("accuracy").reset_index()


def _rules(settings: SessionSettings) -> str:
    rules = [f"Sessions with fewer than {settings.min_choices} choices were excluded."]
    if settings.exclude_flags:
        rules.append(f"So were those flagged as {' or '.join(settings.exclude_flags)}.")
    if settings.first_sessions:
        rules.append(f"Only the first {settings.first_sessions} of each time point were used.")
    if settings.up_to_reversal:
        rules.append(f"Each was analysed up to reversal {settings.up_to_reversal}.")
    return " ".join(rules)
