"""Scans of real anatomy with known changes of volume, for volume_change.py.

The images are made with scipy alone, so they share no code with the warps that they test.
"""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from atlases.atlas import import_atlas
from atlases.nifti import read_volume
from atlases.volume import Volume
from rodent_mri.anatomy.regions import place_regions
from rodent_mri.options import RegistrationOptions
from rodent_mri.registration.align import align_anatomical
from rodent_mri.registration.target import make_target
from rodent_mri.registration.transform import Transform

MRI = Path(os.environ["RODENT_PHENO_SHARED"], "data/mri")
IMAGES = {
    "schwarz": "rat-template-schwarz/Schwarz_T2w_sharp.nii.gz",
    "harris": "harris-epibios/brain_filled.nii.gz",
    "utrecht": "paxinos-utrecht/mri.nii.gz",
    "sigma": "sigma-v2-standardrat/SIGMA_template_aligned.nii.gz",
}
NOISE = 0.03  # of the brain's median brightness
VOXEL_MM = 0.2


@dataclass(frozen=True, eq=False)
class Anatomy:
    """A real image, with the SIGMA atlas's brain and regions laid on it."""

    image: Volume
    brain: Volume
    regions: list

    def region(self, name, side):
        return next(r for r in self.regions if (r.name, r.side) == (name, side))


@cache
def sigma():
    atlas = MRI / "sigma-v2-standardrat/SIGMA_InVivo_Anatomical_Brain"
    parts = (Path(f"{atlas}_{end}") for end in ("Atlas.nii.gz", "Atlas.txt", "mask.nii.gz"))
    return import_atlas(MRI / IMAGES["sigma"], *parts)


def real_anatomy(name):
    atlas, options = sigma(), RegistrationOptions()
    if name == "sigma":
        return Anatomy(atlas.template, atlas.mask, place_regions(atlas, Transform(np.eye(4))))
    image = read_volume(MRI / IMAGES[name])
    target = make_target(atlas.template, atlas.mask, options)
    found = align_anatomical(image, target, options).transform
    brain = found.inverse().pull_mask(atlas.mask, image)
    brain = brain.with_data(brain.data & (image.data > 0))
    return Anatomy(image, brain, place_regions(atlas, found))


def look_up(image, points, order=1):
    indices = (points - image.affine[:3, 3]) @ np.linalg.inv(image.affine[:3, :3]).T
    data = image.data.astype(np.float32)
    return ndimage.map_coordinates(data, np.moveaxis(indices, -1, 0), order=order, mode="nearest")


def swelling(anatomy, region, growth, margin_mm=0.75):
    """A function from points of the changed brain to the shift that leads to the plain one.

    The region and a margin grow evenly, and their surroundings give way within a millimetre.
    """
    image = anatomy.image
    inside = np.zeros(image.shape, bool)
    indices = np.clip(np.rint(image.indices(region.points)), 0, np.array(image.shape) - 1)
    inside[tuple(indices.astype(int).T)] = True
    near = ndimage.distance_transform_edt(~inside, sampling=image.voxel_mm) <= margin_mm
    window = image.with_data(ndimage.gaussian_filter(near.astype(float), 0.3 / image.voxel_mm))
    centre, scale = region.points.mean(axis=0), growth ** (-1 / 3) - 1
    return lambda points: look_up(window, points)[..., None] * scale * (points - centre)


def true_growth(region, swellings):
    """The region's volume after the swellings over that before, by finite differences."""

    def to_plain(points):
        return points + sum(shift(points) for shift in swellings)

    points = region.points
    for _ in range(10):
        points = points + region.points - to_plain(points)
    steps = 0.05 * np.eye(3)
    slopes = np.stack([to_plain(points + h) - to_plain(points - h) for h in steps], -1) / 0.1
    return np.average(1 / np.linalg.det(slopes), weights=region.mm3)


def own_shape(animal, rms_mm=0.2):
    """A function of points: the shift by which an animal differs, in waves of 5 to 18 mm."""
    random = np.random.default_rng([animal, 77])
    directions = random.normal(size=(12, 3))
    lengths_mm = random.uniform(5, 18, (12, 1))
    waves = directions / np.linalg.norm(directions, axis=1, keepdims=True) * 2 * np.pi / lengths_mm
    amplitudes = random.normal(size=(12, 3)) * lengths_mm
    amplitudes *= rms_mm / np.sqrt((amplitudes**2).sum() / 2)
    phases = random.uniform(0, 2 * np.pi, 12)
    return lambda points: np.sin(points @ waves.T + phases) @ amplitudes


def scan(anatomy, animal, visit, swellings=(), noise=NOISE):
    """A visit's image, in a pose and under a coil of its own, and that pose as a 4 x 4 matrix."""
    random = np.random.default_rng([animal, visit])
    inside, corners = anatomy.brain.points_inside(), anatomy.image.corners()
    low = np.maximum(inside.min(axis=0) - 2.5, corners.min(axis=0))
    high = np.minimum(inside.max(axis=0) + 2.5, corners.max(axis=0))
    axes = [np.arange(start, stop, VOXEL_MM) for start, stop in zip(low, high, strict=True)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    affine, pose, centre = np.diag([VOXEL_MM] * 3 + [1]), np.eye(4), inside.mean(axis=0)
    affine[:3, 3] = low
    pose[:3, :3] = Rotation.from_rotvec(random.normal(0, 2, 3), degrees=True).as_matrix()
    pose[:3, 3] = centre - pose[:3, :3] @ centre + random.uniform(-0.4, 0.4, 3)
    gain = np.exp((points - centre) @ random.normal(0, 0.01, 3))
    points = points @ pose[:3, :3].T + pose[:3, 3]
    points += own_shape(animal)(points)
    points = points + sum(shift(points) for shift in swellings)
    level = np.median(anatomy.image.data[anatomy.brain.data])
    image = gain * look_up(anatomy.image, points, order=3) / level
    real, imaginary = random.normal(0, noise, (2, *image.shape))
    return Volume(1000 * np.hypot(image + real, imaginary).astype(np.float32), affine), pose
