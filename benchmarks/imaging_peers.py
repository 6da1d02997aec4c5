"""Echo combination beside tedana, motion beside AFNI's 3dvolreg, and what tedana's ICA does.

    pip install tedana six; and AFNI, such as conda-forge's
    RODENT_PHENO_SHARED=... python benchmarks/imaging_peers.py [--parts NAME ...] [--volreg PATH]

Echoes: tedana's real three-echo sample. Motion: the SIGMA head at 0.45 mm under known rigid
motion, alone and then with a coil gradient that stays put and a jaw that moves by itself. ICA:
simulated runs with known correlations, without and with artefacts that are alike in every echo.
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
from atlases.volume import Volume, grid_around, mask_on, move_points
from rodent_mri.anatomy.regions import place_regions
from rodent_mri.anatomy.template import atlas_template
from rodent_mri.functional.denoising import denoise_run
from rodent_mri.functional.echoes import fit_echoes
from rodent_mri.functional.motion import estimate_motion, motion_mask
from rodent_mri.functional.native import prepare_run, read_first_echo
from rodent_mri.inputs.acquisition import read_acquisition
from rodent_mri.inputs.bids import find_scans
from rodent_mri.options import FunctionalOptions
from rodent_mri.registration.transform import Transform
from rodent_mri.simulation.bold import Disturbances, Scanner, simulate_run, source_masks
from rodent_mri.simulation.files import write_run
from rodent_mri.simulation.head import random_head

FRAMES = 30
PARTS = ("echoes", "motion", "ica")
# Regions that do not touch, by their Waxholm ids.
SOURCES = {
    (name, side): [label]
    for name, label in {
        "lateral_orbitofrontal": 401,
        "amygdala": 501,
        "caudate_putamen": 197,
    }.items()
    for side in ("left", "right")
}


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


def volreg_motion(volreg, grid, frames, folder):
    """Its matrices take the first frame's points to each frame's, in LPS."""
    write_volume(folder / "run.nii.gz", grid.with_data(np.moveaxis(frames, 0, -1)), frame_seconds=2)
    command = [
        volreg,
        "-base",
        "0",
        "-prefix",
        "NULL",
        "-overwrite",
        "-1Dmatrix_save",
        "m.aff12.1D",
    ]
    subprocess.run([*command, "run.nii.gz"], cwd=folder, check=True, capture_output=True)
    matrices, flip = np.tile(np.eye(4), (len(frames), 1, 1)), np.diag([-1, -1, 1, 1])
    matrices[:, :3] = np.loadtxt(folder / "m.aff12.1D").reshape(-1, 3, 4)
    return flip @ matrices @ flip


def compare_motion(volreg, folder):
    atlas = sigma()
    inside = atlas.mask.points_inside()[::100]
    print("Motion error in the brain, µm:")
    for case, hard in (("plain", False), ("coil and jaw", True)):
        grid, frames, truth = moving_head(atlas, hard)
        mask = motion_mask(mask_on(atlas.mask, grid))
        estimates = {
            "ours": estimate_motion(frames, grid.with_data(frames[0]), mask),
            "3dvolreg": volreg_motion(volreg, grid, frames, folder),
        }
        for name, found in estimates.items():
            gaps = (move_points(a - b, inside) for a, b in zip(found[1:], truth[1:], strict=True))
            errors = [1000 * np.linalg.norm(gap, axis=1).mean() for gap in gaps]
            print(f"  {case}, {name}: mean {np.mean(errors):.1f}, worst frame {max(errors):.1f}")


def cleaned_correlations(scan, atlas, regions, options):
    acquisition = read_acquisition(scan)
    first = read_first_echo(acquisition, 0)
    brain = atlas_template(atlas).map_grid(options.voxel_mm)
    mask = mask_on(atlas.mask, first.reference).data
    run = prepare_run(first, mask, acquisition, options)
    tr = acquisition.tr_seconds
    cleaned = denoise_run(run, brain, brain.points_inside(), regions, options, tr_seconds=tr)
    signals = cleaned.regions[:, [cleaned.region_keys.index(key) for key in SOURCES]]
    return np.corrcoef(cleaned.cleaner.series(signals).T), cleaned.cleaner.degrees_of_freedom


def compare_denoising(folder):
    atlas, planted = sigma(), np.eye(len(SOURCES))
    planted[[0, 1, 4], [2, 3, 5]] = planted[[2, 3, 5], [0, 1, 4]] = 0.6, -0.3, 0.5
    head = random_head(atlas, 0, warp_mm=0, tilt_degrees=0, shift_mm=0)
    sources, regions = source_masks(head, SOURCES), place_regions(atlas, Transform(np.eye(4)))
    print("Error in 15 correlations, and what comes back for the planted 0.6, -0.3 and 0.5:")
    for seed, artefacts in enumerate((0, 0, 8, 8), start=1):
        trouble = Disturbances(poses=3, global_signal=0, artefacts=artefacts)
        run = simulate_run(head, sources, planted, seed, scanner=Scanner(0.6), disturbances=trouble)
        write_run(folder, "a", None, run)
        for ica in (False, True):
            options = FunctionalOptions(ica_denoising=ica, confounds=("motion",))
            r, freedom = cleaned_correlations(find_scans(folder)[0][0], atlas, regions, options)
            errors = np.abs(r - planted)[np.triu_indices(len(r), 1)]
            print(
                f"  {artefacts} artefacts, ICA {'on' if ica else 'off'}: mean {errors.mean():.3f}, "
                f"worst {errors.max():.3f}; {r[[0, 1, 4], [2, 3, 5]].round(2)}; {freedom} df",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--volreg", default="3dvolreg")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        if "echoes" in arguments.parts:
            compare_echoes(Path(folder))
        if "motion" in arguments.parts:
            compare_motion(arguments.volreg, Path(folder))
        if "ica" in arguments.parts:
            compare_denoising(Path(folder))


if __name__ == "__main__":
    main()
