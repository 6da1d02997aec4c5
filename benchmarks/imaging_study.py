"""Scans of the thesis's size on the SIGMA atlas, and a study of them that is ready to run.

RODENT_PHENO_SHARED=... python benchmarks/imaging_study.py FOLDER [--scans 8] [--quick]
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from imaging_robustness import sigma

from atlases.atlas import save_atlas
from flows.study.folder import create_study
from rodent_mri.simulation.bold import Disturbances, Scanner, simulate_run
from rodent_mri.simulation.files import write_anatomical, write_run
from rodent_mri.simulation.head import random_head, simulate_anatomical

RUN_VOXELS = 64 * 48 * 48


def thesis_run(head, quick=False):
    """Three echoes of 655 frames, with noise below the head, up to the thesis's voxel count."""
    scanner = Scanner(frames=80 if quick else 655)
    run = simulate_run(head, [], np.eye(0), 0, scanner=scanner, disturbances=Disturbances(poses=4))
    width, length, height, _ = run.echoes[0].shape
    extra = max(round(RUN_VOXELS / (width * length)) - height, 0)
    run.affine[2, 3] -= extra * scanner.voxel_mm
    for number, echo in enumerate(run.echoes):
        noise = np.random.default_rng(number).integers(
            0, 30, (*echo.shape[:2], extra, echo.shape[3]), np.int16
        )
        run.echoes[number] = np.concatenate([noise, echo], axis=2)
    return run


def thesis_anatomical(head, quick=False, **contrast):
    """0.16 mm voxels, and about as many as the thesis's 192 x 160 x 128."""
    return simulate_anatomical(head, 1, voxel_mm=0.5 if quick else 0.16, margin_mm=3.7, **contrast)


def make_study(folder: Path, n_scans: int, *, quick=False):
    """Every animal gets a copy of one simulated rat's scans, which costs a run just as much."""
    study, atlas = create_study(folder), sigma()
    save_atlas(atlas, study.atlas)
    head, animals = random_head(atlas, 0, scale=0.97), [f"r{n}" for n in range(n_scans)]
    (study.root / "animals.csv").write_text("\n".join(["animal", *animals, ""]))
    write_anatomical(study.bids, "r0", None, thesis_anatomical(head, quick, gamma=0.8))
    write_run(study.bids, "r0", None, thesis_run(head, quick))
    for path in list(study.bids.glob("sub-r0/*/*")):
        for animal in animals[1:]:
            copy = study.bids / path.relative_to(study.bids).as_posix().replace("r0", animal)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scans", type=int, default=8)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    make_study(arguments.folder, arguments.scans, quick=arguments.quick)
