"""What a decision is about. One that names nothing would quietly do nothing, and is refused."""

import difflib
from collections.abc import Mapping

import pandas as pd

from behaviour.readers.folders import visible_files
from behaviour.readers.user_tables import explain_unknown, match_animals
from behaviour.sessions.decisions import THIS_VERSION, has_other_versions, sources_of
from flows.errors import StudyError
from flows.study.animals import animals_file, read_animals
from flows.study.decisions import Action, read_decisions, record_decision
from flows.study.folder import Study
from flows.study.raw_files import files_called, longer_copies, only_file

ID_COLUMNS = {
    "animals": ["animal"],
    "sessions": ["session_id", "animal"],
    "scans": ["scan", "animal"],
    "session_decisions": ["target"],
}
BEYOND_INCLUDING = ("failed", "other_program", "unknown_animal")


def known_targets(tables: Mapping[str, pd.DataFrame]) -> set[str]:
    targets = {
        value
        for name, columns in ID_COLUMNS.items()
        if name in tables
        for column in columns
        for value in tables[name][column].dropna()
    }
    # A session that has gained suffixes still answers to its ID without them.
    shorter = {target.rsplit("~", n)[0] for target in targets if "~" in target for n in (1, 2)}
    return targets | shorter


def explain_target(target: str, known: set[str]) -> str:
    close = difflib.get_close_matches(target, sorted(known), n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"No animal, session or scan is called {target!r}.{hint}"


def decide(
    study: Study, action: Action, target: str, reason: str, animal: str = "", who: str = ""
) -> None:
    """Record an `exclude`, `include` or `rename`. IDs are those of the last run's tables."""
    animals = read_animals(animals_file(study), study.settings)
    shown = ("sessions", "scans")
    tables = {name: table for name in shown if len(table := study.result_table(name))}
    decisions = read_decisions(study)
    decided = decisions.targets if action == "include" else set()
    known = known_targets(tables | {"animals": animals}) | decided
    if target not in known:
        if not (files := files_called(study, target)):
            advice = "Sessions and scans get IDs in a run."
            raise StudyError(f"{explain_target(target, known)} {advice}")
        if action != "include":
            raise StudyError(f"{target!r} is a file. Take it out with `rodent-pheno withdraw`.")
        record_decision(study, action, _file_to_bring_back(study, target, files), reason, who=who)
        return
    sessions = tables.get("sessions", pd.DataFrame(columns=["session_id", "status", "reason"]))
    session = sessions[sessions["session_id"] == target]
    if action == "include" and target not in decided:
        _refuse_unless_includable(session, target)
    if action == "rename":
        if session.empty:
            raise StudyError(f"{target!r} is not a session. `rodent-pheno status` shows their IDs.")
        if not match_animals([animal], animals):
            raise StudyError(explain_unknown(animal, animals))
    value, source = animal, ""
    if len(session) and "file_place" in session:
        source = sources_of(session).iloc[0]
        if action == "exclude" and has_other_versions(sessions, target):
            value = THIS_VERSION
    elif action == "include":
        source = next((row.source for row in decisions.rows[::-1] if row.target == target), "")
    record_decision(study, action, target, reason, value, who, source)


def withdraw_file(study: Study, name: str, reason: str, who: str = "") -> tuple[str, list[str]]:
    """Take a file out of the analysis. Returns its path in the study, and its shorter copies."""
    files, withdrawn = files_called(study, name), read_decisions(study).withdrawn
    kept = visible_files(study.raw)
    if not files:
        close = difflib.get_close_matches(name, sorted({path.name for path in kept}), n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise StudyError(f"No file in raw/ is called {name!r}.{hint}")
    if not (files := [file for file in files if file not in withdrawn]):
        raise StudyError(f"{name} is withdrawn already. `rodent-pheno include` brings it back.")
    file = only_file(study, name, files)
    record_decision(study, "withdraw", file, reason, who=who)
    shorter = [cut for cut, wholes in longer_copies(kept).items() if study.root / file in wholes]
    names = [path.relative_to(study.root).as_posix() for path in shorter]
    return file, [each for each in names if each not in withdrawn]


def _file_to_bring_back(study: Study, name: str, files: list[str]) -> str:
    withdrawn = read_decisions(study).withdrawn
    if out := [file for file in files if file in withdrawn]:
        return only_file(study, name, out)
    cut = longer_copies(visible_files(study.raw))
    if out := [file for file in files if study.root / file in cut]:
        return only_file(study, name, out)
    raise StudyError(f"{name} is in the analysis already.")


def _refuse_unless_includable(session: pd.DataFrame, target: str) -> None:
    """`include` overrules a rule, but cannot supply trials, an animal or a time point."""
    for reason in session["reason"][session["status"].isin(BEYOND_INCLUDING)]:
        raise StudyError(f"`include` cannot bring {target} into the analysis. {reason}")
