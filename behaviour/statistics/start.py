"""Starting values for the variances, from a short statsmodels fit."""

import warnings
from collections.abc import Sequence

import numpy as np

from behaviour.statistics.random_effects import Component
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import Codes

# The exact steps that follow cost far less than statsmodels' own, so it gets a small share.
MAX_ITERATIONS = 2
MAX_BLOCKS = 6
MAX_ROWS = 200
_SMALLEST_SHARE = 0.05


def even_start(components: Sequence[Component]) -> list[Array]:
    """A unit variance, shared equally between the random effects and the residual."""
    share = 1 / (1 + sum(component.size for component in components))
    return [share * np.eye(size) for size in (*(c.size for c in components), 1)]


def statsmodels_start(
    components: Sequence[Component], block_of_row: Codes, residuals: Array
) -> list[Array]:
    """A covariance for each component and the residual, from standardised OLS residuals.

    MixedLM can crash, stall, or report success at a wrong point. None of that matters to a
    starting value, so whatever goes wrong gives the even start.
    """
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            variances = _fit_variances(components, block_of_row, residuals)
    except Exception:
        return even_start(components)
    if not (np.isfinite(variances).all() and variances.sum() > 0):
        return even_start(components)
    shares = np.maximum(variances / variances.sum(), _SMALLEST_SHARE)
    return [np.diag(part) for part in np.split(shares, np.cumsum([c.size for c in components]))]


def _fit_variances(components: Sequence[Component], block_of_row: Codes, y: Array) -> Array:
    from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec

    warnings.simplefilter("ignore")  # After the import, which turns its own warnings on.
    blocks = np.unique(np.linspace(0, block_of_row.max(), MAX_BLOCKS).astype(int))
    members = [np.flatnonzero(block_of_row == b)[: MAX_ROWS // len(blocks)] for b in blocks]
    matrices = [
        [
            (c.groups[rows, None] == np.unique(c.groups[rows])) * column[rows, None]
            for rows in members
        ]
        for c in components
        for column in c.columns.T
    ]
    labels = [[list(range(matrix.shape[1])) for matrix in effect] for effect in matrices]
    effects = VCSpec([str(index) for index in range(len(matrices))], labels, matrices)
    rows = np.concatenate(members)
    model = MixedLM(y[rows], np.ones((len(rows), 1)), block_of_row[rows], exog_vc=effects)
    fit = model.fit(method="lbfgs", maxiter=MAX_ITERATIONS)
    return np.append(fit.vcomp, fit.scale)
