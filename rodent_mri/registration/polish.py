"""Quasi-Newton fits to local agreement: of a pose, and of the fine detail of a warp.

SyN takes a small step down the gradient at a time, and nothing but stopping keeps it from fitting
noise. Here the warp is a sum of cosines that pays for its bending (Ashburner and Friston, 1999),
so there is a best warp, and L-BFGS reaches it in a few dozen steps.
"""

from collections.abc import Callable

import numpy as np
from scipy import fft
from scipy.optimize import minimize

from atlases.volume import Array, Volume, translation
from rodent_mri.registration.agreement import Disagreement, along_axes
from rodent_mri.registration.target import Target

# Lengths are for a rat. The stiffness was chosen on simulated warps of 4 to 18 mm in wavelength.
SHORTEST_WAVE_MM = 2.5
STIFFNESS = 1.0
DATA_CURVATURE = 0.3  # roughly the cost's, per mm² and voxel; it only conditions the search
POSE_ITERATIONS = 25


def polish_warp(cost: Disagreement, target: Target, start: Array, iterations: int) -> Volume:
    """The displacement (i, j, k, 3) in mm on the target's grid, improved from `start`."""
    waves, bending = _cosines(target)
    back, places = [wave.T for wave in waves], np.flatnonzero(cost.mask)
    # In these units every coefficient has about the same curvature, however stiff its wave is.
    unit_mm = target.size / np.sqrt(bending + DATA_CURVATURE)
    penalty = np.tile((bending / (bending + DATA_CURVATURE)).ravel(), 3)

    def field(amounts: Array) -> Array:
        return along_axes(waves, (amounts.reshape(3, *bending.shape) * unit_mm).astype(np.float32))

    def objective(amounts: Array) -> tuple[float, Array]:
        value, pulls = cost(cost.points + field(amounts).reshape(3, -1).take(places, axis=1).T)
        forces = np.zeros((3, cost.mask.size), np.float32)
        forces[:, places] = len(places) * pulls.T
        gradient = along_axes(back, forces.reshape(3, *cost.mask.shape)) * unit_mm
        restoring = penalty * amounts
        return len(places) * value + float(amounts @ restoring) / 2, gradient.ravel() + restoring

    first = along_axes(back, np.moveaxis(start, -1, 0).astype(np.float32)) / unit_mm
    best, _ = _minimise(objective, first.ravel(), iterations)
    return target.image.with_data(np.ascontiguousarray(np.moveaxis(field(best), 0, -1)))


def polish_pose(cost: Disagreement) -> tuple[Array, float]:
    """The nearest rigid 4 x 4 matrix that fits best, and the cost there."""
    centre = cost.points.mean(axis=0)
    arms = cost.points - centre
    radius_mm = np.sqrt((arms**2).sum(axis=1).mean())

    def turn(amounts: Array) -> tuple[Array, Array]:
        """Cayley's rotation, and the matrix that takes a torque to the gradient."""
        vector = amounts[3:] / radius_mm
        skew, shrink = np.cross(np.eye(3), vector), 2 / (1 + vector @ vector)
        return np.eye(3) + shrink * (skew + skew @ skew), shrink * (np.eye(3) - skew) / radius_mm

    def objective(amounts: Array) -> tuple[float, Array]:
        rotation, from_torque = turn(amounts)
        turned = arms @ rotation.T
        value, pulls = cost(centre + amounts[:3] + turned)
        moment = turned.T @ pulls
        torque = (moment - moment.T)[[1, 2, 0], [2, 0, 1]]
        return value, np.r_[pulls.sum(axis=0), from_torque @ torque]

    best, value = _minimise(objective, np.zeros(6), POSE_ITERATIONS, tolerance=1e-5)
    matrix = translation(centre + best[:3])
    matrix[:3, :3] = turn(best)[0]
    return matrix @ translation(-centre), value


def _cosines(target: Target) -> tuple[list[Array], Array]:
    """Orthonormal cosines along each axis, and the bending energy of each product of three."""
    waves, squares = [], []
    for voxels, length_mm in zip(
        target.image.shape, target.image.extent_mm / target.size, strict=True
    ):
        count = min(voxels, int(2 * length_mm / SHORTEST_WAVE_MM) + 1)
        waves.append(fft.idct(np.eye(voxels, count, dtype=np.float32), axis=0, norm="ortho"))
        squares.append((np.pi * np.arange(count) / length_mm) ** 2)
    along_i, along_j, along_k = np.ix_(*squares)
    return waves, STIFFNESS * (along_i + along_j + along_k) ** 2


def _minimise(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    iterations: int,
    tolerance: float = 1e-7,
) -> tuple[Array, float]:
    options = {"maxiter": iterations, "maxcor": 6, "ftol": tolerance}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return found.x, float(found.fun)
