"""The Bayes factor of an effect: a hierarchical model against itself without that effect.

The second model is made from the first, and not from a second formula. So both have the same
units, the same random terms and the same priors, and differ in that effect alone.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from behaviour.errors import InputError
from behaviour.fitting.hierarchical.analysis import HierarchicalModel
from behaviour.fitting.hierarchical.bridge import Evidence
from behaviour.statistics.formula import parse_formula, term_name
from behaviour.statistics.variables import choices


class Effect(NamedTuple):
    term: int  # its place among the design's terms
    name: str
    parameters: tuple[str, ...]


def read_effect(analysis: HierarchicalModel, text: str) -> Effect:
    """`dose` is that term in every parameter that varies, and `kappa ~ dose` in kappa alone."""
    hierarchy, names = analysis.hierarchy, analysis.model.names
    design, formula = hierarchy.design, parse_formula(text, [*hierarchy.design.rows, *names])
    asked = [term for term in formula.fixed if term]
    if len(asked) != 1 or formula.random:
        raise InputError(
            f"A Bayes factor is of one fixed term, such as dose, sex:dose or kappa ~ dose, and "
            f"{text!r} is not."
        )
    terms = [each.variables for each in design.fixed.terms]
    wanted = {variable.column for variable in asked[0]}
    found = [i for i, term in enumerate(terms) if {each.column for each in term} == wanted]
    if len(found) > 1:
        found = [i for i in found if set(terms[i]) == set(asked[0])]
    if not found:
        known = [term_name(term) for term in terms if term]
        name = term_name(asked[0])
        raise InputError(
            f"The formula has no term {name} for a Bayes factor. {choices(name, known)}"
        )
    name = term_name(terms[found[0]])
    if hierarchy.n_means > 1:
        raise InputError(
            'With priors = "thesis" each group has a prior of its own, so no model differs from '
            f'it in {name} alone. Use priors = "weak" for a Bayes factor.'
        )
    own = np.eye(len(design.fixed.kept))[design.fixed.term_of_column == found[0]]
    if reason := next(filter(None, design.reasons(own)), None):
        raise InputError(f"There is no Bayes factor of {name}, which is {reason}.")
    varying = tuple(each for each, free in zip(names, hierarchy.free[-1], strict=True) if free)
    parameters = (formula.response.column,) if formula.response else varying
    if not parameters or parameters[0] not in varying:
        raise InputError(
            f"{text!r} has no Bayes factor in {analysis.model.name}, where the formula applies to "
            f"{', '.join(varying) or 'no parameter'}."
        )
    return Effect(found[0], name, parameters)


def without(analysis: HierarchicalModel, effect: Effect) -> HierarchicalModel:
    """The same model with the effect at 0."""
    hierarchy = analysis.hierarchy
    fixed = hierarchy.design.fixed
    is_own = fixed.term_of_column[fixed.kept] == effect.term
    # With the term last, the columns before it span the model without it. The effects' prior is
    # the same in any orthonormal basis, so this changes nothing else.
    basis = np.linalg.qr(fixed.matrix[:, fixed.kept][:, np.argsort(is_own, kind="stable")])[0]
    dropped = np.outer(np.sort(is_own), np.isin(analysis.model.names, effect.parameters))
    smaller = replace(
        hierarchy,
        columns=np.ascontiguousarray(basis / basis[0, 0]),
        free=hierarchy.free & ~dropped,
        priors=hierarchy.priors[~dropped[hierarchy.free]],
    )
    return replace(analysis, hierarchy=smaller)


def bayes_factor_row(
    effect: Effect, full: Evidence, null: Evidence, converged: bool
) -> dict[str, Any]:
    """A row of `posterior_bayes_factors`. `converged` is whether both fits did."""
    log_factor = full.log_marginal_likelihood - null.log_marginal_likelihood
    return {
        "term": effect.name,
        "parameters": " ".join(effect.parameters),
        "bayes_factor": float(np.exp(min(log_factor, 700.0))),
        "log_bayes_factor": log_factor,
        "log_bayes_factor_error": float(np.hypot(full.error, null.error)),
        "reliable": converged and full.reliable and null.reliable,
        "converged": converged,
    }
