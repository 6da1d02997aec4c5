"""Cluster-robust variances with small-sample df, which let spreads differ.

Each independent cluster (a litter, a cage, or else an animal) adds its own part to an estimate's
error. The squares of those parts, corrected for leverage, sum to its variance: CR2 on the whitened
rows (Bell and McCaffrey, 2002). Its df come from the spread that each group of clusters shows, as
in Welch (1947), and are never more than equal spreads would give. A term with several df gets
Box's correction, with the estimates of Huynh (1978), which hold for more df than clusters too.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from behaviour.statistics.scales import Array
from behaviour.statistics.variables import Codes, count

MIN_CLUSTERS = 6
# A direction that one cluster alone determines leaves no residual to judge its error by.
NEGLIGIBLE = 1e-8
# A test that rests mainly on groups of two, and has fewer df than this, cannot judge their spread.
MIN_DF_OF_PAIRS = 2.999
_BATCH_ELEMENTS = 4_000_000


@dataclass(frozen=True)
class Spread:
    """For each hypothesis, its robust over its model-based variance, and F's two df.

    All three are NaN where the clusters cannot tell.
    """

    ratio: Array
    numerator_df: Array
    denominator_df: Array


class Sandwich:
    """The clusters of one fit.

    `x` (clusters, rows, p) and `residuals` (clusters, rows) are whitened, in coordinates in which
    the estimates' model-based covariance is the identity. Clusters of one stratum are of the same
    groups. With `pooled`, each cluster is one row and each stratum has one spread, which loses no
    power in a regression.
    """

    def __init__(self, x: Array, residuals: Array, strata: Codes, *, pooled: bool = False) -> None:
        if x.shape[1] > x.shape[2]:
            scores = np.einsum("jmp,jm->jp", x, residuals)
            x, to_residuals = rows_of_products(x.mT @ x)
            residuals = np.einsum("jmp,jp->jm", to_residuals, scores)
        if x.shape[1] > 1:
            axes = np.linalg.eigh(x @ x.mT)[1]
            x, residuals = axes.mT @ x, np.einsum("jmk,jm->jk", axes, residuals)
        self._x, self._residuals, self._pooled = x, residuals, pooled
        self._leverage = (x**2).sum(axis=2)
        self._members, self._is_pair = indicators(strata), np.bincount(strata) <= 2
        self._free = self._members @ (1 - self._leverage[:, 0])
        is_alone = self._free[strata, None] if pooled else 1 - self._leverage
        self._is_alone = is_alone < NEGLIGIBLE

    @property
    def has_small_groups(self) -> bool:
        """Whether some effect may rest on one or two clusters."""
        return bool(self._is_alone.any() or self._is_pair.any())

    def spread(self, hypotheses: Array) -> Spread:
        """`hypotheses` is (n, q, p), with q orthonormal functions in each."""
        size = len(self._x) * hypotheses.shape[1] * max(hypotheses.shape[1:])
        n_batches = min(len(hypotheses), len(hypotheses) * size // _BATCH_ELEMENTS) or 1
        parts = [self._spread(batch) for batch in np.array_split(hypotheses, n_batches)]
        return Spread(*np.concatenate(parts, axis=1))

    def _spread(self, hypotheses: Array) -> Array:
        n, q, p = hypotheses.shape
        loadings = self._x.reshape(-1, p) @ hypotheses.reshape(-1, p).T
        loadings = loadings.reshape(*self._x.shape[:2], n, q)
        own = np.einsum("jmnq,jmnr->jnqr", loadings, loadings)
        expected = self._by_stratum(own)
        if self._pooled:
            free = np.maximum(self._free, NEGLIGIBLE)
            variances = self._members @ self._residuals[:, 0] ** 2 / free
            found = expected * variances[:, None, None, None]
            df = free[:, None] * _concentration(expected)
        else:
            corrected = loadings * self._correction[:, :, None, None]
            errors = np.einsum("jmnq,jm->jnq", corrected, self._residuals)
            found = self._by_stratum(errors[..., None] * errors[..., None, :])
            noise = self._by_stratum(self._noise(own, corrected))
            df = _squares(expected) / np.maximum(noise, 1e-300)
        if_equal = q**2 / (_squares(expected) / np.maximum(df, NEGLIGIBLE)).sum(axis=0)
        spread = _box(found, expected, df, if_equal)
        is_unknown = (loadings[self._is_alone] ** 2).sum(axis=(0, 2)) > NEGLIGIBLE
        is_of_pairs = _trace(expected[self._is_pair]).sum(axis=0) > 0.501 * q
        is_unknown |= is_of_pairs & (if_equal < MIN_DF_OF_PAIRS)
        return np.where(is_unknown | (spread[0] < NEGLIGIBLE), np.nan, spread)

    def _noise(self, own: Array, corrected: Array) -> Array:
        """Σ_k |Cov(error_j, error_k)|² under the model, as (clusters, n)."""
        n_clusters, n_rows, n, q = corrected.shape
        shared = corrected.reshape(n_clusters, n_rows, n * q).mT @ self._x
        shared = shared.reshape(n_clusters, n, q, -1).swapaxes(0, 1).reshape(n, n_clusters * q, -1)
        with_all = np.einsum("nip,nip->ni", shared @ (shared.mT @ shared), shared)
        with_itself = np.einsum("jmnq,jm,jmnr->jnqr", corrected, self._leverage, corrected)
        return _squares(own) + with_all.reshape(n, -1, q).sum(axis=2).T - _squares(with_itself)

    @cached_property
    def _correction(self) -> Array:
        return np.where(self._is_alone, np.inf, 1 - self._leverage) ** -0.5

    def _by_stratum(self, values: Array) -> Array:
        return (self._members @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def has_enough_clusters(cluster_of_row: Codes) -> bool:
    """Whether the rows fall into enough independent clusters, none of them holding most rows."""
    sizes = np.bincount(cluster_of_row)
    return bool(len(sizes) >= MIN_CLUSTERS and 2 * sizes.max() <= sizes.sum())


def indicators(groups: Codes) -> sparse.csr_array:
    """The (groups, rows) matrix that sums the rows of each group."""
    ones, rows = np.ones(len(groups)), np.arange(len(groups))
    return sparse.csr_array((ones, (groups, rows)), shape=(count(groups), len(groups)))


def products_by_cluster(x: Array, cluster_of_row: Codes) -> Array:
    """X'X of each cluster's rows, as (clusters, p, p)."""
    members = indicators(cluster_of_row)
    return np.stack([members @ (x * column[:, None]) for column in x.T], axis=1)


def rows_of_products(products: Array) -> tuple[Array, Array]:
    """The fewest rows X with each of these X'X, and the matrices that turn X'e into their e."""
    squares, axes = np.linalg.eigh(products)
    is_spanned = squares > 1e-13 * max(squares.max(), 1e-6)
    first = squares.shape[1] - is_spanned.sum(axis=1).max()
    lengths = np.sqrt(np.where(is_spanned, squares, 1))[:, first:, None]
    axes = np.where(is_spanned[:, :, None], axes.mT, 0)[:, first:]
    return axes * lengths, axes / lengths


def _box(found: Array, expected: Array, df: Array, most_df: Array) -> Array:
    """The mean variance and F's two df, from each stratum's (strata, n, q, q) part of Σ.

    Each part is taken as a Wishart matrix on `df`, to estimate (tr Σ)² and tr(Σ²) without bias.
    """
    q = found.shape[-1]
    traces, seen, least = _trace(found), _concentration(found), _concentration(expected)
    unbiased = (df * seen - 1) / np.where(df > 1.5, df + 1 - 2 * seen, 1)
    concentration = np.clip(np.where(df > 1.5, unbiased, seen), least, 1)
    noise = concentration * traces**2 / (df + 2 * concentration)
    square_of_trace = traces.sum(axis=0) ** 2 - 2 * noise.sum(axis=0)
    trace_of_square = _squares(found.sum(axis=0)) + (df * noise - _squares(found)).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        numerator = np.clip(square_of_trace / trace_of_square, 1, q)
        denominator = np.maximum(np.minimum(square_of_trace / noise.sum(axis=0), most_df), 1)
    return np.array([traces.sum(axis=0) / q, numerator, denominator])


def _trace(matrices: Array) -> Array:
    return np.einsum("...qq->...", matrices)


def _squares(matrices: Array) -> Array:
    return np.einsum("...qr,...qr->...", matrices, matrices)


def _concentration(matrices: Array) -> Array:
    """tr(Σ²) / (tr Σ)², from 1/q where all directions vary alike to 1 where only one varies."""
    return (_squares(matrices) + 1e-100) / (_trace(matrices) ** 2 + 1e-100)
