"""The public rat and mouse images, each with a right header, and the atlases for them."""

from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import numpy as np

from atlases.atlas import import_atlas
from atlases.nifti import read_array, read_header
from atlases.orientation import ORIENTATIONS
from atlases.volume import Volume
from rodent_mri.inputs import bruker

SIGMA = "SIGMA_InVivo_Anatomical_Brain_"
ATLASES = {
    "rat": (
        "sigma-v2-standardrat",
        "SIGMA_template_aligned.nii.gz",
        *(SIGMA + name for name in ("Atlas.nii.gz", "Atlas.txt", "mask.nii.gz")),
    ),
    "mouse": ("mouse-dsurqe", "C57BL6_mouse.ISO.nii.gz", "DSURQE.nii.gz", "DSURQE.txt"),
}


@dataclass(frozen=True)
class RealImage:
    species: str
    folder: str
    file: str
    is_epi: bool = False
    mask: str | None = None  # as its authors drew it
    axes: str = "RAS"  # where those of the published header point

    @property
    def animal(self):
        return self.folder.removesuffix("-more")

    def read(self, shared, file=None):
        path = shared / "data/mri" / self.folder / (file or self.file)
        if path.is_dir():
            with patch.object(bruker, "MIN_FRAMES", 0):  # Intake passes over an EPI of one volume.
                scan = bruker.read_scan(path / "pdata/1/2dseq")
            data, affine = scan.data, scan.affine
        else:
            data, affine = read_array(path), read_header(path).affine
        image = Volume(data.reshape(*data.shape[:3], -1).mean(axis=-1, dtype=np.float32), affine)
        return image.moved(mislabelled(self.axes).T)

    def read_mask(self, shared):
        """Some masks have another affine than their image, but its voxels."""
        image, mask = self.read(shared), self.read(shared, self.mask)
        grid = image if image.shape == mask.shape else mask
        return grid.with_data(mask.data > mask.data.max() / 2)


EPI_MASK = "EPI_n4_mask.nii.gz"
IMAGES = {
    "NiRodents T2w": RealImage("rat", "rat-t2w-nirodents", "sub-15_T2w.nii.gz"),
    "Schwarz T2w": RealImage(
        "rat",
        "rat-template-schwarz",
        "Schwarz_T2w_sharp.nii.gz",
        mask="Schwarz_intracranialMask.nii.gz",
    ),
    "Harris T2w": RealImage(
        "rat", "harris-epibios", "brain_filled.nii.gz", mask="brain_filled_mask.nii.gz"
    ),
    "Utrecht T2*w": RealImage("rat", "paxinos-utrecht", "mri.nii.gz"),
    "SIGMA v1 T2w": RealImage(
        "rat", "sigma-v1-aidamri", "SIGMA_InVivo_Brain_Template_Masked.nii.gz", axes="RIA"
    ),
    "SIGMA EPI": RealImage("rat", "sigma-v1-epi", "SIGMA_EPI_Brain_Template_Masked.nii", True),
    "Emory rat EPI": RealImage("rat", "rat-epi-emory", "EPI_forward0.nii", True, EPI_MASK),
    "Emory rat EPI, reversed": RealImage("rat", "rat-epi-emory", "EPI_reverse0.nii", True),
    "Bruker RARE": RealImage("mouse", "bruker-pv360-mouse", "5"),
    "sammba T2w": RealImage("mouse", "mouse-sammba", "anat.nii.gz"),
    "SHERM T1w": RealImage(
        "mouse",
        "mouse-t1w-sherm",
        "mouse_t1_1_norm.nii.gz",
        mask="mouse_t1_1_mask.nii.gz",
        axes="RIA",
    ),
    "Bruker FLASH": RealImage("mouse", "bruker-pv360-mouse-more", "6"),
    "Bruker EPI 7": RealImage("mouse", "bruker-pv360-mouse", "7", True),
    "Bruker EPI 9": RealImage("mouse", "bruker-pv360-mouse-more", "9", True),
    "sammba EPI": RealImage("mouse", "mouse-sammba", "func.nii.gz", True),
    "Emory mouse EPI": RealImage("mouse", "mouse-epi-emory", "EPI_forward0.nii", True, EPI_MASK),
    "Emory mouse EPI, reversed": RealImage("mouse", "mouse-epi-emory", "EPI_reverse0.nii", True),
}


@cache
def real_atlas(shared, species):
    folder, *files = ATLASES[species]
    return import_atlas(*(shared / "data/mri" / folder / file for file in files))


def mislabelled(name):
    """The matrix that makes a right header into one whose axes point as `name` says."""
    matrix = np.eye(4)
    matrix[:3, :3] = ORIENTATIONS[name].T
    return matrix


def coronal_slab(image, brain_points, thickness_mm, place):
    """Whole slices across the brain in view, from its back (`place` 0) to its front (1)."""
    axis = int(np.abs(image.affine[1, :3] / image.voxel_mm).argmax())
    ends = np.percentile(image.indices(brain_points)[:, axis], [1, 99])
    low, high = np.clip(ends, 0, image.shape[axis] - 1)
    count = round(thickness_mm / image.voxel_mm[axis])
    place = place if image.affine[1, axis] > 0 else 1 - place
    first = round(low + place * (high + 1 - low - count))
    box = [slice(0, None)] * 3
    box[axis] = slice(max(first, 0), first + count)
    return image.cropped(tuple(box))
