"""How often a simulated anatomical registers well, and whether a failure is analysed.

    RODENT_PHENO_SHARED=... python benchmarks/imaging_robustness.py [--scans 100] [--slabs]

Each scan is the SIGMA template with any of the 24 axis orders, a tilt of up to 30 degrees, a size
of 0.9 to 1.05, a smooth warp, a coil falloff of up to 5, a header at true size or times ten, and
a changed contrast (every fourth is reversed inside the brain, as in a T1-weighted scan). It has
registered well if its mean point error is under 0.25 mm and it was not excluded.

With --slabs, each is instead a correctly oriented coronal slab of 6 to 15 mm, anywhere along the
brain and tilted by up to 15 degrees.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from atlases.atlas import import_atlas
from atlases.nifti import read_volume, write_volume
from atlases.orientation import ORIENTATIONS
from atlases.volume import eroded, mask_on, move_points
from rodent_mri.options import RegistrationOptions
from rodent_mri.registration.align import align_anatomical
from rodent_mri.registration.target import make_target
from rodent_mri.simulation.head import random_head, simulate_anatomical

GOOD_MM = 0.25


def sigma():
    folder = Path(os.environ["RODENT_PHENO_SHARED"], "data/mri/sigma-v2-standardrat")
    names = ("Atlas.nii.gz", "Atlas.txt", "mask.nii.gz")
    paths = (folder / f"SIGMA_InVivo_Anatomical_Brain_{name}" for name in names)
    return import_atlas(folder / "SIGMA_template_aligned.nii.gz", *paths)


def reversed_contrast(atlas):
    template = atlas.template
    inside = eroded(mask_on(atlas.mask, template), 0.3).data
    flipped = np.maximum(2 * np.median(template.data[inside]) - template.data, 0)
    return replace(atlas, template=template.with_data(np.where(inside, flipped, template.data)))


def trial(atlas, target, seed, is_slab, path):
    """The mean point error in mm, and whether the pose was settled and turned wrongly."""
    random = np.random.default_rng(seed)
    tilt, turn = random.uniform(0, 15 if is_slab else 30), np.eye(4)
    name = "RAS" if is_slab else list(ORIENTATIONS)[random.integers(24)]
    turn[:3, :3] = ORIENTATIONS[name].T
    head = random_head(atlas, seed, scale=random.uniform(0.9, 1.05), tilt_degrees=tilt)
    contrast = {"falloff": random.uniform(1, 5), "gamma": random.uniform(0.6, 1.5)}
    scan = simulate_anatomical(head, seed, voxel_mm=0.4, margin_mm=4, **contrast)
    if is_slab:
        slices = random.integers(15, 38)
        first = random.integers(10, scan.shape[1] - 10 - slices)
        scan = scan.cropped(np.s_[0:, first : first + slices, 0:])
    write_volume(path, scan.moved(np.diag([random.choice([1, 10])] * 3 + [1]) @ turn))
    found = align_anatomical(read_volume(path), target, RegistrationOptions())
    points = target.brain.points_inside()
    in_scan = move_points(turn.T, found.transform(points))
    errors = np.linalg.norm(head.to_atlas(in_scan) - points, axis=1)
    seen = scan.covers(in_scan) if is_slab else np.s_[:]
    return errors[seen].mean(), found.pose.is_settled, found.pose.orientation != name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000, help="lower ones were tuned on")
    parser.add_argument("--slabs", action="store_true")
    arguments, atlas = parser.parse_args(), sigma()
    target = make_target(atlas.template, atlas.mask, RegistrationOptions())
    other, results = reversed_contrast(atlas), []
    with TemporaryDirectory() as folder:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.scans):
            source = other if seed % 4 == 3 else atlas
            results.append(trial(source, target, seed, arguments.slabs, Path(folder, "a.nii.gz")))
            print(f"{seed}: {1000 * results[-1][0]:.0f} µm, settled: {results[-1][1]}", flush=True)
    errors, settled, turned = np.transpose(results)
    good = (errors < GOOD_MM) & (settled > 0)
    print(f"Registered well: {good.sum()} of {len(good)}; median {1000 * np.median(errors):.0f} µm")
    print(f"Failures that were analysed: {(~good & (settled > 0)).sum()}")
    print(f"Given the wrong orientation: {turned.sum():.0f}")


if __name__ == "__main__":
    main()
