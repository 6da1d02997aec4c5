"""The factors of a session, such as dose or phase."""

from collections.abc import Sequence

import pandas as pd

from behaviour.readers.table import read_table
from behaviour.readers.values import to_dates
from flows.errors import StudyError
from flows.stages.sessions.status import set_aside
from flows.stages.sessions.steps import FACTOR
from flows.study.animals import explain_unknown, match_animals
from flows.study.folder import Study
from flows.study.labels import column_name, tidy_labels
from flows.study.tables.catalogue import TABLES


def read_factor_table(study: Study, sessions: pd.DataFrame, animals: pd.DataFrame) -> pd.DataFrame:
    """The columns of the user's factor table, a row for each of `sessions`."""
    file = study.settings.sessions.factor_table
    if file is None:
        return pd.DataFrame(index=sessions.index)
    table = read_table(study.root / file, expected=("session_id", "animal", "date"))
    table = table.rename(columns=column_name)
    if "session_id" in table:
        keys = pd.DataFrame({"session_id": sessions["session_id"].str.casefold()})
        table["session_id"] = table["session_id"].str.casefold()
    elif {"animal", "date"} <= set(table):
        keys = sessions[["animal"]].assign(date=sessions["started"].dt.normalize())
        table["animal"] = _known_animals(table["animal"], animals, file)
        date_order = study.settings.sessions.date_order
        table["date"] = to_dates(table["date"], date_order).dt.normalize()
    else:
        raise StudyError(f"{file} needs a `session_id` column, or both `animal` and `date`.")
    on = list(keys.columns)
    if (faulty := table.duplicated(on) | table[on].isna().any(axis="columns")).any():
        raise StudyError(
            f"{file}, line {table.index[faulty][0]}: each row must name a session of its own by "
            f"{' and '.join(on)}."
        )
    _refuse_stray_rows(table[on], keys, file)
    names = [name for name in table.columns if name not in ("session_id", "animal", "date")]
    table = table[on].join(table[names].apply(tidy_labels, file=file))
    return keys.merge(table, on=on, how="left")[names].set_axis(sessions.index)


def _refuse_stray_rows(rows: pd.DataFrame, sessions: pd.DataFrame, file: str) -> None:
    """A mistyped row would leave its session without a factor. Planned days may have no session."""

    def lacks_match(one: pd.DataFrame, other: pd.DataFrame) -> pd.Series:
        found = pd.MultiIndex.from_frame(one).isin(pd.MultiIndex.from_frame(other))
        return pd.Series(~found, index=one.index)

    is_stray = lacks_match(rows, sessions)
    if "date" in rows:
        dates = rows.groupby("animal")["date"]
        begun = sessions["date"] >= dates.min().reindex(sessions["animal"]).to_numpy()
        latest = sessions.groupby("animal")["date"].max().reindex(rows["animal"]).to_numpy()
        bare = sessions["animal"][lacks_match(sessions, rows) & begun]
        is_stray &= rows["animal"].isin(bare) & (rows["date"] < latest)
    if is_stray.any():
        raise StudyError(
            f"{file}, line {is_stray.idxmax()}: this row names no session that the study has. "
            "Correct it by results/sessions.csv, or remove it."
        )


def check_factor_names(
    names: Sequence[str], timepoints: pd.DataFrame, animals: pd.DataFrame
) -> None:
    taken = {*(column.name for column in TABLES["sessions"].columns), *timepoints, *animals}
    for name in names:
        if name in taken or names.count(name) > 1:
            raise StudyError(
                f"The session factor {name!r} has the name of another column or factor. "
                "Rename it in its protocol or in the factor table."
            )


def check_against_animals(
    sessions: pd.DataFrame, names: Sequence[str], animals: pd.DataFrame
) -> pd.DataFrame:
    """Where a file also says what the animals table says, such as sex, the two must agree."""
    for name in names:
        listed = sessions["animal"].map(animals.set_index("animal")[name])
        if pd.api.types.is_numeric_dtype(listed):
            differs = pd.to_numeric(sessions[FACTOR + name], errors="coerce") != listed
        else:
            differs = sessions[FACTOR + name].str.casefold() != listed.astype("str").str.casefold()
        reason = f"Its file and the animals table disagree on `{name}`. Correct one of them."
        disagree = differs & listed.notna() & sessions[FACTOR + name].notna()
        sessions = set_aside(sessions, disagree, "conflict", reason)
    return sessions


def _known_animals(written: pd.Series, animals: pd.DataFrame, file: str) -> pd.Series:
    animal = written.map(match_animals(written.dropna(), animals))
    if len(unknown := written[animal.isna() & written.notna()]):
        explanation = explain_unknown(unknown.iloc[0], animals)
        raise StudyError(f"{file}, line {unknown.index[0]}: {explanation}")
    return animal
