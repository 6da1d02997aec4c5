"""The 24 ways in which a head can be turned by quarter turns, without mirroring it."""

import re
from collections.abc import Mapping
from itertools import permutations, product

import numpy as np
from numpy.typing import NDArray

from atlases.volume import Volume

AS_LABELLED = "RAS"
# Words in the names of structures that lie towards one side of any rodent's brain.
LANDMARK_WORDS = {
    "front": ("olfactory bulb", "orbital", "prelimbic", "accumbens", "striatum", "putamen"),
    "back": ("cerebell", "brainstem", "medulla oblongata", "collicul", "pontine", "entorhinal"),
    "top": ("motor cortex", "motor area", "somatosensory", "retrosplenial", "cingulate", "callos"),
    "bottom": ("hypothalam", "amygdal", "piriform", "olfactory tubercle", "substantia nigra"),
}
MIN_COSINE = 0.8  # between an axis that the landmarks give and the nearest of the header's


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


def orientation_of_labels(labels: Volume, names: Mapping[int, str]) -> str | None:
    """Where an atlas's axes point, by where its named structures lie; None if they do not say."""
    labels = labels.thinned_to(2 * labels.voxel_mm.min())
    points, ids = labels.points_inside(), labels.data[labels.data != 0]
    plain = {label: re.sub(r"[\W_]+", " ", name.casefold()) for label, name in names.items()}
    centres = {}
    for side, words in LANDMARK_WORDS.items():
        masks = [np.isin(ids, [i for i, name in plain.items() if word in name]) for word in words]
        if not (found := [points[mask].mean(axis=0) for mask in masks if mask.any()]):
            return None
        centres[side] = np.mean(found, axis=0)
    # The structures of one side lie aslant of the other's, so the longer axis is settled first.
    forward, up = centres["front"] - centres["back"], centres["top"] - centres["bottom"]
    long_axis = np.abs(forward).argmax()
    up[long_axis] = 0
    if any(np.abs(way).max() <= MIN_COSINE * np.linalg.norm(way) for way in (forward, up)):
        return None
    return max(ORIENTATIONS, key=lambda name: np.vdot(ORIENTATIONS[name][1:], [forward, up]))


def nearest_orientation(matrix: NDArray[np.float64]) -> str:
    """The quarter turn nearest to a 4 x 4 matrix from the animal's coordinates to the header's."""
    return max(ORIENTATIONS, key=lambda name: np.trace(ORIENTATIONS[name] @ matrix[:3, :3]))
