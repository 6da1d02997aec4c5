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
from rodent_mri.anatomy.bias import without_bias
from rodent_mri.functional.placement import place_run
from rodent_mri.inputs import bruker
from rodent_mri.options import RegistrationOptions
from rodent_mri.plots.overlays import plot_alignment
from rodent_mri.quality.verdict import EPI_LIMITS, verdict
from rodent_mri.registration.align import align_anatomical, judge
from rodent_mri.registration.target import make_target

DATA = Path(os.environ["RODENT_PHENO_SHARED"], "data/mri")
OPTIONS = RegistrationOptions()


def mean_image(path):
    return Volume(read_array(path).mean(axis=-1), read_header(path).affine)


def bruker_images():
    bruker.MIN_FRAMES = 0  # its EPI is one volume, which intake passes over
    scans = map(bruker.read_scan, bruker.find_reconstructions(DATA / "bruker-pv360-mouse"))
    return [Volume(scan.data.mean(axis=(3, 4)), scan.affine) for scan in scans]


def align(atlas, white_matter, animals, path):
    """`animals` has an anatomical and an EPI for each name; either may be None."""
    template, size = make_target(atlas.template, atlas.mask, OPTIONS), atlas.size
    grid = grid_around(atlas.mask.points_inside(), 0.2 * size, 1.5 * size)
    rows = {"Template": atlas.template.on(grid).data}

    def show(name, found, image, is_epi):
        title = f"{name}: {found.score:.3f}, {verdict(judge(found, '', epi=is_epi)).status}"
        print(title, flush=True)
        rows[title] = image

    for name, (scan, epi) in animals.items():
        placed = None
        if scan:
            found = align_anatomical(scan, template, OPTIONS)
            scan = without_bias(scan, found.log_bias)
            show(f"{name} anatomical", found, found.transform.pull(scan, grid).data, False)
        if scan and epi:
            brain = found.transform.inverse().pull_mask(atlas.mask, scan)
            own = make_target(scan, brain, OPTIONS, size=size)
            placed = place_run(epi, own, found.transform, OPTIONS)
            show(f"{name} EPI to it", placed.alignment, epi.at(placed(grid.points())), True)
        if epi and (not placed or placed.alignment.score < EPI_LIMITS[0]):
            placed = place_run(epi, template, None, OPTIONS)
            show(f"{name} EPI direct", placed.alignment, epi.at(placed(grid.points())), True)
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
