from dataclasses import replace

import numpy as np
import pytest

from atlases.nifti import write_image, write_volume
from atlases.phantom import phantom_atlas
from atlases.volume import move_points, without_padding
from rodent_mri.errors import ScanError
from rodent_mri.options import RegistrationOptions
from rodent_mri.registration.align import (
    align_anatomical,
    align_epi_to_anatomical,
    align_epi_to_template,
    judge_alignment,
)
from rodent_mri.registration.polish import Disagreement
from rodent_mri.registration.target import make_target
from rodent_mri.registration.transform import Transform, read_warp, warp_image
from rodent_mri.simulation.head import random_head, simulate_anatomical
from tests.rodent_mri.real_images import IMAGES, mislabelled, real_atlas

ATLAS = phantom_atlas(0.3)
OPTIONS = RegistrationOptions(voxel_mm=0.8, warp_iterations=(5, 15))
TARGET = make_target(ATLAS.template, ATLAS.mask, OPTIONS)
POINTS = TARGET.brain.points_inside()
HEAD = random_head(ATLAS, 0, scale=0.93, tilt_degrees=15)
SCAN = simulate_anatomical(HEAD, 0, voxel_mm=0.5, gamma=0.7)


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


def test_a_turned_scan_is_aligned_and_flagged_and_the_same_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    turn = mislabelled("LAI")
    found, again = (align_anatomical(SCAN.moved(turn), TARGET, OPTIONS) for _ in range(2))
    back = HEAD.to_atlas(move_points(turn.T, found.transform(POINTS)))
    assert np.linalg.norm(back - POINTS, axis=1).mean() < 0.2
    assert [(f.status, f.code) for f in judge_alignment(found)] == [("flagged", "turned")]
    asked_for = replace(found, pose=replace(found.pose, stated="LAI"))
    assert judge_alignment(asked_for) == []
    (folded,) = judge_alignment(replace(asked_for, folded=True))
    assert folded.status == "flagged"
    assert np.array_equal(found.transform(POINTS), again.transform(POINTS))
    assert not list(tmp_path.iterdir())


def test_the_gradient_of_local_agreement_is_its_slope():
    cost = Disagreement(TARGET.image, TARGET.surround, SCAN)
    step = 0.02 * np.sin(cost.points[:, ::-1] / 3)
    slope = (cost(cost.points + step)[0] - cost(cost.points - step)[0]) / 2
    assert (cost(cost.points)[1] * step).sum() == pytest.approx(slope, rel=0.02)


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
        found = align_epi_to_anatomical(epi, TARGET, OPTIONS, np.eye(4), direction)
        y_mm = found.transform(POINTS)[:, 1]
        errors.append(np.abs(y_mm + 0.7 * np.sin(y_mm / 4) - POINTS[:, 1]).mean())
    assert errors[1] < 0.6 * errors[0]
    assert not found.transform.displacement.data[..., [0, 2]].any()


@pytest.mark.parametrize(
    ("name", "least"), [("Emory rat EPI", 0.85), ("SHERM T1w", 0.9), ("Schwarz T2w", 0.9)]
)
def test_a_real_scan_is_ok_and_lands_on_the_mask_that_its_authors_drew(shared, name, least):
    real, options = IMAGES[name], RegistrationOptions()
    atlas, drawn = real_atlas(shared, real.species), real.read_mask(shared)
    align = align_epi_to_template if real.is_epi else align_anatomical
    found = align(real.read(shared), make_target(atlas.template, atlas.mask, options), options)
    ours = found.transform.inverse().pull_mask(atlas.mask, drawn).data
    assert 2 * (ours & drawn.data).sum() / (ours.sum() + drawn.data.sum()) > least
    assert judge_alignment(found) == []
