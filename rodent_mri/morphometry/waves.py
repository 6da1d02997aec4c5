"""Displacement fields as sums of waves in an elastic box, and the best field for given forces.

Each component is a sine along its own axis and a cosine along the other two. The three amplitudes
of a wave then split exactly into a part along the wave, which changes volume, and a part across
it, which only shears. Tissue that grows in an elastic body causes only the first (Eshelby, 1957),
so shear can be made the dearer, which keeps out much of the noise at little cost to a real change.

Amplitudes are arrays of shape (3, i, j, k). The first two places along each axis hold a constant
and a slope, from which the field's affine part is made.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from atlases.volume import Array, Volume
from rodent_mri.registration.polish import along_axes

# In a rat, a wave's stiffness rises steeply once it is shorter than 2π times this. A steep rise
# spares the large regions, which a gentle one would shrink as well.
CUTOFF_MM = 0.5
CUTOFF_POWER = 3
# Only so that a thin slab, which says little of its own thickness, does not drift.
AFFINE_STIFFNESS = 1e-3


@dataclass(frozen=True)
class Stiffness:
    """What a wave costs, against squared differences in brightness. Neither has a unit."""

    volume: float
    shear: float

    def times(self, factor: float) -> "Stiffness":
        return Stiffness(self.volume * factor, self.shear * factor)


@dataclass(frozen=True, eq=False)
class WavesOnGrid:
    """The waves' values along each axis of a grid, for each component."""

    matrices: Sequence[Sequence[Array]]

    def field(self, amplitudes: Array) -> Array:
        """The displacement in mm, (3, i, j, k)."""
        parts = zip(self.matrices, amplitudes, strict=True)
        return np.concatenate([along_axes(axes, part[None]) for axes, part in parts])

    def project(self, forces: Array) -> Array:
        """The transpose of `field`: the sum of forces (3, i, j, k) along each wave."""
        parts = zip(self.matrices, forces, strict=True)
        return np.concatenate([along_axes([m.T for m in axes], part[None]) for axes, part in parts])


class Waves:
    """The waves of a box, down to a shortest length. `size` is the brain's: 1 for a rat."""

    def __init__(self, box_mm: Array, shortest_mm: float, stiffness: Stiffness, size: float):
        self._low, self._lengths = box_mm[0], box_mm[1] - box_mm[0]
        self._numbers = [
            np.r_[0, 0, np.pi * np.arange(int(2 * length / shortest_mm) + 1) / length]
            for length in self._lengths
        ]
        vectors = np.stack(np.meshgrid(*self._numbers, indexing="ij")).astype(np.float32)
        vectors[:, :2] = vectors[:, :, :2] = vectors[:, :, :, :2] = 0
        squares = (vectors**2).sum(axis=0)
        self._direction = vectors / np.sqrt(np.maximum(squares, 1e-12))
        # A sine of no frequency is zero everywhere.
        is_used = (vectors > 0) & (squares <= (2 * np.pi / shortest_mm) ** 2)
        is_used[:, [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]] = True
        self._is_used, self._is_wave = is_used.astype(np.float32), squares > 0
        cost = squares * (1 + squares * (CUTOFF_MM * size) ** 2) ** CUTOFF_POWER
        affine = stiffness.volume * AFFINE_STIFFNESS / size**2
        self._along = np.where(self._is_wave, stiffness.volume * cost, affine)
        self._across = np.where(self._is_wave, stiffness.shear * cost, affine)

    def amplitudes(self, coarser: Array | None = None) -> Array:
        """No displacement, or the one that `coarser` gives with fewer waves in the same box."""
        amplitudes = np.zeros_like(self._is_used)
        if coarser is not None:
            amplitudes[tuple(slice(count) for count in coarser.shape)] = coarser
        return amplitudes

    def on(self, grid: Volume) -> WavesOnGrid:
        """`grid` must lie along the world's axes. The waves are orthonormal over the box."""
        sines, cosines = list[Array](), list[Array]()
        for axis, place in enumerate(axis_positions(grid)):
            length, numbers = self._lengths[axis], self._numbers[axis]
            place = place - self._low[axis]
            for function, matrices in ((np.sin, sines), (np.cos, cosines)):
                matrix = function(np.outer(place, numbers)) * np.where(numbers > 0, np.sqrt(2), 1)
                matrix[:, 0], matrix[:, 1] = 1, (place / length - 0.5) * np.sqrt(12)
                matrices.append((matrix / np.sqrt(length)).astype(np.float32))
        return WavesOnGrid(
            [[(sines if a == c else cosines)[a] for a in range(3)] for c in range(3)]
        )

    def step(self, amplitudes: Array, force: Array, curvature: Volume, iterations: int) -> Array:
        """The Gauss-Newton step from `amplitudes`, by preconditioned conjugate gradients.

        `force` is the images' pull on each wave. `curvature` holds, on a coarse grid, the matrix
        (i, j, k, 3, 3) with which a mm³ of the images resists a further shift.
        """
        nodes = self.on(curvature)
        tensor = np.ascontiguousarray(np.moveaxis(curvature.data, (3, 4), (0, 1)))
        trace = np.trace(tensor) / 3
        if not trace.any():
            return np.zeros_like(amplitudes)
        # A wave is held by the flat tissue that most of it lies in, and the whole by the edges.
        usual = np.where(self._is_wave, np.median(trace[trace > 0]), trace.mean())
        easing = 1 / (self._along + usual), 1 / (self._across + usual)
        tensor = tensor * np.float32(curvature.voxel_mm3)
        rest = force * self._is_used - self._scaled(amplitudes, self._along, self._across)
        step, direction = np.zeros_like(rest), self._scaled(rest, *easing)
        left = np.vdot(rest, direction)
        for _ in range(iterations):
            if left < 1e-20:
                break
            resisted = nodes.project(np.einsum("ab...,b...->a...", tensor, nodes.field(direction)))
            response = resisted * self._is_used + self._scaled(direction, self._along, self._across)
            length = left / np.vdot(direction, response)
            step += length * direction
            rest -= length * response
            eased = self._scaled(rest, *easing)
            left, before = np.vdot(rest, eased), left
            direction = eased + left / before * direction
        return step

    def _scaled(self, amplitudes: Array, along: Array, across: Array) -> Array:
        """Each wave's parts along and across it, multiplied by these factors."""
        lengthwise = (self._direction * amplitudes).sum(axis=0)
        return across * amplitudes + (along - across) * lengthwise * self._direction


def axis_positions(grid: Volume) -> list[Array]:
    """The world coordinates of a grid's voxels along each of its axes, which are the world's."""
    return [grid.affine[a, 3] + grid.affine[a, a] * np.arange(n) for a, n in enumerate(grid.shape)]
