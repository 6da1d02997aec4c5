"""Checks that each ID in a table stands for one animal, on which every default test rests.

IDs that start again in each group look just like a crossover, and so does one row in the wrong
group. Either would turn a test between animals into one within them.
"""

import pandas as pd

from behaviour.errors import InputError
from behaviour.readers.user_columns import as_text, disagree, is_text, place, without_marks
from behaviour.readers.user_tables import animal_headings, column_name, table_name
from behaviour.statistics.formula import Formula
from behaviour.statistics.layout import factor_columns
from behaviour.statistics.variables import Codes, constant_within, count, group_codes

_NEVER_CHANGE = ("sex", "gender", "genotype", "strain", "litter", "cohort")
_TIME_WORDS = {
    *("time", "timepoint", "date", "started", "day", "week", "month", "session", "visit"),
    *("period", "phase", "stage", "block", "trial", "run"),
}
_FILLER_WORDS = {"id", "no", "nr", "num", "number", "of", "point", "test", "training"}
_TIME_LABELS = {"pre", "post", "before", "after", "baseline"}
# A factor that changes in no more than this share of the animals belongs to the animal.
_LARGEST_SHARE_OF_SLIPS = 0.25
_OWN_RANDOM_PART = "write the random part yourself, as in + (1 | animal)"


def check_identity(
    rows: pd.DataFrame,
    formula: Formula,
    *,
    each: str | None = None,
    strict: bool = True,
    crossovers: bool = True,
) -> list[str]:
    """Notes on the animals that are in more than one group.

    An animal that changes where the table says that animals do not is refused, if `strict` and the
    formula leaves the random part to us. `crossovers` asks for a note on each factor that changes
    in most animals, which is needed unless the IDs have been checked against a list of animals.
    Each value of the column `each` gets a model of its own, so IDs may start again in those.
    """
    strict = strict and not formula.random
    if not formula.random and (note := _doubtful_heading(rows, strict)):
        return [note]
    if not (unit := _animal_columns(formula)) or not set(unit) <= set(rows):
        return []
    notes, is_named = [], rows[unit].notna().all(axis="columns")
    if not is_named.all():
        notes.append(
            f"{place(rows[unit[-1]], rows.index[~is_named][0])}: the animal's ID is missing, in "
            f"{(~is_named).sum()} of the rows. A model with a term for the animal leaves them out."
        )
    rows = rows[is_named]
    animals = group_codes(rows, [*unit, each] if each else unit)
    predictors = [variable.column for variable in formula.predictors]
    of_animal = [name for name in rows if column_name(name) in (*_NEVER_CHANGE, "group")]
    factors = factor_columns(formula, rows)
    for name in dict.fromkeys([*predictors, *of_animal]):
        if _is_time(rows[name]):
            continue
        conflict, changing = _changes(rows, unit, animals, name, name in (*factors, *of_animal))
        if conflict and strict:
            raise InputError(
                f"{conflict} If a row is wrong, correct it. If IDs start again in each {name}, "
                f"give each animal an ID of its own. If animals really change {name}, "
                f"{_OWN_RANDOM_PART}."
            )
        if conflict:
            notes.append(f"{conflict} Its rows are taken as those of one animal.")
        elif changing and crossovers and name in factors:
            notes.append(
                f"{changing} of the animals have rows in more than one {name}, so it is tested "
                f"within animals, as in a crossover. If IDs start again in each {name}, this test "
                "is wrong: give each animal an ID of its own."
            )
    return notes


def _doubtful_heading(rows: pd.DataFrame, strict: bool) -> str | None:
    """A note if no column names the animal. Two that name it differently are refused."""
    headings = [name for name in animal_headings(rows.columns) if rows[name].notna().any()]
    if not headings:
        return (
            "No column names the animal, so each row counts as a different animal. If animals "
            "have several rows, head their IDs `animal`."
        )
    ids = {name: without_marks(rows[name]).str.casefold() for name in headings}
    codes = {name: pd.factorize(cells, use_na_sentinel=False)[0] for name, cells in ids.items()}
    is_copy = len(headings) > 1 and ids[headings[0]].equals(ids[headings[1]])
    taken, *others = headings[1:] if is_copy else headings
    if taken == "animal" and ids[taken].nunique() > 1:
        return None
    for other in others:
        a, b = codes[taken], codes[other]
        numbers_rows = column_name(other) == "id" and ids[other].is_unique and a.any()
        if strict and not numbers_rows and not (constant_within(a, b) and constant_within(b, a)):
            raise InputError(
                f"{table_name(rows)}: either {taken!r} or {other!r} could name the animal, and "
                f"they group the rows differently. Rename the one that does not, or "
                f"{_OWN_RANDOM_PART}."
            )
    return None


def _animal_columns(formula: Formula) -> list[str]:
    """The columns that the model tells animals apart by: litter and animal in `litter/animal`."""
    if not formula.random:
        return ["animal"]
    groups = [term.group for term in formula.random if animal_headings(term.group)]
    return min(map(list, groups), key=len, default=[])


def _is_time(cells: pd.Series) -> bool:
    words = set(column_name(str(cells.name)).split("_")) - _FILLER_WORDS
    if words and words <= _TIME_WORDS:
        return True
    labels = cells.dropna().drop_duplicates().head(len(_TIME_LABELS) + 1)
    return len(labels) > 0 and set(as_text(labels).str.casefold()) <= _TIME_LABELS


def _changes(
    rows: pd.DataFrame, unit: list[str], animals: Codes, name: str, is_factor: bool
) -> tuple[str | None, int]:
    """A sentence on a change within an animal that cannot be meant, and how many animals change."""
    cells = without_marks(rows[name]) if is_text(rows[name]) else rows[name]
    known = cells.notna().to_numpy()
    rows, cells, animals = rows[known], cells[known], animals[known]
    if constant_within(pd.factorize(cells)[0], animals):
        return None, 0
    animal = pd.Series(animals, index=rows.index)
    counts = pd.DataFrame({"animal": animal, "label": cells}).value_counts().reset_index()
    commonest = counts.drop_duplicates("animal").set_index("animal")["label"]
    usual = commonest.reindex(animals).set_axis(rows.index)
    differs = disagree(cells, usual, name) if is_text(cells) else cells != usual
    if not differs.any():
        return None, 0
    changing = animal[differs].unique()
    if not is_factor:  # A measurement that was taken once says nothing on whether it changes.
        commonest = commonest[animal[animal.duplicated()].unique()]
    few = len(changing) <= max(1, _LARGEST_SHARE_OF_SLIPS * len(commonest))
    n_changing, n_animals = (count(group_codes(part, unit)) for part in (rows[differs], rows))
    if column_name(name) in _NEVER_CHANGE:
        why = f"an animal has only one {name}"
    elif few and commonest.drop(changing).nunique() > 1:
        why = f"{name} changes in only {n_changing} of the {n_animals} animals"
    elif column_name(name) == "group" and not _one_at_a_time(rows, unit, name):
        why = f"{n_changing} of the {n_animals} animals are in more than one {name}"
    else:
        return None, n_changing
    at = int(differs.to_numpy().argmax())
    who = " ".join(as_text(rows[column]).iloc[at] for column in unit)
    here, elsewhere = as_text(cells).iloc[at], as_text(usual).iloc[at]
    return (
        f"{place(cells, rows.index[at])}: the animal {who} has {here!r} here and "
        f"{elsewhere!r} in other rows, and {why}."
    ), n_changing


def _one_at_a_time(rows: pd.DataFrame, unit: list[str], name: str) -> bool:
    """Whether the table has times, and no animal is in two groups at one of them."""
    times = [column for column in rows if column != name and _is_time(rows[column])]
    occasions = group_codes(rows, [*unit, *times])
    return bool(times) and constant_within(group_codes(rows, [name]), occasions)
