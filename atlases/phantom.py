"""A rat-sized head drawn from ellipsoids, for simulations. It is no guide to real anatomy."""

import numpy as np

from atlases.atlas import Atlas
from atlases.volume import Array, Volume, dilated, grid_around

Triple = tuple[float, float, float]

# Centre and radii in mm, of the right half; the left is its mirror image.
_BRAIN: list[tuple[Triple, Triple]] = [
    ((2.4, -0.5, 1.0), (5.4, 8.6, 4.9)),  # hemispheres
    ((4.0, -3.0, -1.5), (3.4, 4.0, 3.0)),  # temporal lobes
    ((0.0, -10.0, 0.8), (5.2, 3.4, 3.8)),  # cerebellum
    ((0.0, -9.5, -2.6), (2.8, 4.4, 1.9)),  # brainstem
    ((1.0, 9.0, 1.2), (1.6, 2.8, 2.0)),  # olfactory bulbs
]
# Name: centre, radii and brightness (other tissue is 1). Later ones are drawn over earlier ones.
_STRUCTURES: dict[str, tuple[Triple, Triple, float]] = {
    "cerebellar white matter": ((0.0, -10.2, 0.8), (3.2, 1.2, 1.1), 0.6),
    "brainstem": ((0.0, -9.0, -2.6), (1.8, 3.4, 1.1), 0.7),
    "thalamus": ((1.2, -3.6, -1.0), (1.5, 1.8, 1.4), 0.75),
    "corpus callosum": ((0.0, -3.2, 3.3), (5.2, 2.4, 1.0), 0.55),
    "lateral ventricle": ((3.6, -5.6, 1.0), (1.3, 1.2, 1.2), 1.9),
    "prelimbic": ((1.2, 4.0, 3.6), (1.0, 1.2, 0.9), 1.25),
    "infralimbic": ((1.1, 3.4, 1.1), (0.9, 1.0, 0.9), 0.8),
    "medial orbitofrontal": ((1.1, 6.7, 1.8), (0.9, 1.0, 1.0), 1.3),
    "lateral orbitofrontal": ((3.7, 5.4, 1.6), (1.0, 1.0, 1.0), 0.78),
    "anterior insula": ((5.9, 2.6, 0.8), (0.9, 1.2, 1.1), 1.25),
    "cingulate": ((1.2, 1.0, 4.4), (1.0, 1.2, 0.9), 0.8),
    "basolateral amygdala": ((5.8, -3.6, -1.4), (1.0, 1.1, 1.0), 1.3),
    "amygdala": ((4.2, -1.4, -2.8), (1.1, 1.1, 1.0), 0.8),
    "caudate putamen": ((3.4, 0.6, 1.4), (1.3, 1.6, 1.4), 1.2),
    "accumbens core": ((3.4, 3.0, -1.4), (1.0, 1.0, 0.9), 0.78),
    "accumbens shell": ((1.1, 1.4, -2.0), (0.9, 1.1, 0.9), 1.28),
}


def phantom_atlas(voxel_mm: float = 0.25) -> Atlas:
    """A symmetric atlas for simulations, with every named region, white matter and ventricles.

    Parameters
    ----------
    voxel_mm
        The size of its cubic voxels.

    Returns
    -------
    Atlas
        It is drawn from ellipsoids, so never register a real scan to it.

    Examples
    --------
    >>> phantom_atlas(0.5).label_names[7]
    'prelimbic'
    """
    grid = grid_around(np.array([[-10.5, -16.0, -8.0], [10.5, 14.0, 8.5]]), voxel_mm)
    points = grid.points()
    points[..., 0] = np.abs(points[..., 0])
    brain = grid.with_data(np.any([_inside(points, *part) for part in _BRAIN], axis=0))
    labels = brain.data.astype(np.int32)
    brightness = np.where(brain.data, 1 + _texture(points), _head(points, brain))
    names = {1: "other brain tissue"}
    for label, (name, (centre, radii, level)) in enumerate(_STRUCTURES.items(), start=2):
        inside = _inside(points, centre, radii) & brain.data
        labels[inside], brightness[inside], names[label] = label, level, name
    template = grid.with_data(1000 * brightness).smoothed(0.35)
    return Atlas("phantom", template, grid.with_data(labels), brain, names, is_phantom=True)


def _inside(points: Array, centre: Triple, radii: Triple) -> Array:
    return (((points - centre) / radii) ** 2).sum(axis=-1) <= 1


def _texture(points: Array) -> Array:
    """Gentle ripples, so that a registration has something to hold on to everywhere."""
    x, y, z = np.moveaxis(points, -1, 0)
    return 0.07 * (np.cos(1.7 * x + 0.6 * z) * np.sin(1.5 * y) + np.sin(1.9 * z + 0.5 * y))


def _head(points: Array, brain: Volume) -> Array:
    """A dark skull inside muscle, which is thicker below the brain."""
    muscle = _inside(points, (0.0, -1.5, -1.0), (10.0, 17.0, 8.5))
    return np.where(dilated(brain, 0.7).data, 0.1, 0.45 * muscle)
