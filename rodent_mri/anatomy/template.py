"""The study template: the anatomicals' average brightness in their average shape.

Each round registers the members to the last template (at first the atlas's), averages them, and
undoes their mean deformation, so that no one rat and not the atlas sets the shape (Avants et
al., 2010).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from atlases.volume import Array, Volume, grid_around, move_points
from rodent_mri.anatomy.bias import without_bias
from rodent_mri.options import RegistrationOptions
from rodent_mri.registration.align import Alignment
from rodent_mri.registration.target import Target
from rodent_mri.registration.transform import transform_through

MARGIN_MM = 2.0
UNSEEN_WEIGHT = 1e-3  # so that a part which every scan lacks continues its edge
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Member:
    image: Volume  # warped onto `template_grid`, with a brain of median 1
    seen: Array  # where the scan had data
    shape: Volume  # where each point of the target lies in this brain, with its pose taken out


def round_options(options: RegistrationOptions) -> list[RegistrationOptions]:
    """The options of each round. The first only has to leave the atlas, so it skips the detail."""
    coarse = (*options.warp_iterations[:-1], 0)
    return [options.model_copy(update={"warp_iterations": coarse}), options]


def spread_evenly(items: Sequence[T], count: int) -> list[T]:
    """At most `count` items, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]


def template_grid(target: Target) -> Volume:
    """Twice as fine as the registration: for the template, and for anatomicals in its space."""
    return grid_around(target.brain.points_inside(), target.voxel_mm / 2, MARGIN_MM * target.size)


def as_member(scan: Volume, alignment: Alignment, target: Target) -> Member:
    grid = template_grid(target)
    corrected = without_bias(scan.blurred_to(target.voxel_mm / 2), alignment.log_bias)
    points = alignment.transform(grid.points())
    image, seen = corrected.at(points, order=3, extend=True), corrected.covers(points)
    image /= np.median(image[seen & target.brain.on(grid, order=0).data])
    own = target.image.points()
    found = alignment.transform(own)
    unposed = _rigid_fit(found[target.brain.data], own[target.brain.data])
    shape = target.image.with_data(move_points(unposed, found).astype(np.float32))
    return Member(grid.with_data(image), seen, shape)


def average(members: Iterable[Member], mask: Volume) -> tuple[Volume, Volume]:
    """The next template, and `mask` carried to it from the last. Members are read one by one."""
    total, weight, positions, count = np.zeros(()), np.zeros(()), np.zeros(()), 0
    for member in members:
        weights = np.where(member.seen, 1, UNSEEN_WEIGHT)
        total, weight = total + weights * member.image.data, weight + weights
        positions, count = positions + member.shape.data, count + 1
    to_new = transform_through(member.shape.with_data(positions / count))
    to_old = to_new.inverse()
    mean = member.image.with_data(1000 * total / weight)
    grid = grid_around(move_points(to_new.matrix, mean.corners()), mean.voxel_mm[0])
    image = mean.at(to_old(grid.points()), order=3, extend=True)
    return grid.with_data(image), to_old.pull_mask(mask, grid)


def _rigid_fit(source: Array, destination: Array) -> Array:
    """The rotation and shift that best take points (n, 3) to their destinations."""
    start, end = source.mean(axis=0), destination.mean(axis=0)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.align_vectors(destination - end, source - start)[0].as_matrix()
    matrix[:3, 3] = end - matrix[:3, :3] @ start
    return matrix
