"""A functional run and an anatomical registration beside their peers, in one run.

    pip install niimath tedana six picsl-greedy
    RODENT_PHENO_SHARED=... python benchmarks/imaging_speed.py [--peers NAME ...] [--quick]

Peers niimath and ants: from three .nii.gz echoes of thesis size (147,000 voxels, 655 frames) to
the cleaned series on disk on a 0.3 mm grid, with registration aside. niimath, or ANTsPy with
tedana, estimates motion, combines the echoes and resamples; nilearn then smooths, filters and
regresses. It gets only its cosine high-pass, as its band-pass is far slower. They cannot despike,
so ours is timed without that and with it.

Peers synquick and greedy: a 0.16 mm anatomical under a known warp onto the SIGMA template, without
and with a coil bias. SyNQuick gets N4 first where there is a bias. With --rough, the warp's waves
are 4 to 8 mm long, not 9 to 18.

Each job has its own process. Times are CPU seconds on one thread, children included and imports
left out. Peak memory is read from /proc, so this needs Linux.
"""

import argparse
import multiprocessing
import os
import re
import subprocess
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import pandas as pd
from imaging_robustness import sigma
from imaging_study import thesis_anatomical, thesis_run

from atlases.nifti import read_mask, read_volume, write_series, write_volume
from atlases.volume import dilated, mask_on
from rodent_mri.anatomy.regions import load_regions, place_regions, save_regions
from rodent_mri.anatomy.template import atlas_template
from rodent_mri.functional.denoising import denoise_run
from rodent_mri.functional.native import prepare_run, read_first_echo
from rodent_mri.inputs.acquisition import read_acquisition
from rodent_mri.inputs.bids import find_scans
from rodent_mri.options import FunctionalOptions, RegistrationOptions
from rodent_mri.registration.align import align_anatomical
from rodent_mri.registration.target import make_target
from rodent_mri.registration.transform import Transform, read_warp
from rodent_mri.simulation.files import write_run
from rodent_mri.simulation.head import random_head

SAME_JOB = FunctionalOptions(despike=False, confounds=("motion",))
ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")


def _measured(folder, libraries, work, *arguments):
    os.chdir(folder)
    for library in libraries:
        import_module(library)
    start = sum(os.times()[:4])
    result = work(*arguments)
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return sum(os.times()[:4]) - start, int(peak_kb) * 1024 / 1e9, result


def measure(*job):
    """CPU seconds, peak GB and the result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, *job).result()


def our_run(scan, options):
    acquisition, brain = read_acquisition(scan), read_mask("brain.nii.gz")
    first = read_first_echo(acquisition, 0)
    run = prepare_run(first, read_mask("native.nii.gz").data.T, acquisition, options)
    del first
    tr, regions = acquisition.tr_seconds, load_regions(Path("regions.npz"))
    cleaned = denoise_run(run, brain, brain.points_inside(), regions, options, tr_seconds=tr)
    series = cleaned.cleaner.series(cleaned.voxels)
    write_series(Path("ours.nii.gz"), cleaned.mask, series, frame_seconds=tr)


def nilearn_clean(moved, motion, tr_seconds):
    from nilearn.maskers import NiftiMasker

    masker = NiftiMasker(
        "brain.nii.gz", smoothing_fwhm=0.5, detrend=True, standardize=None,
        high_pass=0.01, t_r=tr_seconds, clean_args={"filter": "cosine"},
    )  # fmt: skip
    series = masker.fit_transform(moved, confounds=motion)
    nib.save(masker.inverse_transform(series), "theirs.nii.gz")


def niimath_run(scan, niimath):
    acquisition, (first, *later) = read_acquisition(scan), scan.files
    milliseconds = ",".join(f"{1000 * seconds:g}" for seconds in acquisition.echo_seconds)
    subprocess.run([niimath, first, "-moco", "-estimate", "motion.1D"], check=True)
    resample = ("-resample", "brain.nii.gz", "-hmc", "motion.1D", "moved.nii")
    combine = ("-optcom", milliseconds, *later)
    subprocess.run([niimath, first, *combine, "-gz", "0", *resample], check=True)
    nilearn_clean("moved.nii", np.loadtxt("motion.1D"), acquisition.tr_seconds)


def ants_run(scan, _):
    import ants
    from tedana.workflows import t2smap_workflow

    acquisition, paths = read_acquisition(scan), list(map(str, scan.files))
    seconds = acquisition.echo_seconds.tolist()
    t2smap_workflow(paths, seconds, out_dir="tedana", mask="near.nii.gz", quiet=True)
    first, combined = map(ants.image_read, (paths[0], "tedana/desc-optcom_bold.nii.gz"))
    mask, grid = (ants.image_read(f"{name}.nii.gz") for name in ("near", "brain"))
    reference = ants.slice_image(first, 3, 10)
    found = ants.motion_correction(first, reference, mask=mask, outprefix="motion")
    transforms = found["motion_parameters"]
    frames = [
        ants.apply_transforms(grid, frame, transform, interpolator="bSpline").numpy()
        for frame, transform in zip(ants.ndimage_to_list(combined), transforms, strict=True)
    ]
    motion = np.array([ants.read_transform(names[0]).parameters for names in transforms])
    moved = nib.Nifti1Image(np.stack(frames, axis=-1), nib.load("brain.nii.gz").affine)
    nilearn_clean(moved, motion[:, [1, 2, 5, 9, 10, 11]], acquisition.tr_seconds)


def compare_runs(atlas, peers, arguments, folder):
    head = random_head(atlas, 0, warp_mm=0, tilt_degrees=0, shift_mm=0)
    run = thesis_run(head, arguments.quick)
    write_run(folder, "a", None, run)
    print(f"Run: {run.echoes[0].shape} x {len(run.echoes)} echoes")
    native = mask_on(atlas.mask, replace(atlas.mask, data=run.echoes[0], affine=run.affine))
    run.echoes.clear()
    write_volume(folder / "native.nii.gz", native)
    write_volume(folder / "near.nii.gz", dilated(native, 1.0))
    write_volume(folder / "brain.nii.gz", atlas_template(atlas).map_grid(SAME_JOB.voxel_mm))
    save_regions(folder / "regions.npz", place_regions(atlas, Transform(np.eye(4))))
    (scan,), times = find_scans(folder)[0], []
    for name, options in (("with every default step", FunctionalOptions()), ("same job", SAME_JOB)):
        seconds, peak_gb, _ = measure(folder, (), our_run, scan, options)
        times.append(seconds)
        print(f"  ours, {name}: {seconds:.1f} s, {peak_gb:.2f} GB at peak", flush=True)
    for name in peers:
        work, libraries = RUN_PEERS[name]
        seconds, _, _ = measure(folder, libraries, work, scan, arguments.niimath)
        print(f"  {name}: {seconds:.1f} s, {seconds / times[1]:.1f} times ours", flush=True)


def our_registration(points, _):
    options, template = RegistrationOptions(), read_volume(Path("template.nii.gz"))
    target = make_target(template, read_mask("mask.nii.gz"), options)
    return align_anatomical(read_volume(Path("scan.nii.gz")), target, options).transform(points)


def synquick_registration(points, is_biased):
    import ants

    ants.config.set_ants_deterministic(True, 1)
    fixed, scan = (ants.image_read(f"{name}.nii.gz") for name in ("template", "scan"))
    if is_biased:
        scan = ants.n4_bias_field_correction(scan, spline_param=[1, 1, 1])
    found = ants.registration(fixed, scan, "antsRegistrationSyNQuick[s]", outprefix="quick")
    lps = pd.DataFrame(points * [-1, -1, 1], columns=list("xyz"))
    return ants.apply_transforms_to_points(3, lps, found["fwdtransforms"]).to_numpy() * [-1, -1, 1]


def greedy_registration(points, _):
    from picsl_greedy import Greedy3D

    common = "-threads 1 -V 0 -i template.nii.gz scan.nii.gz -gm surround.nii.gz -m NCC 2x2x2"
    Greedy3D().execute(f"{common} -a -dof 12 -ia-identity -n 100x50x0x0 -o affine.mat")
    Greedy3D().execute(f"{common} -it affine.mat -n 100x100x60x0 -o warp.nii.gz")
    Greedy3D().execute("-V 0 -rf template.nii.gz -r warp.nii.gz affine.mat -rc whole.nii.gz")
    return read_warp(Path("whole.nii.gz"))(points)


def compare_registrations(atlas, peers, arguments, folder):
    head, points = (
        random_head(atlas, 7, scale=0.96, warp_mm=0.35),
        atlas.mask.points_inside()[::100],
    )
    if arguments.rough:
        head = replace(head, wave_vectors=2.2 * head.wave_vectors)
    jobs = {"ours": (our_registration, ["ants"])} | {n: REGISTRATION_PEERS[n] for n in peers}
    for falloff in arguments.falloff:
        scan = thesis_anatomical(head, arguments.quick, gamma=0.8, falloff=falloff)
        mask = mask_on(atlas.mask, scan)
        images = {"scan": scan, "template": atlas.template.on(scan, order=3), "mask": mask}
        for name, image in (images | {"surround": dilated(mask, 1.0)}).items():
            write_volume(folder / f"{name}.nii.gz", image)
        print(f"Anatomical: {scan.shape}, coil falloff {falloff:g}")
        results = []
        for name, (work, libraries) in jobs.items():
            seconds, _, found = measure(folder, libraries, work, points, falloff > 1)
            error_um = 1000 * np.linalg.norm(head.to_atlas(found) - points, axis=1).mean()
            results.append((seconds, error_um))
            slower, worse = np.divide(results[-1], results[0])
            print(
                f"  {name}: {seconds:.1f} s ({slower:.1f} times ours), mean point error "
                f"{error_um:.0f} µm ({worse:.2f} times ours)",
                flush=True,
            )


# Each peer's job, and the libraries that are imported before its clock starts.
RUN_PEERS = {
    "niimath": (niimath_run, ["nilearn.maskers"]),
    "ants": (ants_run, ["nilearn.maskers", "ants", "tedana.workflows"]),
}
REGISTRATION_PEERS = {
    "synquick": (synquick_registration, ["ants"]),
    "greedy": (greedy_registration, ["picsl_greedy"]),
}


def main():
    parser, names = argparse.ArgumentParser(description=__doc__), [*RUN_PEERS, *REGISTRATION_PEERS]
    parser.add_argument("--peers", nargs="+", choices=names, default=names)
    parser.add_argument("--quick", action="store_true", help="a size that only shows that it runs")
    parser.add_argument("--rough", action="store_true")
    parser.add_argument("--falloff", type=float, nargs="+", default=[1, 2.5], help="1 is no bias")
    parser.add_argument("--niimath", default="niimath", help="the program")
    arguments, atlas = parser.parse_args(), sigma()
    os.environ.update(dict.fromkeys(ONE_THREAD, "1"))
    for compare, known in ((compare_runs, RUN_PEERS), (compare_registrations, REGISTRATION_PEERS)):
        if peers := [name for name in arguments.peers if name in known]:
            with TemporaryDirectory() as folder:
                compare(atlas, peers, arguments, Path(folder))


if __name__ == "__main__":
    main()
