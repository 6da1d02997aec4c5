"""Coordinates in which the posterior is close to a standard normal.

Plain non-centring suits a unit whose data say little, and centring one whose data say much. Here
each unit's likelihood is approximated by a Gaussian *site*. Level by level from the outside in,
a group's effects are then written as their approximate posterior mean, given the spreads and the
outer levels, plus their approximate posterior SD times a new coordinate. With empty sites that is
plain non-centring. The change of variables is exact, so poor sites cost speed and nothing else.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from behaviour.fitting.hierarchical.structure import Hierarchy, Level
from behaviour.statistics.scales import Array

Integers = NDArray[np.int64]


class Guess(NamedTuple):
    """Unit u has a log-likelihood near pull[u] · x − x · precision[u] · x / 2."""

    precision: Array  # (units, parameters, parameters)
    pull: Array  # (units, parameters)
    spreads: Array  # (levels, parameters)
    spread_errors: Array


class Frame(NamedTuple):
    """What the kernels need. A point holds the free coefficients, the spreads, then the effects."""

    columns: Array
    free: Integers  # places in the flattened coefficients
    priors: Array
    centre: Array  # free coefficients = centre + factor · coordinates
    factor: Array
    spread_scales: Array
    spread_centres: Array  # spread = width · softplus(centre + coordinate)
    spread_widths: Array
    constant: float  # of the log density
    first_group: Integers  # of each level, and then the number of groups
    groups: Integers  # (levels, units), numbered through all levels
    weights: Array
    # What the data say of each group's shift once the inner levels are integrated out: its
    # precision, and its pull less `coupling` (a CSR matrix) times the outer levels' sum.
    precision: Array
    pull: Array
    coupling_starts: Integers
    coupling_places: Integers
    coupling: Array

    @property
    def n_top(self) -> int:
        """The coordinates of the group level."""
        return len(self.free) + self.spread_centres.size

    @property
    def size(self) -> int:
        return self.n_top + self.pull.size


def guess_from_draws(x: Array, gradients: Array, spreads: Array) -> Guess:
    """Sites from regressing the likelihood's gradient on x, both (draws, units, parameters).

    That is its mean curvature over the posterior, which suits a skewed one better than the mode's.
    """
    offsets = (x - x.mean(axis=0)).transpose(1, 2, 0)
    slopes = np.linalg.pinv(offsets @ offsets.mT, hermitian=True) @ offsets
    precision = without_negative_curvature(-slopes @ gradients.transpose(1, 0, 2))
    pull = gradients.mean(axis=0) + np.einsum("ujk,uk->uj", precision, x.mean(axis=0))
    return Guess(precision, pull, spreads.mean(axis=0), spreads.std(axis=0) + 1e-6)


def without_negative_curvature(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
    return (vectors * np.maximum(values, 0)[:, None, :]) @ vectors.mT


def build_frame(hierarchy: Hierarchy, guess: Guess) -> Frame:
    levels, k = hierarchy.levels, guess.pull.shape[1]
    precision, pull = sparse.csr_array(sparse.block_diag(guess.precision)), guess.pull.ravel()
    blocks, pulls, couplings = [], [], []
    for level, spreads in zip(levels[::-1], guess.spreads[::-1], strict=True):
        incidence = _incidence(level, k)
        coupling = sparse.csr_array(incidence.T @ precision)
        own, own_pull = sparse.csr_array(coupling @ incidence), incidence.T @ pull
        blocks.append(_diagonal_blocks(own, k))
        pulls.append(own_pull)
        couplings.append(coupling)
        prior = sparse.diags_array(np.tile(spreads**-2.0, level.size))
        gain = coupling.T @ _inverse(sparse.csr_array(own + prior))
        precision, pull = precision - gain @ coupling, pull - gain @ own_pull
    centre, factor = _coefficients(hierarchy, precision, pull)
    widths = guess.spread_errors
    ratio = guess.spreads / widths
    first = np.cumsum([0, *(level.size for level in levels)])
    coupling = sparse.vstack(couplings[::-1], format="csr")
    constant = (
        np.linalg.slogdet(factor)[1]
        + np.log(widths * np.sqrt(2 / np.pi) / hierarchy.spread_scales).sum()
        - first[-1] * k * np.log(2 * np.pi) / 2
    )
    return Frame(
        hierarchy.columns,
        np.flatnonzero(hierarchy.free),
        hierarchy.priors,
        centre,
        factor,
        hierarchy.spread_scales,
        ratio + np.log(-np.expm1(-ratio)),
        widths,
        float(constant),
        first,
        np.array([level.groups for level in levels]) + first[:-1, None],
        np.array([level.weights for level in levels]),
        np.concatenate(blocks[::-1]),
        np.concatenate(pulls[::-1]).reshape(-1, k),
        coupling.indptr.astype(np.int64),
        coupling.indices.astype(np.int64),
        coupling.data,
    )


def _coefficients(
    hierarchy: Hierarchy, precision: sparse.csr_array, pull: Array
) -> tuple[Array, Array]:
    """Their approximate posterior mean, and a Cholesky factor of their covariance."""
    n_coefficients, k = hierarchy.free.shape
    free = hierarchy.free.ravel()
    columns = np.kron(hierarchy.columns, np.eye(k))[:, free]
    _, mean, prior, *_ = hierarchy.priors.T
    # A prior that is not normal has no precision, and any of about its width will do.
    prior = np.where(prior > 0, prior, np.tile(hierarchy.spread_scales**-2.0, n_coefficients)[free])
    covariance = np.linalg.inv(columns.T @ (precision @ columns) + np.diag(prior))
    return covariance @ (columns.T @ pull + prior * mean), np.linalg.cholesky(covariance)


def _incidence(level: Level, k: int) -> sparse.csr_array:
    """(units × parameters, groups × parameters)."""
    members = sparse.csr_array((level.weights, (np.arange(len(level.groups)), level.groups)))
    return sparse.kron(members, sparse.eye_array(k), format="csr")


def _diagonal_blocks(matrix: sparse.csr_array, k: int) -> Array:
    entries = matrix.tocoo()
    inside = entries.row // k == entries.col // k
    blocks = np.zeros((matrix.shape[0], k))
    blocks[entries.row[inside], entries.col[inside] % k] = entries.data[inside]
    return blocks.reshape(-1, k, k)


def _inverse(matrix: sparse.csr_array) -> sparse.csr_array:
    """Of a symmetric matrix that falls apart into small blocks, in any order."""
    labels = connected_components(matrix, directed=False)[1]
    order = np.argsort(labels, kind="stable")
    ordered, ends = matrix[order][:, order], np.cumsum(np.bincount(labels))
    spans = map(slice, [0, *ends[:-1]], ends)
    inverse = sparse.block_diag([np.linalg.inv(ordered[span, span].toarray()) for span in spans])
    back = np.argsort(order)
    return sparse.csr_array(inverse)[back][:, back]
