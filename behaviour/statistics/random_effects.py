"""The random part of a model, as small independent blocks.

Rows that share no random effect are independent, so the covariance of the data is block
diagonal. Each block is rotated into the few directions that its random effects span; in all the
others there is only residual noise. Cost is then linear in the number of litters or animals,
and an iteration costs the same however many sessions each has.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from behaviour.errors import InputError
from behaviour.statistics.formula import RandomTerm
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import Codes, count

MAX_LINKED_EFFECTS = 2000
MAX_ELEMENTS = 100_000_000


@dataclass(frozen=True)
class Component:
    """A random term on the data. `columns` (rows, effects) = raw columns @ `whitening`."""

    term: RandomTerm
    groups: Codes
    names: list[str]
    columns: Array
    whitening: Array

    @property
    def size(self) -> int:
        return len(self.names)

    def matrix(self) -> sparse.csr_array:
        """Z: (rows, groups × effects)."""
        n_rows = len(self.groups)
        places = self.groups[:, None] * self.size + np.arange(self.size)
        starts = np.arange(n_rows + 1) * self.size
        return sparse.csr_array((self.columns.ravel(), places.ravel(), starts))


@dataclass(frozen=True)
class Blocks:
    """Covariance = Σ parameter × `patterns` (parameters, blocks, size, size), once rotated.

    The parameters are each term's lower triangle of variances and covariances, then the residual
    variance. `rotation` is (blocks × size, rows), with rows that are orthonormal or, where a
    small block is padded, zero; `rank` counts the former.
    """

    rotation: sparse.csr_array
    patterns: Array
    block_of_row: Codes
    rank: int


def build_component(term: RandomTerm, groups: Codes, names: list[str], raw: Array) -> Component:
    """The term with whitened columns, so that a slope's unit and origin cannot affect the fit."""
    whitening = np.linalg.inv(np.linalg.qr(raw, mode="r")) * np.sqrt(len(raw))
    whitening *= np.sign(np.diag(whitening))
    return Component(term, groups, names, raw @ whitening, whitening)


def build_blocks(components: Sequence[Component], n_rows: int) -> Blocks:
    """Split the rows into independent blocks, and rotate each into its random effects' span."""
    if not components:
        return Blocks(sparse.csr_array((0, n_rows)), np.ones((1, 0, 1, 1)), np.arange(n_rows), 0)
    block_of_row = linked_rows([component.groups for component in components])
    places, width = places_in_block(components, block_of_row)
    n_blocks = count(block_of_row)
    _refuse_size(components, n_blocks, width)

    values, local = np.hstack([c.columns for c in components]), np.hstack(places)
    z = sparse.csr_array(
        (
            values.ravel(),
            (block_of_row[:, None] * width + local).ravel(),
            np.arange(n_rows + 1) * values.shape[1],
        ),
        shape=(n_rows, n_blocks * width),
    )
    products = (z.T @ z).tocoo()
    gram = np.zeros((n_blocks * width, width))
    gram[products.row, products.col % width] = products.data
    squares, vectors = np.linalg.eigh(gram.reshape(n_blocks, width, width))
    spanned = squares > 1e-11 * squares[:, -1:]
    size = int(spanned.sum(axis=1).max())
    lengths = np.sqrt(np.where(spanned, squares, np.inf))[:, -size:, None]
    directions = vectors[:, :, -size:].mT / lengths
    diagonal = sparse.bsr_array((directions, np.arange(n_blocks), np.arange(n_blocks + 1)))
    rotated_z = directions @ gram.reshape(n_blocks, width, width)

    patterns = []
    for component, place in zip(components, places, strict=True):
        first = np.zeros((n_blocks, 1, width))
        first[block_of_row, 0, place[:, 0]] = 1
        effects = [np.roll(rotated_z, -i, axis=2) * first for i in range(component.size)]
        for i, j in zip(*np.tril_indices(component.size), strict=True):
            pattern = effects[i] @ effects[j].mT
            patterns.append(pattern if i == j else pattern + pattern.mT)
    patterns.append(np.broadcast_to(np.eye(size), (n_blocks, size, size)))
    return Blocks(
        diagonal.tocsr() @ z.T.tocsr(), np.array(patterns), block_of_row, int(spanned.sum())
    )


def linked_rows(groupings: Sequence[Codes]) -> Codes:
    """Number the sets of rows that are joined through any of the groupings."""
    starts = np.cumsum([0, *map(count, groupings)])
    nodes = np.concatenate(
        [groups + start for groups, start in zip(groupings, starts, strict=False)]
    )
    anchors = np.tile(groupings[0], len(groupings))
    graph = sparse.csr_matrix((np.ones(len(nodes)), (anchors, nodes)), shape=(starts[-1],) * 2)
    return connected_components(graph, directed=False)[1][groupings[0]].astype(np.intp)


def places_in_block(
    components: Sequence[Component], block_of_row: Codes
) -> tuple[list[Codes], int]:
    """For each component, the (rows, effects) columns that a row uses within its own block."""
    used = np.zeros(count(block_of_row), np.intp)
    places = []
    for component in components:
        block = np.empty(count(component.groups), np.intp)
        block[component.groups] = block_of_row
        order = np.argsort(block, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order)) - np.searchsorted(block[order], block[order])
        first = used[block] + rank * component.size
        places.append(first[component.groups, None] + np.arange(component.size))
        used += np.bincount(block, minlength=len(used)) * component.size
    return places, int(used.max())


def _refuse_size(components: Sequence[Component], n_blocks: int, width: int) -> None:
    n_parameters = 1 + sum(c.size * (c.size + 1) // 2 for c in components)
    if width > MAX_LINKED_EFFECTS or n_parameters * n_blocks * width**2 > MAX_ELEMENTS:
        raise InputError(
            f"The random part is too large: it links {width} effects in one block, with "
            f"{n_parameters} variance parameters. Make a grouping with few levels, such as a "
            "cohort, a fixed effect instead."
        )
