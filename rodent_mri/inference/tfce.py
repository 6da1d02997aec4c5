"""Threshold-free cluster enhancement (Smith and Nichols, 2009), as an exact integral.

A voxel's score is the integral, from 0 to its own height, of extent(h)^0.5 × h², where extent(h)
counts the voxels of its cluster at threshold h. The extent changes only at voxels' own heights, so
adding voxels from the highest down gives the integral with no step size.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

INDEX_BITS = np.uint64(32)


@dataclass(frozen=True, eq=False)
class Lattice:
    """A mask's voxels as cells of a padded box, in which a neighbour is a fixed step away."""

    cells: NDArray[np.uint32]  # of each voxel, in the mask's C order
    size: int
    row_step: int
    plane_step: int


def lattice_of(mask: NDArray[np.bool_]) -> Lattice:
    positions = np.argwhere(mask)
    positions += 1 - positions.min(axis=0)
    shape = positions.max(axis=0) + 2
    cells = np.ravel_multi_index(tuple(positions.T), tuple(shape)).astype(np.uint32)
    return Lattice(cells, int(shape.prod()), int(shape[2]), int(shape[1] * shape[2]))


def enhance(values: NDArray[np.floating], lattice: Lattice) -> NDArray[np.float32]:
    """The signed scores of `values` (maps, voxels). Clusters are of one sign, joined by faces."""
    # A positive float's bits sort as it does, and the sign bit sorts the negative ones after them.
    # With the cell in the low half, one sort of plain integers replaces a slower argsort.
    keys = _pack(np.ascontiguousarray(values, np.float32).view(np.uint32), lattice.cells)
    keys.sort(axis=1)
    scores = np.empty(values.shape, np.float32)
    halves = keys.view(np.uint32).reshape(*keys.shape, 2)
    _enhance_maps(halves, lattice.cells, lattice.size, lattice.row_step, lattice.plane_step, scores)
    return scores


@njit(cache=True, nogil=True)
def _pack(bits: NDArray[np.uint32], cells: NDArray[np.uint32]) -> NDArray[np.uint64]:
    keys = np.empty(bits.shape, np.uint64)
    for row in range(bits.shape[0]):
        for voxel in range(bits.shape[1]):
            keys[row, voxel] = np.uint64(bits[row, voxel]) << INDEX_BITS | np.uint64(cells[voxel])
    return keys


@njit(cache=True, nogil=True, error_model="numpy")
def _enhance_maps(
    halves: NDArray[np.uint32],
    cells: NDArray[np.uint32],
    size: int,
    row_step: int,
    plane_step: int,
    scores: NDArray[np.float32],
) -> None:
    voxels = len(cells)
    node_at = np.empty(size, np.uint32)
    score_at = np.empty(size, np.float32)
    links = np.empty((4, voxels + 1), np.uint32)
    totals = np.empty((2, voxels + 1), np.float64)
    for row in range(len(halves)):
        heights = halves[row].view(np.float32)[:, 1]
        positives = np.searchsorted(halves[row, :, 1], np.uint32(1 << 31))
        for first, last, sign in ((0, positives, 1.0), (positives, voxels, -1.0)):
            falling = halves[row, first:last, 0][::-1]
            _grow_clusters(falling, row_step, plane_step, node_at, links)
            _integrate(falling, heights[first:last][::-1], sign, links, totals, score_at)
        for voxel in range(voxels):
            scores[row, voxel] = score_at[cells[voxel]]


@njit(cache=True, nogil=True, error_model="numpy")
def _grow_clusters(
    falling: NDArray[np.uint32],
    row_step: int,
    plane_step: int,
    node_at: NDArray[np.uint32],
    links: NDArray[np.uint32],
) -> None:
    """Adds cells from the highest down, as nodes 1, 2, ..., joining clusters by union-find.

    Fills in, for each node, its cluster's `extent` once it was added, and the `successor` that
    next enlarged that cluster (0 for none). Unsigned indices spare numba a check for negatives.
    """
    successor, extent, parent, newest = links[0], links[1], links[2], links[3]
    node_at[:] = 0
    found = np.empty(7, np.uint32)
    for position in range(len(falling)):
        node, cell = np.uint32(position + 1), np.int64(falling[position])
        count = 0
        for step in (-1, 1, -row_step, row_step, -plane_step, plane_step):
            found[count] = node_at[np.uint64(cell + step)]
            count += found[count] != 0
        root, joined = node, np.uint32(1)
        parent[node] = node
        for neighbour in range(count):
            other = parent[found[neighbour]]
            while parent[other] != other:
                parent[other] = parent[parent[other]]
                other = parent[other]
            parent[found[neighbour]] = other
            if other != root:
                top = newest[other]
                successor[top] = node
                if extent[top] >= joined:
                    root, other = other, root
                parent[other] = root
                joined = np.uint32(joined + extent[top])
        node_at[np.uint64(cell)] = root
        newest[root], extent[node], successor[node] = node, joined, 0


@njit(cache=True, nogil=True, error_model="numpy")
def _integrate(
    falling: NDArray[np.uint32],
    heights: NDArray[np.float32],
    sign: float,
    links: NDArray[np.uint32],
    totals: NDArray[np.float64],
    score_at: NDArray[np.float32],
) -> None:
    """From the lowest node up: its successor's score, plus the slab between their heights."""
    successor, extent, score, cube = links[0], links[1], totals[0], totals[1]
    score[0] = cube[0] = 0.0
    for position in range(len(falling) - 1, -1, -1):
        node = np.uint32(position + 1)
        below, height = successor[node], sign * np.float64(heights[position])
        cube[node] = height * height * height * (1 / 3)
        score[node] = score[below] + np.sqrt(np.float64(extent[node])) * (cube[node] - cube[below])
        score_at[falling[position]] = sign * score[node]
