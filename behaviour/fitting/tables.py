"""Fits as long tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from behaviour.fitting.units import KEYS, Unit

IDENTITY = ("fit_id", *KEYS, "session", "model", "method", "unit")
_NUMBERS = (
    *("n_trials", "n_parameters", "log_likelihood", "max_log_likelihood"),
    *("aic", "bic", "pseudo_r2", "held_out_log_likelihood"),
)
# Columns that only some methods, or only studies, add.
_OPTIONAL = ("role", "ibic", "converged", "analysis")


class Fitted(NamedTuple):
    unit: Unit
    model: str
    method: str
    summary: dict[str, Any]  # as `behaviour.fitting.methods.summarise` gives it

    @property
    def id(self) -> str:
        return f"{self.unit.id}:{self.model}:{self.method}"

    @property
    def estimates(self) -> dict[str, float]:
        return {row["parameter"]: row["estimate"] for row in self.summary["parameters"]}


def fit_tables(
    fitted: Sequence[Fitted], roles: Sequence[str | None] | None = None
) -> dict[str, pd.DataFrame]:
    """`fits`, `fit_sessions` and `parameters`. The session factors come last in each row.

    `roles`, one for each fit, becomes a column. An estimate that is only its prior has none.
    """
    own = pd.DataFrame(
        {
            "fit_id": each.id,
            "model": each.model,
            "method": each.method,
            "unit": each.unit.kind,
            "unit_id": each.unit.id,
            "n_sessions": len(each.unit.session_ids),
            **dict.fromkeys(_NUMBERS),
            **each.summary,
        }
        for each in fitted
    ).drop(columns="parameters")
    own = own.astype(
        {"beats_baseline": "boolean", "pseudo_r2": float, "held_out_log_likelihood": float}
    )
    described = pd.DataFrame(each.unit.columns for each in fitted).astype({"session": "Int64"})
    factors = covariates_and_text(described.drop(columns=[*KEYS, "session"]))
    own = pd.concat([own, described[[*KEYS, "session"]]], axis="columns")
    identity = list(IDENTITY)
    if roles is not None:
        own["role"] = pd.array(roles, dtype="str")
        identity.append("role")
    own = own[[*identity, *own.columns.drop(identity)]]

    rows = [row for each in fitted for row in each.summary["parameters"]]
    of_fit = own.index.repeat([len(each.summary["parameters"]) for each in fitted])
    estimates = pd.DataFrame(rows, index=of_fit).astype({"std.error": float})
    parameters = own[identity].join(estimates, how="right").join(own["beats_baseline"])
    if roles is not None:
        # A grid's estimate stays as the thesis would have had it.
        is_prior = ~parameters["informed"] & (parameters["method"] != "grid")
        parameters["role"] = parameters["role"].mask(is_prior.to_numpy())
    factors = _named_apart(factors, {*own.columns, *parameters.columns, *_OPTIONAL})
    members = [(each.id, session) for each in fitted for session in each.unit.session_ids]
    return {
        "fits": own.join(factors),
        "fit_sessions": pd.DataFrame(members, columns=["fit_id", "session_id"]),
        "parameters": parameters.join(factors).reset_index(drop=True),
    }


def covariates_and_text(columns: pd.DataFrame) -> pd.DataFrame:
    """Units' columns with the covariates as floats, and all the others as text."""
    return columns.astype({name: "str" for name in columns if columns[name].dtype.kind != "f"})


def _named_apart(factors: pd.DataFrame, taken: set[str]) -> pd.DataFrame:
    """A factor that has the name of one of our columns gets `_factor` after it."""
    names = {}
    for name in taken.intersection(factors.columns):
        names[name] = f"{name}_factor"
        while names[name] in factors:
            names[name] += "_factor"
    return factors.rename(columns=names)


def with_likelihood(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The `parameters` table of `fit_tables`, with each fit's log-likelihood."""
    return tables["parameters"].join(tables["fits"].set_index("fit_id")["log_likelihood"], "fit_id")


def stack(parts: Iterable[Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Tables of the same name, one below the other."""
    named: dict[str, list[pd.DataFrame]] = {}
    for part in parts:
        for name, table in part.items():
            named.setdefault(name, []).append(table)
    return {
        name: pd.concat([each for each in tables if len(each)] or tables, ignore_index=True)
        for name, tables in named.items()
    }
