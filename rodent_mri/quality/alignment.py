"""A score for an alignment. ANTs reports no error when it ends in the wrong place."""

import numpy as np

from atlases.volume import Array
from rodent_mri.registration.target import Target

DETAIL_FWHM_MM = 2.0
MIN_VOXELS = 50
# Real scans on ex vivo templates gave 0.27-0.41 in the right pose, and at most 0.16 in a wrong one.
PLACES_WEIGHT, PLACES_CEILING = 1.5, 0.6


def alignment_score(target: Target, moved: Array, seen: Array, *, epi: bool) -> float:
    """How well the fine detail inside the brain agrees: a correlation's size, from 0 to 1.

    The brain's outline is left out, as any warp can match it, and so is the sign, which depends
    on the contrasts. `moved` is on the target's grid and has data where `seen`.
    """
    inside, core = target.brain.data & seen, target.core & seen
    if core.sum() < MIN_VOXELS:
        return 0.0

    def smoothed(data: Array) -> Array:
        return target.image.with_data(data * inside).smoothed(DETAIL_FWHM_MM * target.size).data

    weight = smoothed(inside)[core]
    fixed, moving = (d[core] - smoothed(d)[core] / weight for d in (target.image.data, moved))
    if not (fixed.std() > 0 and moving.std() > 0):
        return 0.0
    score = abs(np.corrcoef(fixed, moving)[0, 1])
    if not epi:
        # Against an ex vivo template some detail is reversed and some is not, and the two cancel.
        # Where the detail lies still agrees. An EPI's limits are too low for this weaker evidence.
        places = np.corrcoef(np.abs(fixed), np.abs(moving))[0, 1]
        score = max(score, min(PLACES_WEIGHT * places, PLACES_CEILING))
    return float(score)
