"""The factor table, which gives sessions their conditions (a dose) and covariates (a weight)."""

import pandas as pd

from behaviour.readers.user_columns import (
    MAX_NUMERIC_LEVELS,
    as_labels,
    as_predictor,
    holds_numbers,
    is_text,
    without_marks,
)
from behaviour.readers.user_tables import join_agreeing, read_user_table, with_known_animals
from behaviour.readers.values import to_dates
from flows.errors import StudyError
from flows.stages.sessions.tables import session_factors
from flows.study.animals import read_factor
from flows.study.folder import Study
from flows.study.settings.study import Settings

_KEYS = ("session_id", "animal", "date")
# Words of a heading that say what a column is, where study.toml does not.
_DOSE_WORDS = {"dose", "doses", "dosage", "concentration", "conc", "mgkg"}
_MEASUREMENT_WORDS = {
    *("weight", "weights", "bodyweight", "bw", "wt", "mass", "g", "grams", "age", "temperature"),
    *("temp", "humidity", "intake", "consumed", "volume", "score", "day", "days"),
}
_RECORD_HEADINGS = {
    *("note", "notes", "comment", "comments", "remark", "remarks", "time", "box", "chamber"),
    *("experimenter", "operator", "handler", "technician", "initials"),
}


def read_factor_table(study: Study, sessions: pd.DataFrame, animals: pd.DataFrame) -> pd.DataFrame:
    """The factor table's own columns, with a row for each of `sessions`.

    Factors are text, and covariates are numbers. `sessions` has `session_id`, `animal` and
    `started`.
    """
    settings = study.settings
    if settings.sessions.factor_table is None:
        return pd.DataFrame(index=sessions.index)
    path = study.root / settings.sessions.factor_table
    table = read_user_table(path, [*_KEYS, *_declared_factors(settings)], plain_names=True)
    for name in settings.design.levels:
        if name not in table and name not in animals:
            raise StudyError(
                f"study.toml: `design.levels` names {name!r}, which is a column of neither the "
                f"animals table nor {path.name}."
            )
    return factors_of_sessions(table, sessions, animals, settings)


def factors_of_sessions(
    table: pd.DataFrame, sessions: pd.DataFrame, animals: pd.DataFrame, settings: Settings
) -> pd.DataFrame:
    """As `read_factor_table`, from the table's cells."""
    file = table.attrs.get("file", "The factor table")
    if "date" not in table:
        table = table.rename(columns={"session_date": "date"})
    if "session_id" in table:
        table, keys = _keyed_by_id(table, sessions)
    elif {"animal", "date"} <= set(table):
        dates = to_dates(without_marks(table["date"]), settings.sessions.date_order)
        table = with_known_animals(table, animals).assign(date=dates.dt.normalize())
        keys = sessions[["animal"]].assign(date=sessions["started"].dt.normalize())
        if len(table) and len(keys) and keys["date"].isna().all():
            raise StudyError(
                f"{file} names sessions by date, and no session has one. Give it a column "
                "`session_id` instead, as in results/sessions.csv."
            )
    else:
        raise StudyError(f"{file} needs a `session_id` column, or both `animal` and `date`.")
    on = list(keys.columns)
    if (faulty := table.duplicated(on) | table[on].isna().any(axis="columns")).any():
        raise StudyError(
            f"{file}, line {table.index[faulty][0]}: each row must name a session of its own by "
            f"{' and '.join(on)}."
        )
    _refuse_stray_rows(table[on], keys, file)
    if "session_id" in on:
        table = _with_animals_of_sessions(table, keys.assign(animal=sessions["animal"]))
    repeated = [name for name in table if name in animals and name not in _KEYS]
    join_agreeing(table, animals, "animal", repeated, "the animals table")
    names = [name for name in table if name not in (*_KEYS, *repeated)]
    columns = {name: _read_column(table[name], table["animal"], settings) for name in names}
    joined = keys.merge(table[on].assign(**columns), on=on, how="left")
    return joined[names].set_axis(sessions.index)


def session_conditions(sessions: pd.DataFrame, settings: Settings) -> list[str]:
    """The factors that keep an animal's sessions apart in a pooled fit, unless `conditions` is set.

    A covariate such as the day's weight is not one, nor is a record such as `notes` or `box`.
    """
    declared = _declared_factors(settings)
    return [
        name
        for name in session_factors(sessions)
        if name in declared or (is_text(sessions[name]) and name not in _RECORD_HEADINGS)
    ]


def _declared_factors(settings: Settings) -> list[str]:
    named = [
        *settings.design.factors,
        *settings.design.levels,
        *(settings.fitting.conditions or ()),
    ]
    for task in settings.tasks.values():
        named += task.conditions or ()
    return list(dict.fromkeys(named))


def _read_column(cells: pd.Series, animals: pd.Series, settings: Settings) -> pd.Series:
    if cells.name in _declared_factors(settings):
        return read_factor(cells, settings.design)
    if cells.name in _RECORD_HEADINGS:
        return without_marks(cells)
    if not holds_numbers(cells, animals):
        return as_labels(cells)
    numbers = as_predictor(cells, animals)
    return as_labels(cells) if _is_set_by_design(numbers, animals) else numbers


def _is_set_by_design(numbers: pd.Series, animals: pd.Series) -> bool:
    """Whether numbers are a few levels that animals share, as doses are, and not measurements."""
    words = set(str(numbers.name).split("_"))
    if numbers.nunique() > 2 * MAX_NUMERIC_LEVELS:
        return False
    if words & _DOSE_WORDS and "volume" not in words:
        return True
    if words & _MEASUREMENT_WORDS or numbers.nunique() > MAX_NUMERIC_LEVELS:
        return False
    return bool(animals.groupby(numbers).nunique().median() >= min(2, animals.nunique()))


def _keyed_by_id(table: pd.DataFrame, sessions: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table with its IDs in lower case, and the ID under which each session is found in it.

    A session that has gained a suffix such as `~3fa91c` still answers to its ID without it.
    """
    table = table.assign(session_id=without_marks(table["session_id"]).str.casefold())
    listed = set(table["session_id"])

    def key(session_id: str) -> str:
        shorter = session_id
        while shorter not in listed and "~" in shorter:
            shorter = shorter.rpartition("~")[0]
        return shorter if shorter in listed else session_id

    return table, sessions["session_id"].str.casefold().map(key).to_frame("session_id")


def _with_animals_of_sessions(table: pd.DataFrame, sessions: pd.DataFrame) -> pd.DataFrame:
    """The table with each session's animal, which must be the one that it names, if it does."""
    once_each = sessions.drop_duplicates().drop_duplicates("session_id", keep=False)
    return join_agreeing(table, once_each, "session_id", ["animal"], "the study's sessions")


def _refuse_stray_rows(rows: pd.DataFrame, sessions: pd.DataFrame, file: str) -> None:
    """Refuse a mistyped row, which would leave its session without a factor.

    A row for a day that the animal missed, or has yet to do, is allowed.
    """

    def lacks_match(one: pd.DataFrame, other: pd.DataFrame) -> pd.Series:
        found = pd.MultiIndex.from_frame(one).isin(pd.MultiIndex.from_frame(other))
        return pd.Series(~found, index=one.index)

    if rows.empty:
        return
    is_stray = lacks_match(rows, sessions)
    if "date" in rows:
        dates = rows.groupby("animal")["date"]
        begun = sessions["date"] >= dates.min().reindex(sessions["animal"]).to_numpy()
        latest = sessions.groupby("animal")["date"].max().reindex(rows["animal"]).to_numpy()
        unlisted = sessions["animal"][lacks_match(sessions, rows) & begun]
        is_stray &= rows["animal"].isin(unlisted) & (rows["date"] < latest)
    if is_stray.any():
        raise StudyError(
            f"{file}, line {is_stray.idxmax()}: this row names no session that the study has. "
            "Correct it by results/sessions.csv, or remove it."
        )
