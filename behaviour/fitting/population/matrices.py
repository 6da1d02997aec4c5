"""Functions of symmetric matrices. Each takes one matrix, or a stack along the leading axes."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

_TINY = 1e-12


def times(matrix: Floats, vector: Floats) -> Floats:
    return (matrix @ vector[..., None])[..., 0]


def power(matrix: Floats, exponent: float) -> Floats:
    """Of the matrix with any negative eigenvalue raised to nearly 0."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, _TINY)[..., None, :] ** exponent) @ vectors.mT


def clip_eigenvalues(matrix: Floats, low: float, high: float = np.inf) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.clip(values, low, high)[..., None, :]) @ vectors.mT


def at_least(matrix: Floats, share: float, reference: Floats) -> Floats:
    """`matrix`, raised in each direction in which it is below `share` times `reference`."""
    root = np.linalg.cholesky(reference)
    inverse = np.linalg.inv(root)
    return root @ clip_eigenvalues(inverse @ matrix @ inverse.mT, share) @ root.mT


def block_diagonal(blocks: Floats) -> Floats:
    """(n, blocks, d, d) as (n, blocks × d, blocks × d)."""
    n, count, d, _ = blocks.shape
    spread = np.einsum("nbij,bc->nbicj", blocks, np.eye(count))
    return spread.reshape(n, count * d, count * d)


def diagonal_blocks(matrices: Floats, count: int) -> Floats:
    """The inverse of `block_diagonal`, which ignores all that lies outside the blocks."""
    n, d = len(matrices), matrices.shape[1] // count
    return np.einsum("nbibj->nbij", matrices.reshape(n, count, d, count, d))
