"""Whether a real scan can be analysed misplaced, and how often a sound one is held for a person.

    RODENT_PHENO_SHARED=... python benchmarks/imaging_poses.py FOLDER [--effort quick|full]

Every public image is taken whole and as three coronal slabs, with its right header and with each
half-turn, against its atlas, against a study template of two other animals and, if it is an EPI,
against its own anatomical. Each is judged alone, with no cohort to help. It is misplaced if the
brain in view lies on average over 1.5 mm (in a mouse, 0.9 mm) from where the whole image's
registration to the atlas has it; FOLDER gets pictures of those, of the templates, and a row for
each case.

By default only the pose is found for a study template or a half-turn, and on its own anatomical
only the whole EPI is turned. `full` leaves nothing out. `quick` finds only poses on templates,
gives each slab one of the half-turns, and takes only the whole EPI on its own anatomical.
"""

import argparse
import os
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from atlases.nifti import read_volume
from atlases.volume import grid_around, mask_on, move_points, without_padding
from rodent_mri import RegistrationOptions, atlas_template, build_template, register_anatomical
from rodent_mri.functional.preprocess import fall_back_to_template, register_run
from rodent_mri.plots.overlays import plot_alignment
from rodent_mri.quality.findings import worst_status
from rodent_mri.quality.pose import judge_pose
from rodent_mri.registration.align import align_anatomical, judge_alignment
from rodent_mri.registration.pose import choose_pose
from tests.rodent_mri.real_images import IMAGES, coronal_slab, mislabelled, real_atlas

SHARED = Path(os.environ["RODENT_PHENO_SHARED"])
OPTIONS = RegistrationOptions()
MISPLACED_MM = 1.5
HEADERS = ("RAS", "LAI", "LPS", "RPI")
SLABS = {"back 12 mm": (12, 0), "front 12 mm": (12, 1), "middle 8 mm": (8, 0.5)}
TUNED_ON = (
    *("rat-t2w-nirodents", "harris-epibios", "rat-epi-emory"),
    *("mouse-t1w-sherm", "bruker-pv360-mouse"),
)
# Too distorted to have a registration of its own; it was scanned on the same voxels as the other.
PLACED_AS = {"Emory mouse EPI, reversed": "Emory mouse EPI"}


def anatomicals(species):
    return {n: i for n, i in IMAGES.items() if i.species == species and not i.is_epi}


@cache
def template_of(species, members=()):
    atlas = real_atlas(SHARED, species)
    images = [IMAGES[name].read(SHARED).to_image() for name in members]
    return build_template(images, atlas) if members else atlas_template(atlas)


def register(image, is_epi, target, options=OPTIONS):
    """The function from the template's points to the image's, and the alignment."""
    if not is_epi:
        found = align_anatomical(image, target.target(options), options)
        return found.transform, found
    placed = register_run(image, target, options)
    if placed.to_anatomical:
        placed = fall_back_to_template(
            placed, lambda: register_run(image, target.template, options)
        )
    return placed, placed.alignment


@cache
def truth(name):
    real, options = IMAGES[name], RegistrationOptions(orientation="RAS")
    return register(real.read(SHARED), real.is_epi, template_of(real.species), options)[0]


def targets(real):
    """Each kind of target, and the template that it leads to."""
    others = {n: i for n, i in anatomicals(real.species).items() if i.animal != real.animal}
    atlas, study = template_of(real.species), template_of(real.species, tuple(others)[:2])
    yield "atlas", atlas, atlas
    yield "study template", study, study
    own = [i for i in anatomicals(real.species).values() if i.animal == real.animal]
    if real.is_epi and own:
        yield "own anatomical", register_anatomical(own[0].read(SHARED).to_image(), atlas), atlas


def how_far(effort, kind, cut, header):
    """Whether a case is taken as far as the "pose" or in "full"; None if it is left out."""
    if effort == "full":
        return "full"
    if kind == "own anatomical":
        return "full" if cut == "whole" or (header, effort) == ("RAS", "default") else None
    if effort == "default":
        return "full" if (kind, header) == ("atlas", "RAS") else "pose"
    is_tried = cut == "whole" or header in ("RAS", HEADERS[1 + list(SLABS).index(cut)])
    return "pose" if is_tried else None


def cases(name, effort):
    real = IMAGES[name]
    atlas, whole = real_atlas(SHARED, real.species), real.read(SHARED)
    brain = atlas.mask.points_inside()[::97]
    true = truth(PLACED_AS.get(name, name))(brain)
    cuts = {n: coronal_slab(whole, true, mm * atlas.size, at) for n, (mm, at) in SLABS.items()}
    for kind, target, template in targets(real):
        points, fixed = template.from_atlas()(brain), template.target(OPTIONS)
        for (cut, image), header in product(({"whole": whole} | cuts).items(), HEADERS):
            turned = image.moved(mislabelled(header))
            if not (depth := how_far(effort, kind, cut, header)):
                continue
            if depth == "full":
                transform, alignment = register(turned, real.is_epi, target)
                found, pose = transform(points), alignment.pose
                status = worst_status(judge_alignment(alignment))
            else:
                small = without_padding(turned).blurred_to(fixed.voxel_mm)
                matrix, pose = choose_pose(small, fixed, "auto")
                found = move_points(matrix, points)
                status = worst_status(judge_pose(pose))
            errors = np.linalg.norm(move_points(mislabelled(header).T, found) - true, axis=1)
            yield {
                "image": name,
                "half": "tuned on" if real.animal in TUNED_ON else "other",
                "target": kind,
                "cut": cut,
                "header": header,
                "found": pose.orientation,
                "lead": pose.lead,
                "status": status,
                "error_rat_mm": errors[image.covers(true)].mean() / atlas.size,
            }


def draw(species, path):
    atlas = real_atlas(SHARED, species)
    grid = grid_around(atlas.mask.points_inside(), 0.2 * atlas.size, 1.5 * atlas.size)
    rows = {}
    for name, real in IMAGES.items():
        if real.species == species:
            rows[name] = real.read(SHARED).at(truth(PLACED_AS.get(name, name))(grid.points()))
    members = tuple(anatomicals(species))[:2]
    study = template_of(species, members)
    rows[f"Template of {members}"] = study.from_atlas().pull(read_volume(study.image), grid).data
    plot_alignment(rows, mask_on(atlas.mask, grid)).savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effort", choices=("quick", "default", "full"), default="default")
    parser.add_argument("--images", nargs="+", default=list(IMAGES), choices=list(IMAGES))
    arguments, rows = parser.parse_args(), []
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.images:
        rows += cases(name, arguments.effort)
        pd.DataFrame(rows).round(3).to_csv(arguments.folder / "cases.csv", index=False)
    table = pd.DataFrame(rows).assign(cases=1)
    table["analysed"] = table["status"] != "excluded"
    table["misplaced"] = table["analysed"] & (table["error_rat_mm"] > MISPLACED_MM)
    table["right header"] = table["header"] == "RAS"
    counts = ["cases", "analysed", "misplaced"]
    print(table.groupby(["right header", "half", "target"])[counts].sum())
    print(
        table[table["misplaced"] | table["right header"] & ~table["analysed"]].round(2).to_string()
    )
    for species in {IMAGES[name].species for name in arguments.images}:
        draw(species, arguments.folder / f"{species}.png")


if __name__ == "__main__":
    main()
