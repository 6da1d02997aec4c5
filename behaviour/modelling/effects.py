"""Tests of a design's effects on a model's parameters, for `behaviour.fit` and for a study."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.units import MIN_EM_UNITS, Unit
from behaviour.modelling.executor import Call, Executor
from behaviour.modelling.specs import ModelSpec
from behaviour.names import suggestion

if TYPE_CHECKING:
    from behaviour.statistics.analysis import MixedModels
    from behaviour.statistics.formula import Formula

ParameterTests = Literal["auto", "population", "estimates"]
# (model, kind of unit) -> the model, and the units that it was fitted to
FindUnits = Callable[[str, str], tuple[ModelSpec, Sequence[Unit]]]

OWN_ESTIMATE = "own_estimate"  # the column that keeps the estimate beside its pseudo-value
MAX_UNITS_OF_AN_ANIMAL = 24
_OF_AN_ESTIMATE = ["parameter", "estimate", "scale", "n_trials"]
_APART = (
    "Each condition was fitted as if the others had not happened, which can pass for an effect."
)
_UNSETTLED = (
    "The population's mean was still moving at the last iteration of its fit, so treat tests of "
    "its poorly identified parameters with care."
)


@dataclass(frozen=True)
class Comparisons:
    """What `behaviour.fit` is asked to test."""

    formula: str | None = None
    animals: Any = None
    contrasts: str | Sequence[str] = ()
    parameter_tests: ParameterTests = "auto"
    clusters: Sequence[str] = ()

    def checked_formula(self, columns: Sequence[str]) -> str:
        """The formula from its tilde on. `columns` are those that the sessions have."""
        from behaviour.statistics.formula import parse_formula

        formula = parse_formula(self.formula or "1", columns)
        text = "~ " + (self.formula or "1").rpartition("~")[2].strip()
        if formula.response:
            raise InputError(f"The formula applies to every parameter. Write it as {text}.")
        if "session" in formula.columns and "session" not in columns:
            raise InputError(
                "Each fit pools an animal's sessions, so the formula cannot name `session`. For "
                "the effect of a period, give the sessions a factor such as `week`."
            )
        lacking = [name for name in formula.columns if name not in columns]
        if lacking and self.animals is None:
            raise InputError(
                f"The sessions have no factor {lacking[0]!r}.{suggestion(lacking[0], columns)} "
                "Give a table of `animals` for their groups, or a factor table or a protocol for "
                "the sessions' own."
            )
        return text


class ValuesToTest(NamedTuple):
    rows: pd.DataFrame
    in_population: bool  # whether any are pseudo-values
    cautions: list[str]


def values_to_test(
    rows: pd.DataFrame,
    estimates: pd.DataFrame,
    formula: "Formula",
    how: ParameterTests,
    find_units: FindUnits,
    executor: Executor,
    name: str,
) -> ValuesToTest:
    """The rows, with the population's pseudo-values wherever the estimates would mislead.

    `rows` are those of the `parameters` table that are tested, with the formula's columns and the
    estimate as `value`. `estimates` is that whole table, with each fit's `n_trials`. `name` tells
    this analysis from others.
    """
    from behaviour.statistics.shrinkage import CAUSES, find_shrinkage

    parts, cautions, in_population = [], [], False
    # In `rows`, a user's column may have taken one of these names.
    jobs = estimates.drop_duplicates("fit_id").set_index("fit_id")[["model", "method", "unit"]]
    by_job = [rows["fit_id"].map(jobs[name]) for name in jobs]
    for (model, method, kind), own in rows.groupby(by_job, sort=False):
        # An analysis of one parameter gets the same test of it as an analysis of all.
        fits = own.drop_duplicates("fit_id").drop(columns=_OF_AN_ESTIMATE, errors="ignore")
        fits = fits.merge(estimates[["fit_id", *_OF_AN_ESTIMATE]]).assign(method=method, unit=kind)
        cause = find_shrinkage(fits, formula)
        is_wanted = how == "population" or (how == "auto" and cause is not None)
        obstacle = _obstacle(own, formula, str(method)) if is_wanted else None
        if not is_wanted or obstacle or not _has_design(own, formula):
            parts.append(own)
            if cause or obstacle:
                said = ["The animals' own estimates are tested.", obstacle, cause and CAUSES[cause]]
                cautions.append(" ".join(filter(None, said)))
            continue
        spec, units = find_units(str(model), str(kind))
        if (
            cause == "conditions"
            and spec.model.links_sessions
            and not any(u.history for u in units)
        ):
            cautions.append(_APART)
        ids = own["fit_id"].str.removesuffix(f":{model}:{method}")
        given = own[["parameter", "value", "scale", *formula.columns]].assign(unit_id=ids)
        arguments = {"spec": spec, "units": units, "rows": given, "formula": formula}
        call = Call(f"fit the population of {name} by {model} {method} {kind}", _fit, arguments)
        (done,) = executor.execute("fit the population", [call])
        if done.error:
            raise InputError(f"The population could not be fitted: {done.error}")
        values, converged = done.value
        parts.append(own.assign(**{OWN_ESTIMATE: own["value"], "value": values}))
        in_population = True
        if not converged:
            cautions.append(_UNSETTLED)
        if len(lost := own["outcome"][own["value"].notna() & pd.isna(values)].unique()):
            cautions.append(
                f"The choices of some groups or conditions say too little about {', '.join(lost)} "
                "to estimate a mean, so those are left out of its tests."
            )
    return ValuesToTest(pd.concat(parts).loc[rows.index], in_population, cautions)


def _obstacle(rows: pd.DataFrame, formula: "Formula", method: str) -> str | None:
    """Why the population cannot be fitted."""
    fits = rows.dropna(subset=formula.columns).drop_duplicates("fit_id")
    if method == "grid":
        return "They are from the grid, which has no population."
    if fits["animal"].nunique() < MIN_EM_UNITS:
        return f"A population needs at least {MIN_EM_UNITS} animals."
    if max(Counter(fits["animal"]).values()) > MAX_UNITS_OF_AN_ANIMAL:
        return f"A population takes up to {MAX_UNITS_OF_AN_ANIMAL} fits of one animal."
    return None


def _has_design(rows: pd.DataFrame, formula: "Formula") -> bool:
    """If not, the mixed model will say why."""
    from behaviour.statistics.design import build_design

    fits = rows.dropna(subset=formula.columns).drop_duplicates("fit_id")
    try:
        build_design(fits, replace(formula, random=()))
    except InputError:
        return False
    return True


def _fit(spec: ModelSpec, units: Sequence[Unit], rows: pd.DataFrame, formula: "Formula") -> Any:
    from behaviour.modelling.population import population_values

    return population_values(spec.model, units, rows, formula)


def compare_parameters(
    parameters: pd.DataFrame, asked: Comparisons, find_units: FindUnits, executor: Executor
) -> "MixedModels":
    """The mixed models of one job's `parameters`, which have each fit's `n_trials`."""
    from behaviour.statistics.analysis import Analysis, analyse
    from behaviour.statistics.layout import confounding_notes
    from behaviour.statistics.means import parse_comparison
    from behaviour.statistics.model_input import read_model_input

    text, how = asked.checked_formula(list(parameters)), asked.parameter_tests
    given = read_model_input(
        parameters, text, join=asked.animals, clusters=asked.clusters, has_choices=True
    )
    formula = given.formula
    tested = values_to_test(given.rows, parameters, formula, how, find_units, executor, "the fits")
    texts = [asked.contrasts] if isinstance(asked.contrasts, str) else asked.contrasts
    comparisons = tuple(parse_comparison(each, list(given.rows)) for each in texts)
    analysis = Analysis(formula, comparisons=comparisons or None, clusters=tuple(asked.clusters))
    results = analyse(tested.rows, analysis, each=given.each)
    failed = results.models.dropna(subset="reason")
    if not results.formulas:
        raise InputError(failed["reason"].iloc[0])
    notes = (
        *tested.cautions,
        *(f"{row.outcome} is not tested: {row.reason}" for row in failed.itertuples()),
        *given.notes,
        *results.models["notes"].dropna().unique(),
        *confounding_notes(results.rows, formula),
    )
    for note in notes:
        executor.note(note)
    return replace(results, notes=notes)
