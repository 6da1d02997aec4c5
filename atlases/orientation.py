"""The 24 ways in which a head can be turned by quarter turns, without mirroring it."""

from itertools import permutations, product

import numpy as np
from numpy.typing import NDArray

AS_LABELLED = "RAS"


def _rotations() -> dict[str, NDArray[np.float64]]:
    rotations = {}
    for axes, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        matrix = np.eye(3)[:, axes] * signs
        if np.linalg.det(matrix) > 0:
            letters = (("RAS" if s > 0 else "LPI")[a] for a, s in zip(axes, signs, strict=True))
            rotations["".join(letters)] = matrix
    return rotations


# A name says where the header's x, y and z axes point in the animal: "RIA" is right, inferior,
# anterior. Its matrix takes the header's coordinates to the animal's.
ORIENTATIONS = _rotations()


def nearest_orientation(matrix: NDArray[np.float64]) -> str:
    """The quarter turn nearest to a 4 x 4 matrix from the animal's coordinates to the header's."""
    return max(ORIENTATIONS, key=lambda name: np.trace(ORIENTATIONS[name] @ matrix[:3, :3]))
