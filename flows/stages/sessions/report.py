"""The report's account of the sessions."""

from collections.abc import Mapping

import pandas as pd

from behaviour.plots.sessions import plot_accuracy_by_session
from behaviour.reasons import Reason
from behaviour.sessions.inclusion import InclusionRules
from flows.engine.report_content import Block, ReportSection, Text, listing
from flows.engine.stage import Run, StageResult
from flows.stages.figures import Plot, draw
from flows.stages.sessions.factors import session_conditions
from flows.stages.sessions.tables import session_factors
from flows.study.tables.schema import ANALYSED


def describe_sessions(run: Run, result: StageResult, rules: Mapping[str, InclusionRules]) -> None:
    """Adds a section, its figure and a methods paragraph to `result`."""
    sessions, trials = result.tables["sessions"], result.tables["trials"]
    analysed = sessions[sessions["status"].isin(ANALYSED)]
    summary = (
        f"{len(analysed):,} of {len(sessions):,} sessions were analysed, from "
        f"{analysed['animal'].nunique():,} animals, with {int(trials['included'].sum()):,} trials."
    )
    blocks: list[Block] = [Text(text=summary), listing(_counts(sessions), "Sessions by status")]
    blocks += _cautions(run, sessions, analysed)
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
    files = result.tables["files"]
    if len(out := files[files["status"].isin(("withdrawn", "replaced"))]):
        blocks.append(listing(out[["file", "status", "reason"]], f"Files left out ({len(out)})"))
    decisions = result.tables.get("session_decisions")
    if decisions is not None and len(lapsed := decisions[decisions["session_id"].isna()]):
        caption = "Decisions that left with their files, and hold for no session now"
        blocks.append(listing(lapsed.drop(columns="session_id"), caption))
    captions = {
        "unused_columns": "Columns that no protocol names, and that were not used",
        "notes": "What else the files held that was left out, or taken as missing",
    }
    for column, caption in captions.items():
        alike = result.tables["files"].groupby(column, sort=False)["file"]
        if alike.ngroups:
            blocks.append(
                listing(alike.agg(files="size", first_file="first").reset_index(), caption)
            )
    result.sections.append(ReportSection(title="Sessions", blocks=blocks))
    least = run.study.settings.sessions.min_choices
    sentences = [summary, f"Sessions with fewer than {least} choices were excluded."]
    if marked := int(analysed["trials"].sum()) - len(trials):
        sentences.append(
            f"{marked:,} trials that their files marked as not included were left out."
        )
    for name, own in rules.items():
        if said := _rule_sentences(own, trials.loc[trials["task"] == name, "included"]):
            sentences += [f"{own.task.title}:", *said] if len(rules) > 1 else said
    result.methods.append(" ".join(sentences))


def _cautions(run: Run, sessions: pd.DataFrame, analysed: pd.DataFrame) -> list[Text]:
    texts = []
    if len(animals := analysed["animal"][~analysed["order_known"]].unique()):
        named = animals[0] if len(animals) == 1 else f"{len(animals)} animals"
        unknown = Reason("order_unknown", animal=named)
        meaning = "Until then, their numbers in `session` only tell them apart."
        texts.append(Text(text=f"{unknown} {meaning}", warning=True))
    listed = run.tables["animals"]["animal"]
    if len(absent := listed[~listed.isin([*sessions["animal"], *run.decisions.exclusions])]):
        texts.append(Text(text=f"These animals have no sessions: {', '.join(absent)}."))
    conditions = session_conditions(sessions, run.study.settings)
    if others := [name for name in session_factors(sessions) if name not in conditions]:
        text = (
            "These are covariates or records, so they do not keep sessions apart in pooled fits: "
            f"{', '.join(others)}. Name one under `design.factors` to make it a condition."
        )
        texts.append(Text(text=text))
    return texts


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


def _rule_sentences(rules: InclusionRules, included: pd.Series) -> list[str]:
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
