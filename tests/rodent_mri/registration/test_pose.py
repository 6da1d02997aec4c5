"""The search for a pose, on the phantom and on real scans."""

from functools import cache

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import ndimage

from atlases.orientation import ORIENTATIONS
from atlases.volume import move_points, without_padding
from rodent_mri.options import RegistrationOptions
from rodent_mri.quality.pose import judge_pose
from rodent_mri.registration.edges import _agreement, _deformation_cost
from rodent_mri.registration.pose import choose_pose
from rodent_mri.registration.target import make_target
from rodent_mri.simulation.head import random_head, simulate_anatomical
from tests.rodent_mri.phantom_scans import ATLAS, REGISTRATION, anatomical_of
from tests.rodent_mri.real_images import IMAGES, coronal_slab, mislabelled, real_atlas

TARGET = make_target(ATLAS.template, ATLAS.mask, REGISTRATION)
POINTS = TARGET.brain.points_inside()


def codes(pose):
    return [finding.code for finding in judge_pose(pose)]


def test_nothing_is_ever_mirrored():
    assert [round(np.linalg.det(matrix)) for matrix in ORIENTATIONS.values()] == [1] * 24
    with pytest.raises(ValidationError, match="swap left and right"):
        RegistrationOptions(orientation="LAS")


@pytest.mark.parametrize(("name", "tilt"), [("RAS", 6), ("LPS", 6), ("IRP", 6), ("ASR", 30)])
def test_mislabelled_axes_are_found_even_under_a_steep_tilt(name, tilt):
    head, turn = random_head(ATLAS, 3, tilt_degrees=tilt), mislabelled(name)
    scan = simulate_anatomical(head, 3, voxel_mm=0.8, margin_mm=4).moved(turn)
    matrix, pose = choose_pose(scan, TARGET, "auto")
    back = head.to_atlas(move_points(turn.T @ matrix, POINTS))
    assert (pose.orientation, codes(pose)) == (name, [])
    assert np.linalg.norm(back - POINTS, axis=1).mean() < 0.5


def test_a_setting_is_obeyed_but_the_scan_is_held_if_another_pose_fits_better():
    _, pose = choose_pose(anatomical_of(0), TARGET, "LAI")
    assert (pose.orientation, pose.rivals[0].orientation) == ("LAI", "RAS")
    assert codes(pose) == ["pose_unclear"]


def test_a_shape_that_is_the_same_both_ways_up_is_held():
    points = anatomical_of(0).points() - POINTS.mean(axis=0)
    ball = anatomical_of(0).with_data(1.0 * (((points / [7.5, 11, 5]) ** 2).sum(axis=-1) < 1))
    assert codes(choose_pose(ball, TARGET, "auto")[1]) == ["pose_unclear"]


def test_the_gradients_of_a_fit_are_its_slopes():
    random = np.random.default_rng(0)
    slopes = ndimage.gaussian_filter(random.normal(size=(9, 9, 9, 3)), (1, 1, 1, 0)).astype("f4")
    indices, step = random.uniform(-1, 9, (200, 3)), 1e-6 * random.normal(size=(200, 3))
    rest = (random.normal(size=(200, 3)), *random.random((2, 200)), random.random(200) < 0.5, 0.1)
    ahead, behind = (_agreement(slopes, indices + s, *rest)[0][0] for s in (step, -step))
    pulls = _agreement(slopes, indices, *rest)[1]
    assert (pulls * step).sum() == pytest.approx((ahead - behind) / 2, rel=1e-3)
    amounts, step = random.normal(size=(10, 3)), step[:10]
    ahead, behind = (_deformation_cost(amounts + s)[0] for s in (step, -step))
    assert (_deformation_cost(amounts)[1] * step).sum() == pytest.approx((ahead - behind) / 2)


@cache
def real(shared, name):
    image = IMAGES[name]
    atlas = real_atlas(shared, image.species)
    target = make_target(atlas.template, atlas.mask, RegistrationOptions())
    return without_padding(image.read(shared)).blurred_to(target.voxel_mm), target


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("Bruker EPI 9", "LAI"),
        ("Bruker EPI 9", "LPS"),
        ("Bruker FLASH", "RAS"),
        ("Emory mouse EPI", "RAS"),
        ("sammba T2w", "LAI"),
        ("SIGMA v1 T2w", "RIA"),
    ],
)
def test_real_scans_are_settled_the_right_way_up(shared, name, header):
    scan, target = real(shared, name)
    _, pose = choose_pose(scan.moved(mislabelled(header)), target, "auto")
    assert (pose.orientation, codes(pose)) == (header, [])


@pytest.mark.parametrize(("place", "header"), [(0, "RAS"), (1, "LAI")])
def test_a_real_slab_finds_its_place_along_the_brain(shared, place, header):
    scan, target = real(shared, "NiRodents T2w")
    points = target.brain.points_inside()
    whole = move_points(choose_pose(scan, target, "auto")[0], points)
    slab, turn = coronal_slab(scan, whole, 8, 0.15 + 0.7 * place), mislabelled(header)
    matrix, pose = choose_pose(slab.moved(turn), target, "auto")
    errors = np.linalg.norm(move_points(turn.T @ matrix, points) - whole, axis=1)
    assert codes(pose) == []
    assert errors[slab.covers(whole)].mean() < 1
