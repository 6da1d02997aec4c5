"""A functional run and an anatomical registration beside their peers, in one run.

    pip install niimath
    RODENT_PHENO_SHARED=... python benchmarks/imaging_speed.py [--quick] [--niimath PATH]

Functional: from three .nii.gz echoes of thesis size (150,000 voxels, 655 frames) to the cleaned
series on disk on a 0.3 mm grid, with registration aside. The peer is niimath (motion, echo
combination, resampling) and nilearn (smoothing, filter, regression). Neither side despikes.

Registration: a 0.16 mm anatomical under a known warp and a coil bias onto the SIGMA template,
beside N4 and antsRegistrationSyNQuick. Times are CPU seconds on one thread, children included.
"""

import argparse
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import pandas as pd
from imaging_robustness import sigma
from nilearn.maskers import NiftiMasker
from threadpoolctl import threadpool_limits

from atlases.nifti import read_array, read_volume, write_series, write_volume
from atlases.volume import mask_on
from rodent_mri.anatomy.volumes import place_regions
from rodent_mri.functional.cleaned import clean_run, output_brain
from rodent_mri.functional.native import prepare_run, read_first_echo
from rodent_mri.inputs.acquisition import read_acquisition
from rodent_mri.inputs.bids import find_scans
from rodent_mri.options import FunctionalOptions, RegistrationOptions
from rodent_mri.registration.align import align_anatomical
from rodent_mri.registration.target import make_target
from rodent_mri.registration.transform import Transform
from rodent_mri.simulation.bold import Disturbances, Scanner, simulate_run
from rodent_mri.simulation.files import write_run
from rodent_mri.simulation.head import random_head, simulate_anatomical

OPTIONS = FunctionalOptions(despike=False, confounds=("motion",))


def timed(work: Callable):
    start = sum(os.times()[:4])
    result = work()
    return sum(os.times()[:4]) - start, result


def our_run(scan, atlas, brain, regions, folder):
    acquisition = read_acquisition(scan)

    def read_echo(echo, box):
        return read_array(scan.files[echo], box)

    first = read_first_echo(read_echo, acquisition, 0)
    run = prepare_run(
        first, mask_on(atlas.mask, first.reference).data, read_echo, acquisition, OPTIONS
    )
    tr = acquisition.tr_seconds
    cleaned = clean_run(run, brain, brain.points_inside(), regions, OPTIONS, tr_seconds=tr)
    series = cleaned.cleaner.series(cleaned.voxels)
    write_series(folder / "ours.nii.gz", cleaned.mask, series, frame_seconds=tr)


def peer_run(scan, niimath, scanner, folder):
    def call(*words):
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "AFNI_COMPRESSOR": "GZIP"}
        subprocess.run([niimath, *words], cwd=folder, env=one_thread, check=True)

    first, *later = scan.files
    milliseconds = ",".join(f"{1000 * seconds:g}" for seconds in scanner.echo_seconds)
    call(first, "-moco", "-estimate", "motion.1D")
    resample = ("-resample", "brain.nii.gz", "-hmc", "motion.1D", "moved.nii")
    call(first, "-optcom", milliseconds, *later, "-gz", "0", *resample)
    masker = NiftiMasker(
        folder / "brain.nii.gz", smoothing_fwhm=0.5, detrend=True, standardize=None,
        high_pass=0.01, low_pass=0.1, t_r=scanner.tr_seconds,
    )  # fmt: skip
    series = masker.fit_transform(folder / "moved.nii", confounds=np.loadtxt(folder / "motion.1D"))
    nib.save(masker.inverse_transform(series), folder / "theirs.nii.gz")


def compare_runs(atlas, niimath, quick, folder):
    scanner = Scanner(frames=80 if quick else 655)
    head = random_head(atlas, 0, warp_mm=0, tilt_degrees=0, shift_mm=0)
    run = simulate_run(head, [], np.eye(0), 0, scanner=scanner, disturbances=Disturbances(poses=4))
    # More of the head, up to about the thesis's number of voxels.
    padding = [(0, max(n - m, 0)) for n, m in zip((44, 64, 44), run.echoes[0].shape, strict=False)]
    for number, echo in enumerate(run.echoes):
        run.echoes[number] = np.pad(echo, [*padding, (0, 0)], mode="reflect")
    write_run(folder, "a", None, run)
    print(f"Run: {run.echoes[0].shape} x {len(run.echoes)} echoes")
    run.echoes.clear()
    (scan,), brain = find_scans(folder)[0], output_brain(atlas.mask, OPTIONS, atlas.size)
    write_volume(folder / "brain.nii.gz", brain)
    regions = place_regions(atlas, Transform(np.eye(4)))
    ours, _ = timed(partial(our_run, scan, atlas, brain, regions, folder))
    theirs, _ = timed(partial(peer_run, scan, niimath, scanner, folder))
    print(
        f"  ours {ours:.1f} s; niimath and nilearn {theirs:.1f} s; {theirs / ours:.1f} times ours"
    )


def our_registration(atlas, points, folder):
    options = RegistrationOptions()
    target = make_target(atlas.template, atlas.mask, options)
    return align_anatomical(read_volume(folder / "scan.nii.gz"), target, options).transform(points)


def peer_registration(points, folder):
    import ants

    fixed, scan = (ants.image_read(f"{folder}/{name}.nii.gz") for name in ("template", "scan"))
    corrected = ants.n4_bias_field_correction(scan, spline_param=[1, 1, 1])
    kind = "antsRegistrationSyNQuick[s]"
    found = ants.registration(fixed, corrected, kind, outprefix=f"{folder}/quick")
    lps = pd.DataFrame(points * [-1, -1, 1], columns=list("xyz"))
    return ants.apply_transforms_to_points(3, lps, found["fwdtransforms"]).to_numpy() * [-1, -1, 1]


def compare_registrations(atlas, quick, folder):
    voxel_mm, head = 0.5 if quick else 0.16, random_head(atlas, 1, scale=0.96, warp_mm=0.35)
    scan = simulate_anatomical(head, 1, voxel_mm=voxel_mm, gamma=0.8)
    write_volume(folder / "scan.nii.gz", scan)
    write_volume(folder / "template.nii.gz", atlas.template.on(scan, order=3))
    points = atlas.mask.points_inside()[::100]
    print(f"Anatomical: {scan.shape}")
    times = []
    for name, work in {
        "ours": partial(our_registration, atlas, points, folder),
        "SyNQuick": partial(peer_registration, points, folder),
    }.items():
        seconds, found = timed(work)
        error_mm = np.linalg.norm(head.to_atlas(found) - points, axis=1).mean()
        times.append(seconds)
        print(f"  {name} {seconds:.1f} s, mean point error {1000 * error_mm:.0f} µm")
    print(f"  SyNQuick takes {times[1] / times[0]:.1f} times ours")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a size that only shows that it runs")
    parser.add_argument("--niimath", default="niimath")
    arguments, atlas = parser.parse_args(), sigma()
    with TemporaryDirectory() as folder, threadpool_limits(1):
        compare_runs(atlas, arguments.niimath, arguments.quick, Path(folder))
        compare_registrations(atlas, arguments.quick, Path(folder))


if __name__ == "__main__":
    main()
