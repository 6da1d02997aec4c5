"""Freedman-Lane permutation tests with TFCE, corrected family-wise (Winkler et al., 2014)."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from rodent_mri.errors import ScanError
from rodent_mri.inference.tfce import enhance, lattice_of

Floats = NDArray[np.floating]
Sides = Literal["two-sided", "positive", "negative"]
# The row order and the signs of each shuffle, both (shuffles, rows).
Shuffles = tuple[NDArray[np.intp], NDArray[np.int8]]

# Permutations are worked on in batches of about this many values, whatever their number.
BATCH_VALUES = 400_000
# A permutation that only swaps like animals must tie with the data, despite single precision.
TIE_TOLERANCE = 1e-4
RANK_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class PermutationDesign:
    """A row for each independent unit, such as an animal or a litter.

    One `tested` column gives a t test and several an F test. Rows are permuted within their
    `blocks`, and each block's mean is a nuisance. With `blocks=None` the rows' signs are flipped
    instead, which is how a mean is tested against zero. A unit that has several rows, such as a
    litter's contrasts between three doses, has them next to each other, and they move together.
    """

    tested: Floats  # (rows, q)
    nuisance: Floats  # (rows, k)
    blocks: NDArray[np.integer] | None
    rows_per_unit: int = 1


@dataclass(frozen=True, eq=False)
class VoxelTest:
    """Each array has a value for each voxel of the mask."""

    kind: Literal["t", "F"]
    statistic: Floats
    tfce: Floats  # of t, or of the square root of F
    p_fwe: Floats
    df: tuple[int, int]
    permutations: int
    smallest_p: float
    """What the design and the number of permutations allow at best."""


@dataclass(frozen=True, eq=False)
class _Model:
    basis: Floats  # (rows, q + k): orthonormal, the tested directions first
    tested: int
    residual_df: int


def permutation_test(
    maps: Floats,
    mask: NDArray[np.bool_],
    design: PermutationDesign,
    *,
    permutations: int = 5000,
    sides: Sides = "two-sided",
    seed: int = 0,
    threads: int = 1,
    progress: Callable[[int], None] | None = None,
) -> VoxelTest:
    """Tests `maps` (rows, voxels of `mask`). The result does not depend on `threads`."""
    if not mask.any() or not np.isfinite(maps).all():
        raise ScanError("A voxel-wise test needs voxels that have a value in every map.")
    model, lattice = _model_of(design), lattice_of(mask)
    if model.tested > 1 and sides != "two-sided":
        raise ScanError("An F test, of a term with several degrees of freedom, has no sides.")
    residuals = _unit_residuals(maps, design, model)
    heights = _heights(model.basis.T[None], residuals, model)
    tfce = enhance(heights, lattice)[0]
    single, batch = residuals.astype(np.float32), max(1, BATCH_VALUES // residuals.shape[1])
    orders, signs = _row_shuffles(design, permutations, seed)
    permutations = len(orders)

    def null_maxima(start: int) -> Floats:
        # Shuffling the design's rows equals shuffling the residuals' the other way, and is cheaper.
        shuffled = (
            model.basis[orders[start : start + batch]] * signs[start : start + batch, :, None]
        )
        bases = shuffled.transpose(0, 2, 1).astype(np.float32)
        scores = enhance(_heights(bases, single, model), lattice)
        if progress:
            progress(len(scores))
        return _extremity(scores, sides).max(axis=1)

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        null = np.sort(np.concatenate(list(pool.map(null_maxima, range(0, permutations, batch)))))
    smaller = np.searchsorted(null, _extremity(tfce, sides) * (1 - TIE_TOLERANCE))
    smallest_p = max(_share_like_the_data(design, model, sides), 1 / (1 + permutations))
    p_fwe = np.maximum((1 + permutations - smaller) / (1 + permutations), smallest_p)
    is_t = model.tested == 1
    return VoxelTest(
        kind="t" if is_t else "F",
        statistic=heights[0] if is_t else heights[0] ** 2,
        tfce=tfce,
        p_fwe=p_fwe,
        permutations=permutations,
        df=(model.tested, model.residual_df),
        smallest_p=smallest_p,
    )


def _model_of(design: PermutationDesign) -> _Model:
    nuisance = _basis(_centred(design.nuisance, design), scale_of=design.nuisance)
    tested = _centred(design.tested, design)
    tested = tested - nuisance @ (nuisance.T @ tested)
    own = _basis(tested, scale_of=design.tested)
    if own.shape[1] < design.tested.shape[1]:
        raise ScanError("The term cannot be told apart from the other terms in these animals.")
    own *= np.sign(own[:, 0] @ tested[:, 0]) or 1
    means = 0 if design.blocks is None else len(np.unique(design.blocks))
    residual_df = len(tested) - means - nuisance.shape[1] - own.shape[1]
    if residual_df < 1:
        raise ScanError(f"{len(tested)} independent maps are too few for this many terms.")
    return _Model(np.hstack([own, nuisance]), own.shape[1], residual_df)


def _basis(columns: Floats, scale_of: Floats) -> Floats:
    """An orthonormal basis for what is left of columns that were as long as `scale_of`'s."""
    lengths = np.linalg.norm(scale_of, axis=0)
    directions, sizes, _ = np.linalg.svd(columns / np.where(lengths, lengths, 1), False)
    return directions[:, sizes > RANK_TOLERANCE]


def _centred(columns: Floats, design: PermutationDesign) -> Floats:
    columns = np.array(columns, dtype=float)
    for block in () if design.blocks is None else np.unique(design.blocks):
        columns[design.blocks == block] -= columns[design.blocks == block].mean(axis=0)
    return columns


def _unit_residuals(maps: Floats, design: PermutationDesign, model: _Model) -> Floats:
    """What the nuisance leaves of each voxel, at unit length, which no shuffle changes."""
    nuisance, residuals = model.basis[:, model.tested :], _centred(maps, design)
    residuals -= nuisance @ (nuisance.T @ residuals)
    lengths = np.linalg.norm(residuals, axis=0)
    varies = lengths > RANK_TOLERANCE * np.linalg.norm(maps, axis=0)
    residuals = np.divide(residuals, lengths, out=np.zeros_like(residuals), where=varies)
    if design.blocks is None and nuisance.size and varies.any():
        # Otherwise a noisy group's error enters every residual, and flipping understates it.
        weighted = nuisance.T * _precisions(residuals, design, model)
        residuals -= nuisance @ np.linalg.solve(weighted @ nuisance, weighted @ residuals)
        residuals[:, varies] /= np.linalg.norm(residuals[:, varies], axis=0)
    return residuals


def _precisions(residuals: Floats, design: PermutationDesign, model: _Model) -> Floats:
    """For each row, one over the variance of its tested group, taken over all the voxels."""
    groups = np.unique(np.sign(design.tested.round(6)), axis=0, return_inverse=True)[1]
    errors = residuals - model.basis @ (model.basis.T @ residuals)
    squares = np.bincount(groups, (errors**2).sum(axis=1))
    free = np.bincount(groups, 1 - (model.basis**2).sum(axis=1))
    # One df of the common variance is added, so that a group of one has a variance too.
    common = max(squares.sum() / free.sum(), RANK_TOLERANCE)
    return ((free + 1) / (squares + common))[groups]


def _heights(bases: Floats, residuals: Floats, model: _Model) -> Floats:
    """t, or the square root of F, as (shuffles, voxels), from `bases` (shuffles, q + k, rows)."""
    shuffles, columns, rows = bases.shape
    fitted = (bases.reshape(-1, rows) @ residuals).reshape(shuffles, columns, -1)
    error = np.maximum(1 - np.einsum("scv,scv->sv", fitted, fitted), np.finfo(fitted.dtype).eps)
    own = fitted[:, : model.tested]
    effect = own[:, 0] if model.tested == 1 else np.sqrt(np.mean(own**2, axis=1))
    heights: Floats = effect * np.sqrt(model.residual_df / error)
    return heights


def _extremity(scores: Floats, sides: Sides) -> Floats:
    if sides == "two-sided":
        return np.abs(scores)
    return np.maximum(scores if sides == "positive" else -scores, 0)


def _row_shuffles(design: PermutationDesign, count: int, seed: int) -> Shuffles:
    """Shuffles of the units, each of which takes all its rows along."""
    size = design.rows_per_unit
    blocks = None if design.blocks is None else design.blocks[::size]
    units = PermutationDesign(design.tested[::size], design.nuisance[::size], blocks)
    orders, signs = _every_shuffle(units, count) or _shuffles(units, count, seed)
    rows = orders[:, :, None] * size + np.arange(size)
    return rows.reshape(len(rows), -1), np.repeat(signs, size, axis=1)


def _every_shuffle(design: PermutationDesign, limit: int) -> Shuffles | None:
    """All but the data's own arrangement, if they are few enough. The p-values are then exact."""
    rows = len(design.tested)
    if design.blocks is None:
        if 2**rows - 1 > limit:
            return None
        signs = np.array(list(itertools.product((1, -1), repeat=rows))[1:], np.int8)
        return np.tile(np.arange(rows), (len(signs), 1)), signs
    blocks = [np.flatnonzero(design.blocks == block) for block in np.unique(design.blocks)]
    if math.prod(math.factorial(len(block)) for block in blocks) - 1 > limit:
        return None
    arranged = [
        np.concatenate(each) for each in itertools.product(*map(itertools.permutations, blocks))
    ]
    orders = np.array(arranged[1:])[:, np.argsort(arranged[0])]
    return orders, np.ones(orders.shape, np.int8)


def _shuffles(design: PermutationDesign, count: int, seed: int) -> Shuffles:
    random, rows = np.random.default_rng(seed), len(design.tested)
    orders, signs = np.tile(np.arange(rows), (count, 1)), np.ones((count, rows), np.int8)
    if design.blocks is None:
        return orders, random.choice(np.array([-1, 1], np.int8), signs.shape)
    for block in np.unique(design.blocks):
        members = design.blocks == block
        orders[:, members] = random.permuted(orders[:, members], axis=1)
    return orders, signs


def _share_like_the_data(design: PermutationDesign, model: _Model, sides: Sides) -> float:
    """The share of all shuffles that must tie with the data: no p-value can be below it."""
    two_sided, size = sides == "two-sided" and model.tested == 1, design.rows_per_unit
    if design.blocks is None:
        return (1 + (sides == "two-sided")) * 0.5 ** (len(design.tested) // size)
    blocks = design.blocks[::size]
    units = model.basis.round(9).reshape(len(blocks), -1)
    rows = [(block, *row) for block, row in zip(blocks, units, strict=True)]
    ties = math.prod(map(math.factorial, Counter(rows).values()))
    shuffles = math.prod(map(math.factorial, Counter(blocks.tolist()).values()))
    # Swapping two equal groups only turns t's sign, and a two-sided test does not see that.
    mirrored = Counter((block, -first, *rest) for block, first, *rest in rows) == Counter(rows)
    return (1 + (two_sided and mirrored)) * ties / shuffles
