"""A simulated animal: an atlas's head under a known pose, size and smooth warp."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from atlases.atlas import Atlas
from atlases.volume import Array, Volume

WAVES = 8


@dataclass(frozen=True, eq=False)
class Head:
    """Takes the scanner's points to the atlas's: a matrix, then a sum of plane waves."""

    atlas: Atlas
    matrix: Array
    wave_vectors: Array  # (waves, 3), radians per mm
    phases: Array  # (waves,)
    amplitudes_mm: Array  # (waves, 3)

    def to_atlas(self, points: Array) -> Array:
        points = points @ self.matrix[:3, :3].T + self.matrix[:3, 3]
        return points + np.sin(points @ self.wave_vectors.T + self.phases) @ self.amplitudes_mm


def random_head(
    atlas: Atlas,
    seed: int | Sequence[int],
    *,
    scale: float = 1.0,
    warp_mm: float = 0.25,
    tilt_degrees: float = 6.0,
    shift_mm: float = 0.8,
) -> Head:
    """`scale` is its length over the atlas's, and `warp_mm` the RMS of its displacement."""
    random = np.random.default_rng(seed)
    directions = random.normal(size=(WAVES + 1, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    matrix = np.eye(4)
    turn = Rotation.from_rotvec(directions[-1] * tilt_degrees, degrees=True)
    matrix[:3, :3] = turn.as_matrix() / scale
    centre = brain_box(atlas).mean(axis=0)
    matrix[:3, 3] = centre - matrix[:3, :3] @ (centre + random.uniform(-shift_mm, shift_mm, 3))
    wavelengths_mm = random.uniform(9, 18, (WAVES, 1)) * atlas.size
    amplitudes = random.normal(size=(WAVES, 3))
    amplitudes *= warp_mm / np.sqrt((amplitudes**2).sum() / 2)
    wave_vectors = directions[:-1] * 2 * np.pi / wavelengths_mm
    return Head(atlas, matrix, wave_vectors, random.uniform(0, 2 * np.pi, WAVES), amplitudes)


def brain_box(atlas: Atlas) -> Array:
    """The lowest and highest corner of the brain, (2, 3)."""
    points = np.argwhere(atlas.mask.data) @ atlas.mask.affine[:3, :3].T + atlas.mask.affine[:3, 3]
    return np.array([points.min(axis=0), points.max(axis=0)])


def field_of_view(atlas: Atlas, voxel_mm: float, margin_mm: float = 2.0) -> tuple[Array, Array]:
    """The affine of a grid around the brain, and its points (i, j, k, 3)."""
    low, high = brain_box(atlas) + np.array([[-margin_mm], [margin_mm]])
    affine = np.diag([voxel_mm] * 3 + [1.0])
    affine[:3, 3] = low
    axes = [np.arange(start, stop, voxel_mm) for start, stop in zip(low, high, strict=True)]
    return affine, np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def look_up(data: Array, affine: Array, points: Array, order: int = 1) -> Array:
    indices = (points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T
    return ndimage.map_coordinates(data, np.moveaxis(indices, -1, 0), order=order)


def through_voxel(data: Array, affine: Array, voxel_mm: float) -> Array:
    """Blurred as by a scanner's voxel: a Gaussian with the variance of a box that wide."""
    sigma = voxel_mm / np.sqrt(12) / np.linalg.norm(affine[:3, :3], axis=0)
    return ndimage.gaussian_filter(data.astype(np.float32), sigma)


def coil_gain(points: Array, falloff: float) -> Array:
    """A surface coil above the head: the top of the view is `falloff` times the bottom."""
    low, high = points.min(axis=(0, 1, 2)), points.max(axis=(0, 1, 2))
    x, y, z = np.moveaxis((points - low) / (high - low) - 0.5, -1, 0)
    return falloff ** (z - 0.8 * x**2 - 0.6 * y**2)


def simulate_anatomical(
    head: Head,
    seed: int | Sequence[int],
    *,
    voxel_mm: float = 0.25,
    snr: float = 30.0,
    falloff: float = 2.5,
    gamma: float = 1.0,
    margin_mm: float = 2.0,
) -> Volume:
    """The template seen through the head's warp, with a coil bias and Rician noise.

    `gamma` other than 1 changes the contrast, as images made from a template flatter any method.
    """
    template = head.atlas.template
    affine, points = field_of_view(head.atlas, voxel_mm, margin_mm)
    source = through_voxel(np.maximum(template.data, 0), template.affine, voxel_mm)
    in_atlas = head.to_atlas(points)
    image = np.maximum(look_up(source, template.affine, in_atlas, order=3), 0) ** gamma
    brain = look_up(head.atlas.mask.data, head.atlas.mask.affine, in_atlas, order=0)
    image *= 1000 / np.median(image[brain]) * coil_gain(points, falloff)
    noise = np.random.default_rng(seed).normal(0, 1000 / snr, (2, *image.shape))
    return Volume(np.hypot(image + noise[0], noise[1]).astype(np.int16), affine)


def true_volumes(
    head: Head, regions: Mapping[str, Sequence[int]], *, midline_mm: float = 0.0
) -> dict[tuple[str, str], float]:
    """The mm³ of each (region, side) and of ("brain", "both"), by counting fine voxels."""
    atlas, voxel_mm = head.atlas, 0.13 * head.atlas.size
    points = head.to_atlas(field_of_view(atlas, voxel_mm)[1])
    labels = look_up(atlas.labels.data, atlas.labels.affine, points, order=0)
    counts = {("brain", "both"): look_up(atlas.mask.data, atlas.mask.affine, points, 0).sum()}
    for name, ids in regions.items():
        x_mm = points[np.isin(labels, ids), 0]
        counts[name, "left"] = (x_mm < midline_mm).sum()
        counts[name, "right"] = (x_mm >= midline_mm).sum()
        counts[name, "both"] = len(x_mm)
    return {key: float(count) * voxel_mm**3 for key, count in counts.items()}
