"""What a decision can be about. One that names nothing would quietly do nothing."""

import difflib
from collections.abc import Mapping

import pandas as pd

from behaviour.readers.user_tables import explain_unknown, match_animals
from flows.errors import StudyError
from flows.study.animals import animals_file, read_animals
from flows.study.decisions import Action, read_decisions
from flows.study.folder import Study

ID_COLUMNS = {
    "animals": ["animal"],
    "sessions": ["session_id", "animal"],
    "scans": ["scan", "animal"],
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


def check_decision(study: Study, action: Action, target: str, animal: str) -> None:
    """Refuse a decision that would do nothing, by the tables of the last run."""
    animals = read_animals(animals_file(study), study.settings)
    tables = {name: table for name in ID_COLUMNS if len(table := study.result_table(name))}
    known = known_targets(tables | {"animals": animals})
    decided = read_decisions(study).targets if action == "include" else set()
    known |= decided
    if target not in known:
        raise StudyError(f"{explain_target(target, known)} Sessions and scans get IDs in a run.")
    if action == "include" and target not in decided and "sessions" in tables:
        _refuse_unless_includable(tables["sessions"], target)
    if action == "rename":
        if target not in set(tables.get("sessions", pd.DataFrame()).get("session_id", ())):
            raise StudyError(f"{target!r} is not a session. `rodent-pheno status` shows their IDs.")
        if not match_animals([animal], animals):
            raise StudyError(explain_unknown(animal, animals))


def _refuse_unless_includable(sessions: pd.DataFrame, target: str) -> None:
    """`include` overrules a rule, but cannot supply trials, an animal or a time point."""
    held = sessions[sessions["session_id"] == target]
    for reason in held["reason"][held["status"].isin(BEYOND_INCLUDING)]:
        raise StudyError(f"`include` cannot bring {target} into the analysis. {reason}")
