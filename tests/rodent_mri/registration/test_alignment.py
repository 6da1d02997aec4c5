from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from atlases.atlas import import_atlas
from atlases.nifti import read_volume, write_image, write_volume
from atlases.orientation import ORIENTATIONS
from atlases.phantom import phantom_atlas
from atlases.volume import Volume, bounding_box, move_points, without_padding
from rodent_mri.errors import ScanError
from rodent_mri.options import RegistrationOptions
from rodent_mri.registration.align import (
    align_anatomical,
    align_epi_to_anatomical,
    align_epi_to_template,
    judge_alignment,
)
from rodent_mri.registration.polish import Disagreement
from rodent_mri.registration.pose import allowed_orientations, find_poses, likely_poses
from rodent_mri.registration.target import make_target
from rodent_mri.registration.transform import Transform, read_warp, warp_image
from rodent_mri.simulation.head import random_head, simulate_anatomical

ATLAS = phantom_atlas(0.3)
OPTIONS = RegistrationOptions(voxel_mm=0.8, warp_iterations=(5, 15))
TARGET = make_target(ATLAS.template, ATLAS.mask, OPTIONS)
POINTS = TARGET.brain.points_inside()
HEAD = random_head(ATLAS, 0, scale=0.93, tilt_degrees=15)
SCAN = simulate_anatomical(HEAD, 0, voxel_mm=0.5, gamma=0.7)


def mislabelled(name):
    """The matrix that makes a right header into one whose axes point as `name` says."""
    matrix = np.eye(4)
    matrix[:3, :3] = ORIENTATIONS[name].T
    return matrix


def wavy():
    shift = 0.4 * np.sin(TARGET.image.points()[..., [1, 2, 0]] / 2 + [0, 1, 2])
    shift[..., 0] += 0.3 * np.sin(TARGET.image.points()[..., 0] / 2)
    return Transform(mislabelled("RIA") @ HEAD.matrix, TARGET.image.with_data(shift.astype("f4")))


def test_a_transform_and_its_inverse_cancel():
    assert np.abs(wavy().inverse()(wavy()(POINTS)) - POINTS).max() < 0.03


def test_the_jacobian_is_the_volume_of_a_small_cube():
    edges = [(wavy()(POINTS + step) - wavy()(POINTS - step)) / 0.8 for step in 0.4 * np.eye(3)]
    cube = np.linalg.det(np.stack(edges, axis=-1))
    assert wavy().jacobian()(POINTS) == pytest.approx(cube, rel=1e-3)


def test_ants_applies_a_written_warp_as_we_do(tmp_path):
    import ants

    scan = SCAN.moved(mislabelled("RIA"))
    write_image(tmp_path / "warp.nii.gz", warp_image(wavy()))
    write_volume(tmp_path / "fixed.nii.gz", TARGET.image)
    write_volume(tmp_path / "moving.nii.gz", scan)
    images = [ants.image_read(f"{tmp_path}/{name}.nii.gz") for name in ("fixed", "moving")]
    theirs = ants.apply_transforms(*images, [f"{tmp_path}/warp.nii.gz"]).numpy()
    ours = wavy().pull(scan, TARGET.image).data
    assert theirs[TARGET.core] == pytest.approx(ours[TARGET.core], abs=0.5)
    assert read_warp(tmp_path / "warp.nii.gz")(POINTS) == pytest.approx(wavy()(POINTS), abs=1e-4)


@pytest.mark.parametrize("name", ["RAS", "LPS", "LAI", "ASR", "IRP"])
def test_the_search_finds_how_the_axes_were_mislabelled(name):
    level = simulate_anatomical(random_head(ATLAS, 1), 1, voxel_mm=0.6)
    assert find_poses(level.moved(mislabelled(name)), TARGET, ORIENTATIONS)[0].orientation == name


def test_nothing_is_ever_mirrored_and_a_thin_slab_is_never_turned():
    assert [round(np.linalg.det(matrix)) for matrix in ORIENTATIONS.values()] == [1] * 24
    with pytest.raises(ValidationError, match="swap left and right"):
        RegistrationOptions(orientation="LAS")
    slab = Volume(np.zeros((60, 24, 60)), np.diag([0.5, 0.5, 0.5, 1]))
    assert allowed_orientations(slab, "auto") == ["RAS"]
    assert allowed_orientations(slab, "RIA") == ["RIA"]


def test_a_turned_scan_is_aligned_and_flagged_and_the_same_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    turn = mislabelled("LAI")
    found, again = (align_anatomical(SCAN.moved(turn), TARGET, OPTIONS) for _ in range(2))
    back = HEAD.to_atlas(move_points(turn.T, found.transform(POINTS)))
    assert np.linalg.norm(back - POINTS, axis=1).mean() < 0.2
    assert [(f.status, f.code) for f in judge_alignment(found, epi=False)] == [
        ("flagged", "turned")
    ]
    assert judge_alignment(found, epi=False, orientation="LAI") == []
    (folded,) = judge_alignment(replace(found, folded=True), epi=False, orientation="LAI")
    assert folded.status == "flagged"
    assert np.array_equal(found.transform(POINTS), again.transform(POINTS))
    assert not list(tmp_path.iterdir())


def test_the_gradient_of_local_agreement_is_its_slope():
    cost = Disagreement(TARGET.image, TARGET.surround, SCAN)
    step = 0.02 * np.sin(cost.points[:, ::-1] / 3)
    slope = (cost(cost.points + step)[0] - cost(cost.points - step)[0]) / 2
    assert (cost(cost.points)[1] * step).sum() == pytest.approx(slope, rel=0.02)


def test_a_steep_tilt_is_found_under_mislabelled_axes():
    head, turn = random_head(ATLAS, 3, tilt_degrees=30), mislabelled("ASR")
    scan = simulate_anatomical(head, 3, voxel_mm=0.8, margin_mm=4).moved(turn)
    pose = next(likely_poses(scan, TARGET, list(ORIENTATIONS)))
    back = head.to_atlas(move_points(turn.T @ pose.matrix, POINTS))
    assert pose.orientation == "ASR"
    assert np.linalg.norm(back - POINTS, axis=1).mean() < 1


def test_blank_end_slices_are_cut_off_but_not_the_space_around_a_stripped_brain():
    padded = SCAN.with_data(np.pad(SCAN.data, [(0, 0), (0, 3), (0, 0)]))
    assert without_padding(padded).shape == SCAN.shape
    assert without_padding(TARGET.brain).shape == TARGET.brain.shape


def test_a_blank_scan_is_explained():
    with pytest.raises(ScanError, match="blank"):
        align_anatomical(SCAN.with_data(np.zeros(SCAN.shape)), TARGET, OPTIONS)


def test_distortion_is_undone_along_the_phase_axis_alone():
    grid = ATLAS.template.thinned_to(0.6)
    points = grid.points()
    points[..., 1] += 0.7 * np.sin(points[..., 1] / 4)
    epi = grid.with_data(ATLAS.template.at(points, extend=True))
    errors = []
    for direction in (None, np.array([0, 1.0, 0])):
        found = align_epi_to_anatomical(epi, TARGET, search=True, phase_direction=direction)
        y_mm = found.transform(POINTS)[:, 1]
        errors.append(np.abs(y_mm + 0.7 * np.sin(y_mm / 4) - POINTS[:, 1]).mean())
    assert errors[1] < 0.6 * errors[0]
    assert not found.transform.displacement.data[..., [0, 2]].any()


@pytest.fixture(scope="module")
def sigma(shared):
    folder = shared / "data/mri/sigma-v2-standardrat"
    files = ("Atlas.nii.gz", "Atlas.txt", "mask.nii.gz")
    paths = (folder / f"SIGMA_InVivo_Anatomical_Brain_{name}" for name in files)
    atlas = import_atlas(folder / "SIGMA_template_aligned.nii.gz", *paths)
    return make_target(atlas.template, atlas.mask, RegistrationOptions())


@pytest.mark.parametrize(("orientation", "statuses"), [("auto", []), ("LAI", ["excluded"])])
def test_a_real_rat_passes_and_forced_upside_down_is_excluded(shared, sigma, orientation, statuses):
    scan = read_volume(shared / "data/mri/rat-t2w-nirodents/sub-15_T2w.nii.gz")
    options = RegistrationOptions(orientation=orientation)
    findings = judge_alignment(
        align_anatomical(scan, sigma, options), epi=False, orientation=orientation
    )
    assert [finding.status for finding in findings] == statuses


def test_a_real_epi_lands_on_its_edited_mask(shared, sigma):
    folder = shared / "data/mri/rat-epi-emory"
    found = align_epi_to_template(
        read_volume(folder / "EPI_forward0.nii"), sigma, RegistrationOptions()
    )
    edited = read_volume(folder / "EPI_n4_mask.nii.gz")
    ours = found.transform.inverse().pull_mask(sigma.brain, edited).data
    dice = 2 * (ours & (edited.data > 0)).sum() / (ours.sum() + (edited.data > 0).sum())
    print(f"Dice {dice:.3f}, score {found.score:.2f}")
    assert dice > 0.85
    assert judge_alignment(found, epi=True) == []


@pytest.fixture(scope="module")
def dsurqe(shared):
    files = ("C57BL6_mouse.ISO.nii.gz", "DSURQE.nii.gz", "DSURQE.txt")
    atlas = import_atlas(*(shared / "data/mri/mouse-dsurqe" / name for name in files))
    return make_target(atlas.template, atlas.mask, RegistrationOptions())


@pytest.mark.parametrize(("orientation", "statuses"), [("auto", []), ("LAI", ["excluded"])])
def test_a_real_mouse_on_an_ex_vivo_template_passes_only_the_right_way_up(
    shared, dsurqe, orientation, statuses
):
    scan = read_volume(shared / "data/mri/mouse-sammba/anat.nii.gz")
    found = align_anatomical(scan, dsurqe, RegistrationOptions(orientation=orientation))
    findings = judge_alignment(found, epi=False, orientation=orientation)
    assert [finding.status for finding in findings] == statuses


def test_the_misoriented_published_template_is_recognised(shared, sigma):
    scan = read_volume(
        shared / "data/mri/sigma-v1-aidamri/SIGMA_InVivo_Brain_Template_Masked.nii.gz"
    )
    assert (
        find_poses(scan.cropped(bounding_box(scan, 2)), sigma, ORIENTATIONS)[0].orientation == "RIA"
    )


def test_a_slab_that_misses_the_middle_of_the_brain_finds_its_place(shared, sigma):
    scan = read_volume(shared / "data/mri/rat-t2w-nirodents/sub-15_T2w.nii.gz").blurred_to(0.45)
    whole = next(likely_poses(scan, sigma, ["RAS"])).matrix
    for slices in (np.s_[2:10], np.s_[14:22]):
        slab = scan.cropped((slice(0, None), slices, slice(0, None)))
        pose = next(likely_poses(slab, sigma, allowed_orientations(slab, "auto")))
        points = sigma.brain.points_inside()
        points = points[slab.covers(move_points(whole, points))]
        assert np.linalg.norm(move_points(pose.matrix - whole, points), axis=1).mean() < 1
