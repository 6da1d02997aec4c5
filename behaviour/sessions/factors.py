"""The factors that files give their sessions, such as dose or sex."""

from collections.abc import Callable, Collection, Sequence

import pandas as pd

from behaviour.errors import InputError
from behaviour.sessions.status import is_ok, set_aside

# While the rules work on a table, this prefix keeps a factor apart from their own columns.
FACTOR = "factor "
# What cannot change between one animal's sessions.
FIXED_TRAITS = ("sex", "genotype", "strain", "litter")
# Columns of the tables of fits and statistics, which repeat each session's factors.
RESULT_COLUMNS = (
    "fit_id", "unit_id", "unit", "model", "method", "role", "parameter", "estimate", "scale",
    "outcome", "value", "n_trials", "n_sessions", "n_parameters", "log_likelihood",
    "max_log_likelihood", "aic", "bic", "pseudo_r2", "at_bound",
)  # fmt: skip


def check_factor_names(names: Sequence[str], taken: Collection[str]) -> None:
    """Refuse a factor that would replace a column of the results, or one of `taken`."""
    for name in names:
        if name in taken or name in RESULT_COLUMNS or names.count(name) > 1:
            raise InputError(
                f"The session factor {name!r} has the name of another column or factor. "
                "Rename it in its protocol or in the factor table."
            )


def renamed_factor(name: str, taken: Collection[str]) -> str:
    """The name that a factor goes by where one of our columns has its own: `session_block`."""
    while name in taken:
        name = f"session_{name}"
    return name


def set_aside_unlike_animals_table(
    sessions: pd.DataFrame,
    animals: pd.DataFrame,
    disagree: Callable[[pd.Series, pd.Series, str], pd.Series],
) -> pd.DataFrame:
    """Where a file also says what the animals table says, such as sex, the two must agree."""
    for name in animals.columns.drop("animal"):
        if FACTOR + name in sessions:
            written = sessions[FACTOR + name]
            listed = sessions["animal"].map(animals.set_index("animal")[name])
            differs = disagree(written, listed, name)
            fields = {"factor": name, "written": written, "listed": listed.astype("str")}
            sessions = set_aside(sessions, differs, "animals_table_differs", **fields)
    return sessions


def set_aside_changed_traits(sessions: pd.DataFrame) -> pd.DataFrame:
    """An animal that is female in one file and male in another is two animals, or a slip."""
    for name in FIXED_TRAITS:
        if FACTOR + name in sessions:
            values = sessions[FACTOR + name].where(is_ok(sessions))
            differs = values.groupby(sessions["animal"]).transform("nunique") > 1
            differs &= ~sessions["accepted"]
            fields = {"factor": name, "animal": sessions["animal"]}
            sessions = set_aside(sessions, differs, "trait_changes", **fields)
    return sessions
