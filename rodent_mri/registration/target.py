"""What a scan is registered to, and a score for how well it lies there.

The score compares scans of one kind with each other. It cannot tell a right pose from a wrong one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from atlases.atlas import brain_size
from atlases.volume import Array, Volume, dilated, eroded, grid_around, mask_on
from rodent_mri.options import RegistrationOptions

# Lengths for a rat; they shrink with the brain.
WORKING_VOXEL_MM = 0.45
CROP_MARGIN_MM = 1.5
METRIC_MARGIN_MM = 1.0
CORE_DEPTH_MM = 0.9
MIN_VOXELS = 200  # in view, for a fit to mean anything

DETAIL_FWHM_MM = 2.0
MIN_SCORED_VOXELS = 50
PLACES_WEIGHT, PLACES_CEILING = 1.5, 0.6


@dataclass(frozen=True, eq=False)
class Target:
    image: Volume  # cropped to the brain, with cubic voxels along the world's axes
    brain: Volume  # on the same grid
    size: float  # of the brain: 1 for a rat
    upscale: float  # ANTs is shown voxels this many times their true size
    seen: Array | None = None  # where the image had data, which for a slab is not everywhere

    @property
    def voxel_mm(self) -> float:
        return float(self.image.voxel_mm[0])

    @cached_property
    def surround(self) -> Array:
        """The brain and the skull around it: where images are compared."""
        return dilated(self.brain, METRIC_MARGIN_MM * self.size).data

    @cached_property
    def core(self) -> Array:
        """The brain without its outline, which matches even when the inside does not."""
        return eroded(self.brain, CORE_DEPTH_MM * self.size).data


def make_target(
    image: Volume, mask: Volume, options: RegistrationOptions, *, size: float | None = None
) -> Target:
    size = size or brain_size(mask)
    voxel_mm = options.voxel_mm or WORKING_VOXEL_MM * size
    grid = grid_around(mask.points_inside(), voxel_mm, CROP_MARGIN_MM * size)
    small = image.blurred_to(voxel_mm).on(grid, order=3, extend=True)
    return Target(small, mask_on(mask, grid), size, options.upscale, image.covers(grid.points()))


def alignment_score(target: Target, moved: Array, seen: Array, *, epi: bool) -> float:
    """How well the fine detail inside the brain agrees: a correlation's size, from 0 to 1.

    The brain's outline is left out, as any warp can match it, and so is the sign, which depends
    on the contrasts. `moved` is on the target's grid and has data where `seen`.
    """
    inside, core = target.brain.data & seen, target.core & seen
    if core.sum() < MIN_SCORED_VOXELS:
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
        # Where the detail lies still agrees. In an EPI, that would be lost in noise.
        places = np.corrcoef(np.abs(fixed), np.abs(moving))[0, 1]
        score = max(score, min(PLACES_WEIGHT * places, PLACES_CEILING))
    return float(score)
