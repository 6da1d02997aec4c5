"""Any table of a study as one long table of `outcome`, `value` and `scale`, with the design."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

from behaviour.errors import InputError
from behaviour.readers.values import name_key
from behaviour.statistics.formula import INTERCEPT, Formula
from behaviour.statistics.variables import choices, numbers, require_columns, with_levels
from flows.engine.stage import Run
from flows.stages.sessions.tables import session_factors
from flows.stages.statistics.user_table import matching, read_text_table, typed
from flows.study.animals import explain_unknown, match_animals
from flows.study.settings.statistics import Outcomes
from flows.study.tables.catalogue import TABLES
from flows.study.tables.schema import ANALYSED

NO_PREDICTORS = Formula(None, (INTERCEPT,))
RESERVED = ("outcome", "value", "scale")
LINK = " - "
SHRUNK = (
    "Estimates from mcmc are drawn toward their own group, so a second test of them would find "
    "false effects. Put the factor or score in the formula of the hierarchical fit, and read "
    "posterior_contrasts."
)


def _connection(rows: pd.DataFrame) -> pd.Series:
    a, b = (
        (rows[f"side_{end}"] + " ").replace("both ", "") + rows[f"region_{end}"] for end in "ab"
    )
    return a + LINK + b


@dataclass(frozen=True)
class Source:
    """How a long result table names its outcomes.

    `usual` maps some columns to the filter that holds unless `where` names one of them. Any of the
    `qualifiers` that still varies joins the outcome's name, so unlike things are never pooled.
    """

    name: Callable[[pd.DataFrame], pd.Series]
    value: str
    qualifiers: tuple[str, ...]
    usual: Mapping[tuple[str, ...], Mapping[str, str | None]]
    units: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For a column of values, the quantity and its unit."""


SOURCES = {
    "parameters": Source(
        lambda rows: rows["parameter"],
        "estimate",
        ("model", "method", "unit"),
        {("role", "model", "method", "unit"): {"role": "main"}},
    ),
    "measures": Source(
        lambda rows: rows["measure"], "value", ("block",), {("block",): {"block": None}}
    ),
    "volumes": Source(
        lambda rows: rows["region"],
        "volume_mm3",
        ("side",),
        {("side",): {"side": "both"}},
        units={
            "volume_mm3": ("Volume", "mm³"),
            "fraction_of_brain": ("Volume", "share of the brain"),
        },
    ),
    "connectivity": Source(
        _connection,
        "z",
        ("kind",),
        {
            ("kind",): {"kind": "correlation"},
            ("side_a", "side_b"): {"side_a": "both", "side_b": "both"},
        },
        units={"z": ("Connectivity", "Fisher z"), "r": ("Connectivity", "r")},
    ),
}


def with_unit(outcome: str, asked: Outcomes, *, by_quantity: bool = False) -> str:
    """An axis label, such as "brain (mm³)", or `by_quantity` "Volume (mm³)"."""
    if not (source := SOURCES.get(asked.table)):
        return outcome
    if known := source.units.get(asked.value or source.value):
        return f"{known[0] if by_quantity else outcome} ({known[1]})"
    return outcome + " (s)" * ("_time" in outcome)


def long_table(run: Run, asked: Outcomes, formula: Formula = NO_PREDICTORS) -> pd.DataFrame:
    """The rows that `asked` selects, without excluded or failed sessions and scans.

    `formula` says which further columns of a user's own table are needed, and as what.
    """
    where: dict[str, Any] = dict(asked.where)
    if asked.timepoint:
        where["timepoint"] = asked.timepoint
    if asked.task:
        where["task"] = asked.task
    if asked.table in run.tables:
        rows = with_design(run, _analysed(run, without_shrunk(run.tables[asked.table], where)))
    elif asked.table in TABLES:
        raise InputError(f"The study has no table {asked.table} yet.")
    else:
        own = own_table(run, asked.table, asked.outcomes, formula, [*where])
        rows = with_design(run, own, own_columns_win=True)
    if source := SOURCES.get(asked.table):
        rows = _from_long(rows, source, asked, where)
    else:
        rows = _from_wide(matching(rows, where), asked)
    if rows.empty:
        raise InputError(f"No row of {asked.table} is left to analyse.")
    if "task" in rows and asked.table in run.tables and rows["task"].nunique() > 1:
        tasks = list(rows["task"].dropna().unique())
        raise InputError(
            f"These rows of {asked.table} are of the tasks {' and '.join(tasks)}, which are never "
            f'tested together. Name one, as in task = "{tasks[0]}".'
        )
    if asked.scale or "scale" not in rows:
        rows["scale"] = asked.scale or "identity"
    return rows.reset_index(drop=True)


def without_shrunk(rows: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    """Estimates that were drawn toward their own group never feed a test of groups."""
    if "method" not in rows or "fit_id" not in rows:
        return rows
    is_shrunk = rows["method"].isin(["mcmc"])
    is_asked = "mcmc" in str(where.get("method", "")).casefold() or "analysis" in where
    if is_shrunk.any() and (is_asked or is_shrunk.all()):
        raise InputError(SHRUNK)
    return rows[~is_shrunk]


def own_table(
    run: Run,
    file: str,
    numeric: Sequence[str],
    formula: Formula = NO_PREDICTORS,
    others: Sequence[str] = (),
) -> pd.DataFrame:
    """A file in the study folder, with the study's spelling of its animals and time points."""
    path = (run.study.root / file).resolve()
    if not (path.is_relative_to(run.study.root) and path.is_file()):
        raise InputError(
            f"{file!r} is neither a result table nor a file in the study folder. "
            + choices(file, [*run.tables])
        )
    table = read_text_table(path, ["animal", *numeric, *formula.columns, *others])
    require_columns(table, ["animal"])
    table = typed(without_shrunk(table, {}), formula, numeric)
    animals, written = run.tables["animals"], table["animal"].fillna("")
    table["animal"] = written.map(match_animals(written.unique(), animals)).astype("str")
    if len(unknown := written[table["animal"].isna()]):
        explanation = explain_unknown(unknown.iloc[0], animals)
        raise InputError(f"{file}, line {unknown.index[0]}: {explanation}")
    names = {name.casefold(): name for name in run.tables["timepoints"]["timepoint"]}
    if "timepoint" in table and names:
        written = table["timepoint"].fillna("")
        table["timepoint"] = written.str.casefold().map(names).astype("str")
        if len(unknown := written[table["timepoint"].isna()]):
            raise InputError(
                f"{file}, line {unknown.index[0]}: {unknown.iloc[0]!r} is not a time point of the "
                f"study. {choices(unknown.iloc[0], [*names.values()])}"
            )
    return table[[not run.decisions.exclusion(animal) for animal in table["animal"]]]


def animal_table(run: Run) -> pd.DataFrame:
    """A row per animal, with its compulsivity group if the study has those."""
    animals = run.tables["animals"]
    if "compulsivity" in run.tables:
        groups = run.tables["compulsivity"][["animal", "compulsivity", "mean_shocks"]]
        animals = _join(animals, groups, "animal", replace=True)
    levels = run.study.settings.design.levels
    return animals.assign(**{name: with_levels(animals[name], levels[name]) for name in levels})


def _analysed(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    require_columns(rows, ["animal"])
    if "status" in rows:
        rows = rows[rows["status"].isin(ANALYSED)]
    if "included" in rows:
        rows = rows[rows["included"]]
    for key, name in (("session_id", "sessions"), ("scan", "scans")):
        if key in rows and name in run.tables:
            register = run.tables[name]
            rows = rows[rows[key].isin(register.loc[register["status"].isin(ANALYSED), key])]
            factors = session_factors(register) if name == "sessions" else []
            rows = _join(rows, register[[key, "status", *factors]], key)
    if "fits" in run.tables and "fit_id" in rows and "session_id" not in rows:
        fits = run.tables["fits"].drop_duplicates("fit_id")
        declared = [column.name for column in TABLES["fits"].columns]
        rows = _join(rows, fits[["fit_id", *fits.columns.difference(declared)]], "fit_id")
    if not {"session_id", "scan", "fit_id"} & set(rows):
        rows = rows[~rows["animal"].isin(run.decisions.excluded)]
    return rows


def with_design(run: Run, rows: pd.DataFrame, *, own_columns_win: bool = False) -> pd.DataFrame:
    animals = animal_table(run).drop(columns=list(RESERVED), errors="ignore")
    rows = _join(rows, animals, "animal", replace=not own_columns_win)
    timepoints = run.tables["timepoints"]
    if "timepoint" in rows and len(timepoints):
        rows = _join(rows, timepoints, "timepoint", replace=not own_columns_win)
        rows = rows.assign(**{c: with_levels(rows[c], list(timepoints[c])) for c in timepoints})
    return rows


def _join(rows: pd.DataFrame, other: pd.DataFrame, key: str, replace: bool = False) -> pd.DataFrame:
    """Add `other`'s columns. `replace` says whose column is kept when both have it."""
    shared = rows.columns.intersection(other.columns).drop(key)
    if replace:
        return rows.drop(columns=shared).join(other.set_index(key), on=key)
    return rows.join(other.drop(columns=shared).set_index(key), on=key)


def _from_long(
    rows: pd.DataFrame, source: Source, asked: Outcomes, where: dict[str, Any]
) -> pd.DataFrame:
    for columns, usual in source.usual.items():
        if where.keys().isdisjoint(columns):
            where = {**usual, **where}
    rows = matching(rows, where)
    require_columns(rows, [asked.value or source.value])
    names = source.name(rows)
    if asked.outcomes:
        kept = names.isin(_chosen(list(names.unique()), asked.outcomes))
        rows, names = rows[kept], names[kept]
    for column in source.qualifiers:
        if column in rows and rows[column].nunique() > 1:
            names = names + f" ({column} " + rows[column].astype(str) + ")"
    if asked.value not in (None, source.value):  # The table's scale is that of its usual value.
        rows = rows.drop(columns="scale", errors="ignore")
    return rows.assign(outcome=names, value=numbers(rows[asked.value or source.value]))


def _from_wide(rows: pd.DataFrame, asked: Outcomes) -> pd.DataFrame:
    if not asked.outcomes:
        raise InputError(f"Say which columns of {asked.table} to analyse, in `outcomes`.")
    require_columns(rows, asked.outcomes)
    return pd.concat(
        rows.assign(outcome=name, value=numbers(rows[name]), scale="identity")
        for name in dict.fromkeys(asked.outcomes)
    )


def _chosen(names: list[str], patterns: Sequence[str]) -> list[str]:
    """The names that match. A connection matches with its regions in either order."""
    chosen = []
    for pattern in patterns:
        wanted = "*".join(map(name_key, pattern.split("*")))
        found = [
            name
            for name in names
            if any(
                fnmatchcase(name_key(n), wanted) for n in (name, "".join(name.split(LINK)[::-1]))
            )
        ]
        if not found:
            raise InputError(f"There is no outcome {pattern!r}. {choices(pattern, names)}")
        chosen += found
    return chosen
