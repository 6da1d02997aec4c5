"""The report's account of the sessions."""

from collections.abc import Mapping

import pandas as pd

from behaviour.plots.sessions import plot_accuracy_by_session
from flows.engine.stage import Run, StageResult
from flows.report.content import Block, Section, Text, listing
from flows.stages.figures import Plot, draw
from flows.stages.sessions.inclusion import Rules
from flows.study.tables.schema import ANALYSED


def describe_sessions(run: Run, result: StageResult, rules: Mapping[str, Rules]) -> None:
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
    least = run.study.settings.sessions.min_choices
    sentences = [summary, f"Sessions with fewer than {least} choices were excluded."]
    for name, own in rules.items():
        if said := _rules(own, trials.loc[trials["task"] == name, "included"]):
            sentences += [f"{own.task.title}:"] * (len(rules) > 1) + said
    result.methods.append(" ".join(sentences))


def _counts(sessions: pd.DataFrame) -> pd.DataFrame:
    by = ["task", "timepoint"] if sessions["task"].nunique() > 1 else ["timepoint"]
    keys = sessions[by].fillna("none")
    counts = pd.crosstab([keys[name] for name in by], sessions["status"]).reset_index()
    return keys.drop_duplicates().merge(counts, on=by)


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


def _rules(rules: Rules, included: pd.Series) -> list[str]:
    said = []
    if rules.exclude_flags:
        said.append(f"Sessions flagged as {' or '.join(rules.exclude_flags)} were excluded.")
    if rules.first_sessions:
        said.append(f"Only the first {rules.first_sessions} of each time point were used.")
    if rules.up_to_reversal:
        said.append(f"Each was analysed up to reversal {rules.up_to_reversal}.")
    elif left_out := int((~included).sum()):
        said.append(
            f"{left_out:,} of {len(included):,} trials failed its limits and were left out."
        )
    return said
