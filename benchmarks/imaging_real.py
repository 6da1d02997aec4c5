"""Registration of real brains to an atlas of other brains, by us and by ANTs.

    RODENT_PHENO_SHARED=... python benchmarks/imaging_real.py

Two things are known about a real image. Some have a brain mask that their authors drew, which the
atlas's should land on. And if an image is bent by a known smooth warp and given a coil bias and
noise, each point of the atlas should land on the same tissue as it did before.
"""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from atlases.nifti import write_volume
from rodent_mri import RegistrationOptions
from rodent_mri.registration.align import align_anatomical
from rodent_mri.registration.target import make_target
from rodent_mri.registration.transform import read_warp
from rodent_mri.simulation.head import coil_gain, random_head
from tests.rodent_mri.real_images import IMAGES, real_atlas

SHARED = Path(os.environ["RODENT_PHENO_SHARED"])
OPTIONS = RegistrationOptions()
NAMES = ("NiRodents T2w", "Schwarz T2w")  # the two rats with a head around the brain


def ours(scan, atlas):
    target = make_target(atlas.template, atlas.mask, OPTIONS)
    return align_anatomical(scan, target, OPTIONS).transform


def syn_quick(scan, atlas):
    """After N4, with the atlas's brain as the mask, on 0.3 mm voxels."""
    import ants

    target = make_target(atlas.template, atlas.mask, RegistrationOptions(voxel_mm=0.3 * atlas.size))
    with TemporaryDirectory() as folder:

        def as_ants(volume, name):
            write_volume(Path(folder, name), volume.with_data(volume.data.astype(np.float32)))
            return ants.image_read(f"{folder}/{name}")

        moving = ants.n4_bias_field_correction(as_ants(scan, "m.nii.gz"), spline_param=[1, 1, 1])
        found = ants.registration(
            as_ants(target.image, "f.nii.gz"),
            moving,
            "antsRegistrationSyNQuick[s]",
            mask=as_ants(target.image.with_data(target.surround), "mask.nii.gz"),
            outprefix=f"{folder}/out",
        )
        fixed = ants.image_read(f"{folder}/f.nii.gz")
        whole = ants.apply_transforms(fixed, moving, found["fwdtransforms"], compose=f"{folder}/")
        return read_warp(Path(whole))


def bent(scan, atlas, seed):
    """The scan again, and the function from its points to the first one's."""
    warp = random_head(atlas, seed, warp_mm=0.25 * atlas.size, tilt_degrees=0, shift_mm=0)
    points = scan.points()
    image = scan.at(warp.to_atlas(points), order=3, extend=True) * coil_gain(points, 2.0)
    level = np.percentile(image, 90) / 30
    noise = np.random.default_rng(seed).normal(0, level, (2, *image.shape))
    return scan.with_data(np.hypot(image + noise[0], noise[1]).astype(np.float32)), warp.to_atlas


def main():
    rows = []
    for seed, name in enumerate(NAMES):
        real = IMAGES[name]
        atlas, scan = real_atlas(SHARED, real.species), real.read(SHARED)
        (again, back), points = bent(scan, atlas, seed), atlas.mask.points_inside()[::37]
        for method in (ours, syn_quick):
            start = time.process_time()
            first, second = method(scan, atlas), method(again, atlas)
            row = {"image": name, "method": method.__name__}
            row["seconds"] = (time.process_time() - start) / 2
            errors = np.linalg.norm(back(second(points)) - first(points), axis=1)
            row["error_um"] = 1000 * errors[scan.covers(first(points))].mean()
            if real.mask:
                drawn = real.read_mask(SHARED)
                found = first.inverse().pull_mask(atlas.mask, drawn).data
                row["dice"] = 2 * (found & drawn.data).sum() / (found.sum() + drawn.data.sum())
            rows.append(row)
            print(row, flush=True)
    print(pd.DataFrame(rows).groupby("method").mean(numeric_only=True).round(3))


if __name__ == "__main__":
    main()
