"""Any table of a study as long rows of `outcome`, `value` and `scale`, with the design beside them.

A user's column can have the name of one of ours, such as `model` or `block`. It is then joined
under a longer name, so that it changes nothing until a formula or `where` asks for it.
"""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from behaviour.errors import InputError
from behaviour.readers.user_columns import (
    as_predictor,
    as_text,
    disagree,
    find_label,
    holds_numbers,
    is_text,
    place,
)
from behaviour.readers.user_tables import join_agreeing, read_user_table, with_known_animals
from behaviour.statistics.formula import INTERCEPT, Formula
from behaviour.statistics.layout import cluster_columns
from behaviour.statistics.long_table import MEASURES, PARAMETERS, LongTable
from behaviour.statistics.model_input import ANIMAL_TRAITS, typed, with_tidy_labels
from behaviour.statistics.scan_protocols import PROTOCOL
from behaviour.statistics.selection import (
    LONG_COLUMNS,
    Where,
    from_long,
    from_wide,
    matching,
    naming_columns,
    usual_rows,
    wanted_labels,
    without_shrunk,
)
from behaviour.statistics.variables import choices, require_columns, with_levels
from flows.engine.stage import Run
from flows.stages.sessions.tables import session_factors
from flows.study.animals import animals_file, read_animal_cells
from flows.study.settings.design import ONLY_TIMEPOINT
from flows.study.settings.statistics import Outcomes
from flows.study.tables.catalogue import TABLES
from flows.study.tables.schema import ANALYSED
from rodent_mri.measures.registry import table_measures

NO_PREDICTORS = Formula(None, (INTERCEPT,))
# The long tables that every behavioural task has.
TASK_TABLES = {"parameters": PARAMETERS, "measures": MEASURES}
ROW_IDS = ("session_id", "fit_id", "scan", "session")
# These say what a row is, so no user's column takes their names even in a table that lacks them.
_KEYS = ("timepoint", "task", *ROW_IDS, *LONG_COLUMNS)
_ANIMALS, _TIMEPOINTS, _SESSIONS = "the animals table", "the time points", "the sessions' factors"


def long_tables() -> dict[str, LongTable]:
    """Every result table that has a row for each measured value, by name."""
    return TASK_TABLES | {
        each.name: LongTable(each.outcome, each.value, each.qualifiers, each.usual, each.units)
        for each in table_measures()
        if each.value
    }


def with_unit(outcome: str, asked: Outcomes, *, by_quantity: bool = False) -> str:
    """An axis label, such as "brain (mm³)", or `by_quantity` "Volume (mm³)"."""
    if not (long := long_tables().get(asked.table)):
        return outcome
    if known := long.units.get(asked.value or long.value):
        return f"{known[0] if by_quantity else outcome} ({known[1]})"
    return f"{outcome} (s)" if "_time" in outcome else outcome


def long_rows(run: Run, asked: Outcomes, formula: Formula = NO_PREDICTORS) -> pd.DataFrame:
    """The rows that `asked` selects, without excluded or failed sessions and scans.

    `formula` says which further columns of a user's own table are needed, and as what.
    """
    keys = {name: given for name in ("timepoint", "task") if (given := getattr(asked, name))}
    if asked.table in run.tables:
        rows = with_design(
            run, _analysed(run, without_shrunk(run.tables[asked.table], asked.where))
        )
    elif asked.table in TABLES:
        raise InputError(f"The study has no table {asked.table} yet.")
    else:
        rows = _own_rows(run, asked, formula, [*asked.where, *keys])
    where = _meant_columns(rows, asked.where) | keys
    if long := long_tables().get(asked.table):
        rows = matching(rows, usual_rows(long, where) | where)
        rows = from_long(rows, long, asked.outcomes, asked.value)
    elif asked.value or not asked.outcomes:
        raise InputError(f"Say which columns of {asked.table} to analyse, in `outcomes` alone.")
    else:
        rows = from_wide(matching(rows, where), asked.outcomes)
    if rows.empty:
        raise InputError(f"No row of {asked.table} is left to analyse.")
    _refuse_mixture(run, rows, asked, formula)
    if asked.scale:
        rows["scale"] = asked.scale
    return rows


def is_of_tasks(run: Run, table: str) -> bool:
    """Whether the table's column `task` names behavioural tasks. A scan's is its BIDS label."""
    columns = run.tables[table].columns if table in run.tables else ()
    return "task" in columns and "scan" not in columns and table != "animals"


def own_table(
    run: Run,
    file: str,
    numeric: Sequence[str],
    formula: Formula = NO_PREDICTORS,
    others: Sequence[str] = (),
) -> pd.DataFrame:
    """A file in the study folder, with the study's spelling of its animals and time points.

    The columns `numeric` are read as numbers, and excluded animals are left out.
    """
    path = (run.study.root / file).resolve()
    if not (path.is_relative_to(run.study.root) and path.is_file()):
        raise InputError(
            f"{file!r} is neither a result table nor a file in the study folder. "
            + choices(file, [*run.tables])
        )
    table = read_user_table(path, [*numeric, *formula.columns, *others])
    if table.empty:
        raise InputError(f"{file} has headings but no rows. Fill it in.")
    table = with_known_animals(without_shrunk(table, {}), run.tables["animals"])
    table = table[[not run.decisions.exclusion(animal) for animal in table["animal"]]]
    table = typed(table, formula, numeric)
    names = {name.casefold(): name for name in run.tables["timepoints"]["timepoint"]}
    if "timepoint" in table and names:
        written = table["timepoint"].fillna("")
        table["timepoint"] = written.str.casefold().map(names).astype("str")
        if len(unknown := written[table["timepoint"].isna()]):
            raise InputError(
                f"{place(written, unknown.index[0])}: {unknown.iloc[0]!r} is not a time point of "
                f"the study. {choices(unknown.iloc[0], [*names.values()])}"
            )
    return table


def animal_table(run: Run) -> pd.DataFrame:
    """A row for each animal, with its compulsivity group if the study has those."""
    animals = run.tables["animals"]
    if "compulsivity" in run.tables:
        groups = run.tables["compulsivity"].set_index("animal")[["compulsivity", "mean_shocks"]]
        animals = animals.drop(columns=groups.columns, errors="ignore").join(groups, on="animal")
    return _with_declared_levels(run, animals)


def study_clusters(run: Run) -> list[str]:
    """The columns of the animals table that correlations and permutations allow for."""
    settings, animals = run.study.settings, run.tables["animals"]
    declared = [name for name in settings.design.clusters if name in animals]
    return cluster_columns(animals, declared, settings.statistics.df)


def with_design(
    run: Run, rows: pd.DataFrame, checked: Collection[str] | None = None
) -> pd.DataFrame:
    """`rows` with the columns of their animals and time points.

    For a user's own rows, `checked` names the columns that must agree where they have them too.
    """
    sources = {"animal": (animal_table(run), _ANIMALS)}
    timepoints = run.tables["timepoints"]
    if "timepoint" in rows and len(timepoints):
        factors = timepoints.drop(columns="timepoint")
        ordered = {name: with_levels(cells, list(cells)) for name, cells in factors.items()}
        sources["timepoint"] = timepoints.assign(**ordered), _TIMEPOINTS
    own = set(rows) if checked is not None else set()
    for key, (other, source) in sources.items():
        other = _renamed_apart(other, {*rows.columns.difference(own), *_KEYS} - {key}, source)
        rows = join_agreeing(rows, other, key, checked or (), source)
    if "timepoint" in sources:
        rows = rows.assign(timepoint=with_levels(rows["timepoint"], [*timepoints["timepoint"]]))
    return _with_declared_levels(run, rows)


def with_named_columns(run: Run, rows: pd.DataFrame, formula: Formula) -> pd.DataFrame:
    """`rows` in which each name in the formula is the column that the user means.

    A name that could mean two columns is refused, and so is a stray cell in a covariate.
    """
    for name in formula.columns:
        if not (theirs := _longer_names(rows, name)):
            continue
        if name in LONG_COLUMNS:
            raise InputError(f"A predictor cannot be named {name!r}. Rename that column.")
        rivals = [*theirs[1:], name] if _could_be_tested(rows, name) else theirs[1:]
        if any(disagree(rows[theirs[0]], rows[rival], name).any() for rival in rivals):
            raise InputError(
                f"{name!r} could mean {theirs[0]}, or another column of that name. Rename yours."
            )
        rows = rows.assign(**{name: rows[theirs[0]]})
    _refuse_stray_cells(run, formula)
    return rows


def _own_rows(run: Run, asked: Outcomes, formula: Formula, filters: list[str]) -> pd.DataFrame:
    """The user's table with the design, which it must agree with wherever it repeats it."""
    design = [*run.study.settings.design.factors, *ANIMAL_TRAITS, *run.tables["timepoints"]]
    design += run.study.settings.design.clusters
    table = own_table(run, asked.table, asked.outcomes, formula, [*design, *filters])
    table = with_tidy_labels(table, set(filters) - {"animal", *naming_columns(list(table))})
    return with_design(run, table, {*design, *filters, *formula.columns} - {*asked.outcomes})


def _analysed(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of a result table that count, with their status and their sessions' factors."""
    require_columns(rows, ["animal"])
    if rows is run.tables["animals"]:  # Its `status`, if it has one, is the user's.
        return rows[~rows["animal"].isin(run.decisions.exclusions)]
    if "status" in rows:
        rows = rows[rows["status"].isin(ANALYSED)]
    if "included" in rows:
        rows = rows[rows["included"]]
    for key, name in (("session_id", "sessions"), ("scan", "scans")):
        if key in rows and name in run.tables:
            listed = run.tables[name]
            rows = rows[rows[key].isin(listed.loc[listed["status"].isin(ANALYSED), key])]
            factors = session_factors(listed) if name == "sessions" else [PROTOCOL]
            factors = [factor for factor in factors if factor in listed]
            added = _renamed_apart(listed[[key, "status", *factors]], {*rows} - {key}, _SESSIONS)
            rows = rows.join(added.set_index(key), on=key)
    if "fits" in run.tables and "fit_id" in rows and "session_id" not in rows:
        fits = run.tables["fits"].drop_duplicates("fit_id").set_index("fit_id")
        declared = [column.name for column in TABLES["fits"].columns]
        rows = rows.join(fits[fits.columns.difference([*declared, *rows])], on="fit_id")
    if not {"session_id", "scan", "fit_id"} & set(rows):
        rows = rows[~rows["animal"].isin(run.decisions.exclusions)]
    return rows


def _with_declared_levels(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    levels = run.study.settings.design.levels
    named = [name for name in levels if name in rows and is_text(rows[name])]
    return rows.assign(**{name: with_levels(rows[name], levels[name]) for name in named})


def _renamed_apart(table: pd.DataFrame, taken: Collection[str], source: str) -> pd.DataFrame:
    return table.rename(columns={name: f"{name} in {source}" for name in table if name in taken})


def _longer_names(rows: pd.DataFrame, name: str) -> list[str]:
    """The user's columns that were called `name` before they were joined."""
    longer = (f"{name} in {source}" for source in (_ANIMALS, _TIMEPOINTS, _SESSIONS))
    return [column for column in longer if column in rows]


def _could_be_tested(rows: pd.DataFrame, name: str) -> bool:
    """Whether a formula could mean our column. It cannot mean a `model` that all rows share."""
    if name not in rows or name == "status":
        return False
    if name == "timepoint":
        return bool((rows[name] != ONLY_TIMEPOINT).any())
    outcomes = rows["outcome"] if "outcome" in rows else [0] * len(rows)
    return bool(rows[name].groupby(outcomes).nunique().max() > 1)


def _meant_columns(rows: pd.DataFrame, where: Where) -> dict[str, Any]:
    """A filter is on our column, unless only the user's column of that name has such values."""
    meant = {}
    for name, wanted in where.items():
        if theirs := _longer_names(rows, name):
            ours = list(as_text(rows[name]).dropna().unique()) if name in rows else []
            is_ours = any(find_label(label or "", ours) for label in wanted_labels(wanted))
            if not (is_ours or (name in _KEYS and _could_be_tested(rows, name))):
                name = theirs[0]
        meant[name] = wanted
    return meant


def _refuse_mixture(run: Run, rows: pd.DataFrame, asked: Outcomes, formula: Formula) -> None:
    """Two tasks are never tested together, nor unlike values in a copy of one of our tables."""
    if is_of_tasks(run, asked.table) and len(tasks := rows["task"].dropna().unique()) > 1:
        raise InputError(
            f"These rows of {asked.table} are of the tasks {' and '.join(tasks)}, which are never "
            f'tested together. Name one, as in task = "{tasks[0]}".'
        )
    if asked.table in run.tables:
        return
    own = [name for name in rows if name not in LONG_COLUMNS or name in asked.outcomes]
    for name in naming_columns(own):
        if name not in (*formula.columns, *run.tables["animals"]) and rows[name].nunique() > 1:
            raise InputError(f"{asked.table} holds more than one {name}. Choose one in `where`.")


def _refuse_stray_cells(run: Run, formula: Formula) -> None:
    """A column of the animals table that one `305 g` has left as text must not become a factor."""
    animals, settings = run.tables["animals"], run.study.settings
    labels = {"animal", *ANIMAL_TRAITS, *settings.design.factors, *settings.design.levels}
    for variable in formula.variables:
        name = variable.column
        if variable.function == "factor" or name in labels or name not in animals:
            continue
        if is_text(animals[name]) and holds_numbers(animals[name]):
            as_predictor(read_animal_cells(animals_file(run.study), settings)[name])
