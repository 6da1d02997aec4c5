"""The real rats and mice, aligned with the default settings, and a picture of each.

RODENT_PHENO_SHARED=... python benchmarks/imaging_real.py FOLDER_FOR_PICTURES
"""

import argparse
import os
from pathlib import Path

import numpy as np
from imaging_robustness import sigma

from atlases.atlas import import_atlas
from atlases.nifti import read_array, read_header, read_volume
from atlases.volume import Volume, grid_around, mask_on
from rodent_mri import RegistrationOptions, atlas_template, register_anatomical
from rodent_mri.functional.preprocess import register_run
from rodent_mri.inputs import bruker
from rodent_mri.plots.overlays import plot_alignment
from rodent_mri.quality.findings import worst_status
from rodent_mri.registration.align import EPI_LIMITS, judge_alignment

DATA = Path(os.environ["RODENT_PHENO_SHARED"], "data/mri")
OPTIONS = RegistrationOptions()


def mean_image(path):
    return Volume(read_array(path).mean(axis=-1), read_header(path).affine)


def bruker_images():
    bruker.MIN_FRAMES = 0  # its EPI is one volume, which intake passes over
    scans = map(bruker.read_scan, sorted((DATA / "bruker-pv360-mouse").rglob("2dseq")))
    return [Volume(scan.data.mean(axis=(3, 4)), scan.affine) for scan in scans]


def align(atlas, white_matter, animals, path):
    """`animals` has an anatomical and an EPI for each name; either may be None."""
    template, size = atlas_template(atlas), atlas.size
    grid = grid_around(atlas.mask.points_inside(), 0.2 * size, 1.5 * size)
    rows = {"Template": atlas.template.on(grid).data}

    def show(name, score, status, image):
        title = f"{name}: {score:.3f}, {status}"
        print(title, flush=True)
        rows[title] = image

    def show_epi(name, epi, target):
        placed = register_run(epi, target, OPTIONS)
        status = worst_status(judge_alignment(placed.alignment, epi=True))
        show(name, placed.alignment.score, status, epi.at(placed(grid.points())))
        return placed.alignment.score

    for name, (scan, epi) in animals.items():
        score = 0.0
        if scan:
            found = register_anatomical(scan.to_image(), template)
            image = found.from_template.pull(read_volume(found.image), grid).data
            show(f"{name} anatomical", found.quality["alignment"], found.status, image)
        if scan and epi:
            score = show_epi(f"{name} EPI to it", epi, found)
        if epi and score < EPI_LIMITS[0]:
            show_epi(f"{name} EPI direct", epi, template)
    outlined = np.isin(atlas.labels.on(grid, order=0).data, white_matter)
    plot_alignment(rows, mask_on(atlas.mask, grid), outlined).savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    rats = {
        "NiRodents rat": (read_volume(DATA / "rat-t2w-nirodents/sub-15_T2w.nii.gz"), None),
        "Emory rat": (None, read_volume(DATA / "rat-epi-emory/EPI_forward0.nii")),
    }
    align(sigma(), [67], rats, folder / "rats.png")
    sammba = DATA / "mouse-sammba"
    mice = {
        "Bruker mouse": bruker_images(),
        "sammba mouse": (read_volume(sammba / "anat.nii.gz"), mean_image(sammba / "func.nii.gz")),
    }
    files = ("C57BL6_mouse.ISO.nii.gz", "DSURQE.nii.gz", "DSURQE.txt")
    dsurqe = import_atlas(*(DATA / "mouse-dsurqe" / name for name in files))
    align(dsurqe, [8, 68], mice, folder / "mice.png")


if __name__ == "__main__":
    main()
