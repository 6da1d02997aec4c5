"""What a scan is registered to, prepared once at the working resolution."""

from dataclasses import dataclass
from functools import cached_property

from atlases.atlas import brain_size
from atlases.volume import Array, Volume, dilated, eroded, grid_around, mask_on
from rodent_mri.options import RegistrationOptions

# Lengths for a rat; they shrink with the brain.
WORKING_VOXEL_MM = 0.45
CROP_MARGIN_MM = 1.5
METRIC_MARGIN_MM = 1.0
CORE_DEPTH_MM = 0.9
MIN_VOXELS = 200  # in view, for a fit to mean anything


@dataclass(frozen=True, eq=False)
class Target:
    image: Volume  # cropped to the brain, with cubic voxels along the world's axes
    brain: Volume  # on the same grid
    size: float  # of the brain: 1 for a rat
    upscale: float  # ANTs is shown voxels this many times their true size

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

    @cached_property
    def coarse(self) -> "Target":
        """With voxels twice the size."""
        grid = grid_around(self.image.corners(), 2 * self.voxel_mm)
        image = self.image.blurred_to(2 * self.voxel_mm).on(grid, extend=True)
        return Target(image, mask_on(self.brain, grid), self.size, self.upscale)


def make_target(
    image: Volume, mask: Volume, options: RegistrationOptions, *, size: float | None = None
) -> Target:
    size = size or brain_size(mask)
    voxel_mm = options.voxel_mm or WORKING_VOXEL_MM * size
    grid = grid_around(mask.points_inside(), voxel_mm, CROP_MARGIN_MM * size)
    small = image.blurred_to(voxel_mm).on(grid, order=3, extend=True)
    return Target(small, mask_on(mask, grid), size, options.upscale)
