"""Echo combination beside tedana, and motion estimates beside niimath, which ports 3dvolreg.

    pip install tedana six niimath
    RODENT_PHENO_SHARED=... python benchmarks/imaging_peers.py [--niimath PATH]

Echoes: tedana's real three-echo sample. Motion: the SIGMA head at 0.45 mm under known rigid
motion, alone and then with a coil gradient that stays put and a jaw that moves by itself.
"""

import argparse
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from imaging_robustness import sigma
from scipy.spatial.transform import Rotation
from tedana.workflows import t2smap_workflow

from atlases.nifti import write_volume
from atlases.volume import Volume, dilated, grid_around, mask_on, move_points
from rodent_mri.functional.echoes import fit_echoes
from rodent_mri.functional.motion import estimate_motion

FRAMES = 30


def compare_echoes(folder):
    source = Path(os.environ["RODENT_PHENO_SHARED"], "data/mri/multiecho-human-tedana")
    paths, seconds = sorted(source.glob("echo*")), np.array([0.0145, 0.0385, 0.0625])
    images = [nib.load(path) for path in paths]
    echoes = np.stack([image.get_fdata() for image in images])
    means = echoes.mean(axis=-1)
    brain = Volume(means[0] > means[0].mean(), images[0].affine)
    write_volume(folder / "mask.nii.gz", brain)
    mask = str(folder / "mask.nii.gz")
    t2smap_workflow(
        list(map(str, paths)), list(seconds), out_dir=str(folder), mask=mask, quiet=True
    )
    theirs = nib.load(folder / "desc-optcom_bold.nii.gz").get_fdata()
    fit = fit_echoes(means, seconds, brain.data)
    ours = (fit.weights[..., None] * echoes).sum(axis=0)
    counts = nib.load(folder / "desc-adaptiveGoodSignal_mask.nii.gz").get_fdata()
    same = brain.data & (counts == fit.good_echoes)
    print(f"As many good echoes as tedana in {same.sum() / brain.data.sum():.1%} of voxels. There:")
    for count in (3, 2, 1):
        where = same & (fit.good_echoes == count)
        gap = np.abs(ours[where] / np.maximum(theirs[where], 1e-9) - 1)
        median, high = np.percentile(gap, [50, 99])
        print(f"  {where.sum()} with {count} good: median {median:.2g}, 99th centile {high:.2g}")


def moving_head(atlas, hard):
    random, grid = np.random.default_rng(0), grid_around(atlas.mask.points_inside(), 0.45, 3.0)
    points, head = grid.points(), atlas.template.smoothed(0.35)
    level = np.median(head.at(atlas.mask.points_inside()))
    truth = np.tile(np.eye(4), (FRAMES, 1, 1))
    truth[1:, :3, :3] = Rotation.from_rotvec(random.normal(0, 0.006, (FRAMES - 1, 3))).as_matrix()
    truth[1:, :3, 3] = random.normal(0, 0.1, (FRAMES - 1, 3))
    frames = []
    for matrix in truth:
        frame = head.at(move_points(np.linalg.inv(matrix), points), order=3, extend=True) / level
        if hard:
            jaw = np.exp(-(((points - [0, random.normal(4, 0.5), -5.5]) / 1.5) ** 2).sum(axis=-1))
            frame = (frame + jaw) * np.exp(0.07 * (points[..., 2] - 1))
        frames.append(1000 * (frame + random.normal(0, 0.02, grid.shape)))
    return grid, np.array(frames, np.float32), truth


def niimath_motion(niimath, grid, frames, folder):
    """Its rows undo the motion: roll, pitch and yaw in degrees, then mm up, left and back."""
    write_volume(folder / "run.nii.gz", grid.with_data(np.moveaxis(frames, 0, -1)), frame_seconds=2)
    subprocess.run([niimath, "run.nii.gz", "-moco", "-estimate", "p.1D"], cwd=folder, check=True)
    rows, centre = np.loadtxt(folder / "p.1D"), grid.corners().mean(axis=0)
    matrices = np.tile(np.eye(4), (len(rows), 1, 1))
    turns = Rotation.from_euler("zxy", rows[:, :3] * [-1, 1, 1], degrees=True).as_matrix()
    matrices[:, :3, :3] = turns
    matrices[:, :3, 3] = centre - turns @ centre + rows[:, [4, 5, 3]] * [1, 1, -1]
    return matrices


def compare_motion(niimath, folder):
    atlas = sigma()
    inside = atlas.mask.points_inside()[::100]
    print("Motion error in the brain, µm:")
    for case, hard in (("plain", False), ("coil and jaw", True)):
        grid, frames, truth = moving_head(atlas, hard)
        mask = dilated(mask_on(atlas.mask, grid), 0.45).data
        estimates = {
            "ours": estimate_motion(frames, grid.with_data(frames[0]), mask),
            "niimath": niimath_motion(niimath, grid, frames, folder),
        }
        for name, found in estimates.items():
            gaps = (move_points(a - b, inside) for a, b in zip(found[1:], truth[1:], strict=True))
            errors = [1000 * np.linalg.norm(gap, axis=1).mean() for gap in gaps]
            print(f"  {case}, {name}: mean {np.mean(errors):.1f}, worst frame {max(errors):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--niimath", default="niimath")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        compare_echoes(Path(folder))
        compare_motion(arguments.niimath, Path(folder))


if __name__ == "__main__":
    main()
