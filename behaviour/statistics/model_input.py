"""From a table as a person has it, or as `fit` and `measures` give it, to a model's rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from behaviour.errors import InputError
from behaviour.names import find_name, is_cluster_heading, listing
from behaviour.readers.user_columns import (
    as_ids,
    as_labels,
    as_numbers,
    as_predictor,
    as_text,
    find_label,
    is_text,
    lone_misspelling,
    without_marks,
)
from behaviour.readers.user_tables import (
    TableSource,
    animal_headings,
    animal_ids,
    join_agreeing,
    read_user_table,
    table_name,
    with_known_animals,
    with_spellings,
)
from behaviour.statistics.formula import Formula, Variable, parse_formula
from behaviour.statistics.identity import check_identity
from behaviour.statistics.layout import UNIT_COLUMNS
from behaviour.statistics.long_table import MEASURES, PARAMETERS, LongTable
from behaviour.statistics.model import response_of
from behaviour.statistics.selection import (
    Where,
    from_long,
    matching,
    naming_columns,
    usual_rows,
    without_shrunk,
)
from behaviour.statistics.shrinkage import CAUSES, find_shrinkage
from behaviour.statistics.variables import choices, require_columns, with_levels

# Two tables that both have one of these must agree on it, whether or not a formula names it.
ANIMAL_TRAITS = ("sex", "litter", "cohort")
_YES_OR_NO = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class ModelInput:
    """Typed rows and their formula. `each` is the column whose values are modelled one by one."""

    rows: pd.DataFrame
    formula: Formula
    each: str | None
    notes: list[str]


def read_model_input(
    source: TableSource,
    formula_text: str,
    *,
    each: str | None = None,
    where: Where | None = None,
    levels: Mapping[str, Sequence[str]] | None = None,
    join: TableSource | None = None,
    strict: bool = True,
    clusters: Sequence[str] = (),
    binary: bool = False,
    has_choices: bool = False,
) -> ModelInput:
    """The rows that `lme` and `power` model. `lme` describes the arguments.

    Unless `strict`, an animal that is in two groups gets a note in place of a refusal. With
    `binary`, the outcome may be written as true and false, or as yes and no. A caller that
    `has_choices` behind these estimates deals with crossovers and shrinkage itself.
    """
    where, levels, split = dict(where or {}), levels or {}, [each] if each else []
    table, animals, formula = _read_tables(
        source, formula_text, join, [*where, *levels, *split, *clusters]
    )
    if table.empty:
        raise InputError(f"{table_name(table)} has no rows to analyse.")
    table, unlike = without_shrunk(table, where), naming_columns(list(table.columns))
    table, animals = _selected(table, animals, where, exact=unlike)
    if long := _asked_by_outcome(table, formula):
        table, formula, each = _outcomes_of(table, long, formula, each, where)
    outcome = "value" if long and not formula.response else response_of(formula)[0]
    modelled = [*formula.columns, *split]
    if long and not formula.response:
        modelled += [str(long.outcome), *long.qualifiers]
    _refuse_mixture(table, [name for name in unlike if name not in modelled])
    notes = [note for part in (table, animals) for note in _mark_notes(part, formula)]
    labels = [name for name in (*levels, *split) if name not in unlike]
    if binary and outcome in table:
        table = table.assign(**{outcome: as_binary(table[outcome])})
    rows = _typed_and_joined(table, animals, formula, [outcome], labels, clusters)
    require_columns(rows, [*formula.columns, *levels, *split, *clusters])
    for column, order in levels.items():
        rows[column] = _in_order(rows[column], order)
    apart = split[0] if split and split[0] not in unlike else None
    notes += check_identity(
        rows[rows[outcome].notna()], formula, each=apart, strict=strict, crossovers=not has_choices
    )
    notes += _spelling_notes(rows, formula) + _scale_notes(rows, formula, long)
    if not has_choices and (cause := find_shrinkage(rows, formula)):
        notes.append(
            f"{CAUSES[cause]} Give the formula to `fit` instead, which tests it in the population."
        )
    if split and (n_blank := rows[split[0]].isna().sum()):
        notes.append(f"{n_blank} of the rows have no {split[0]}, and are in no model.")
    return ModelInput(rows, formula, each, list(dict.fromkeys(notes)))


def with_predictors(
    rows: pd.DataFrame, formula: str, animals: TableSource | None = None
) -> pd.DataFrame:
    """`rows` with the formula's columns typed, and with those of a table of `animals` if given."""
    table, of_animals, parsed = _read_tables(rows, formula, animals, [])
    return _typed_and_joined(table, of_animals, parsed).set_axis(rows.index)


def as_binary(cells: pd.Series) -> pd.Series:
    """The cells with 1 for true or yes, and 0 for false or no."""
    if not is_text(cells):
        return cells
    return cells.str.strip().str.casefold().map(_YES_OR_NO).fillna(cells).astype(cells.dtype)


def typed(
    table: pd.DataFrame,
    formula: Formula,
    numeric: Iterable[str] = (),
    labels: Iterable[str] = (),
    clusters: Iterable[str] = (),
) -> pd.DataFrame:
    """`table` with each column that a model uses read as the model needs it.

    The columns `numeric` are numbers, and `labels` are factors. IDs, those of `clusters` too, stay
    text, so that 007 and 7 are two animals. Any other predictor is a covariate if it holds numbers.
    """
    numeric = list(numeric)
    require_columns(table, numeric)
    numeric += [name for name in formula.exposures if name in table]
    clusters = [*clusters, *filter(is_cluster_heading, table.columns)]
    labels = {*labels, *(v.column for v in formula.variables if v.function == "factor")}
    predictors = {variable.column for variable in formula.variables}
    ids = {"litter", *clusters, *animal_headings(table.columns)}
    columns = {name: as_numbers(table[name]) for name in numeric}
    for name in dict.fromkeys([*UNIT_COLUMNS, *clusters, *formula.columns, *sorted(labels)]):
        if name not in table or name in numeric:
            continue
        cells = table[name]
        if isinstance(cells.dtype, pd.CategoricalDtype):
            continue
        if name == "timepoint":
            columns[name] = as_labels(as_text(cells))
        elif name in ids or name not in (*predictors, *labels):
            columns[name] = as_ids(cells)
        elif name in labels:
            columns[name] = as_labels(cells)
        else:
            columns[name] = as_predictor(cells, columns.get("animal"))
    return table.assign(**columns)


def with_tidy_labels(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """`table` with one spelling for each label of these columns, so that a filter finds all."""
    ids = {"litter", *animal_headings(table.columns)}
    texts = [name for name in names if name in table and is_text(table[name])]
    return table.assign(**{n: (as_ids if n in ids else as_labels)(table[n]) for n in texts})


def _read_tables(
    source: TableSource, formula_text: str, join: TableSource | None, others: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None, Formula]:
    """The table, the table of animals and the formula, with each column spelt as it is named."""
    try:
        likely = _named_columns(parse_formula(formula_text))
    except InputError:  # A formula with unusual names can be read only once the header is found.
        likely = []
    tables = [read_user_table(each, likely) for each in (source, join) if each is not None]
    formula = parse_formula(formula_text, [name for table in tables for name in table.columns])
    table, *joined = (with_spellings(each, [*_named_columns(formula), *others]) for each in tables)
    if not joined:
        return table, None, formula
    animals = joined[0].assign(animal=animal_ids(joined[0], once_each=True))
    return with_known_animals(table, animals), animals, formula


def _named_columns(formula: Formula) -> list[str]:
    return [*formula.columns, *([formula.response.column] if formula.response else [])]


def _selected(
    table: pd.DataFrame, animals: pd.DataFrame | None, where: Where, exact: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The rows that `where` keeps, and their animals. We wrote the `exact` columns ourselves."""
    of_animals = {
        name: wanted
        for name, wanted in where.items()
        if animals is not None and name in animals and name not in table
    }
    own = {name: wanted for name, wanted in where.items() if name not in of_animals}
    table = table.assign(**{n: without_marks(table[n]) for n in exact if is_text(table[n])})
    table = matching(with_tidy_labels(table, own.keys() - set(exact)), own)
    if animals is not None:
        animals = animals[animals["animal"].isin(table["animal"])]
        animals = matching(with_tidy_labels(animals, of_animals), of_animals)
        table = table[table["animal"].isin(animals["animal"])]
    return table, animals


def _asked_by_outcome(table: pd.DataFrame, formula: Formula) -> LongTable | None:
    """The kind of long table, if the formula names one of its outcomes or leaves them to us."""
    if formula.response and formula.response.column in table:
        return None
    for long in (PARAMETERS, MEASURES):
        if long.outcome in table and long.value in table:
            return long
    return None


def _outcomes_of(
    table: pd.DataFrame, long: LongTable, formula: Formula, each: str | None, where: Where
) -> tuple[pd.DataFrame, Formula, str | None]:
    """The rows and scales that a study would test: of the outcome that is named, or else of all."""
    for column, usual in usual_rows(long, where).items():
        if column in table and column not in formula.columns and column != each:
            is_usual = table[column].isna() if usual is None else table[column] == usual
            table = table[is_usual] if is_usual.any() else table
    table = table.assign(**{long.value: as_numbers(table[long.value])})
    if formula.response is None:
        if each not in (None, long.outcome):
            raise InputError(f"To fit each {each}, name one {long.outcome} left of the ~.")
        return from_long(table, long), formula, "outcome"
    name, names = formula.response.column, list(long.names(table).dropna().unique())
    if (found := find_name(names, name)) is None:
        raise InputError(f"There is no column or {long.outcome} {name!r}. {choices(name, names)}")
    table = table[long.names(table) == found]
    scale = table["scale"].iloc[0] if "scale" in table else "identity"
    function = formula.response.function or ("" if scale == "identity" else scale)
    formula = replace(formula, response=Variable(name, function))
    return table.assign(**{name: table[long.value]}), formula, each


def _refuse_mixture(table: pd.DataFrame, columns: Sequence[str]) -> None:
    """A model of every measure at once, as if they were repeats of one, would mean nothing."""
    for column in columns:
        if table[column].nunique(dropna=False) > 1:
            example = as_text(table[column]).fillna("NA").iloc[0]
            raise InputError(
                f"The rows hold more than one {column}. Choose one, as in --where "
                f"{column}={example}, or use --each {column}. In Python, those are the arguments "
                "`where` and `each`."
            )


def _typed_and_joined(
    table: pd.DataFrame,
    animals: pd.DataFrame | None,
    formula: Formula,
    numeric: Sequence[str] = (),
    labels: Sequence[str] = (),
    clusters: Sequence[str] = (),
) -> pd.DataFrame:
    """Each table is typed before the join, so that a faulty cell is named in its own file."""
    if animals is None:
        return typed(table, formula, numeric, labels, clusters)
    own = [name for name in numeric if name in table or name not in animals]
    table = typed(table, formula, own, labels, clusters)
    animals = typed(
        animals, formula, [name for name in numeric if name not in own], labels, clusters
    )
    source = animals.attrs.get("file", "the joined table")
    checked = [*formula.columns, *ANIMAL_TRAITS, *clusters]
    return join_agreeing(table, animals, "animal", checked, source)


def _in_order(column: pd.Series, order: Sequence[str]) -> pd.Series:
    known = list(with_levels(column).cat.categories)
    first = []
    for level in map(str, order):
        if (found := find_label(level, known)) is None:
            raise InputError(f"{column.name} has no level {level!r}. {choices(level, known)}")
        first.append(found)
    return with_levels(column, first)


def _mark_notes(table: pd.DataFrame | None, formula: Formula) -> list[str]:
    """A dash can be meant as "no treatment", so the reader is told that it was taken as missing."""
    notes = []
    for name in formula.columns:
        if table is not None and name in table and is_text(table[name]):
            distinct = as_text(table[name]).drop_duplicates()
            marks = distinct[without_marks(distinct).isna()].dropna()
            if len(marks := marks[~marks.isin(["", "NA"])]):
                notes.append(
                    f"In {name}, {listing(sorted(marks.unique()))} counts as a missing value. If "
                    "it stands for a group, give that group a name."
                )
    return notes


def _spelling_notes(rows: pd.DataFrame, formula: Formula) -> list[str]:
    """A label that is misspelt in all of one animal's rows would be tested as a group."""
    if "animal" not in rows:
        return []
    texts = [v.column for v in formula.predictors if is_text(rows[v.column])]
    doubts = (lone_misspelling(rows.drop_duplicates(["animal", name])[name]) for name in texts)
    return [doubt for doubt in doubts if doubt]


def _scale_notes(rows: pd.DataFrame, formula: Formula, long: LongTable | None) -> list[str]:
    if long or "scale" not in rows or (formula.response and formula.response.function):
        return []
    if not rows["scale"].isin(["log", "logit", "sqrt"]).any():
        return []
    return [
        "These values were tested as they are. A study tests each on its `scale`: for the same "
        "numbers, name the parameter left of the ~, or leave that side empty to test them all."
    ]
