"""Whether a template lies on its own labels. A published one can be off by half a millimetre."""

import numpy as np
from scipy.optimize import minimize

from atlases.volume import Array, Volume, dilated

# Lengths for a rat. Sound atlases fitted up to 3% better within 0.3 mm; an unsound one 11% at 0.6.
VOXEL_MM, SURROUND_MM, MIN_OFFSET_MM = 0.3, 0.9, 0.4
MIN_GAIN = 1.06
MAX_POINTS = 20_000


def template_offset_mm(template: Volume, labels: Volume, mask: Volume, size: float) -> Array | None:
    """How far the template's anatomy lies from its labels, if clearly so; otherwise None.

    Where they agree, the labels and the mask explain the most of the template's brightness.
    """
    voxel_mm = VOXEL_MM * size
    labels, mask = labels.thinned_to(voxel_mm), mask.thinned_to(voxel_mm)
    near = dilated(mask, SURROUND_MM * size)
    chosen = np.random.default_rng(0).permutation(near.data.sum())[:MAX_POINTS]
    points = near.points_inside()[chosen]
    classes = (2 * labels.data + mask.data)[near.data][chosen]
    _, classes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    image = template.blurred_to(voxel_mm)

    def explained(shift_mm: Array) -> float:
        values = image.at(points + shift_mm, extend=True).astype(float)
        values -= values.mean()
        return float((np.bincount(classes, values) ** 2 / counts).sum() / (values @ values + 1e-30))

    start = np.zeros(3)
    options = {"initial_simplex": [start, *voxel_mm * np.eye(3)], "xatol": 0.02, "fatol": 1e-3}
    best = minimize(lambda shift: -explained(shift), start, method="Nelder-Mead", options=options)
    is_far = np.linalg.norm(best.x) > MIN_OFFSET_MM * size
    return best.x if is_far and -best.fun > MIN_GAIN * explained(start) else None
