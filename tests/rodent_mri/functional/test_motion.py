import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from atlases.phantom import phantom_atlas
from atlases.volume import Volume, dilated, grid_around, mask_on, move_points
from rodent_mri.functional.cubic import resample, soften
from rodent_mri.functional.motion import (
    estimate_motion,
    framewise_displacement,
    motion_parameters,
)


@given(st.integers(0, 1000))
def test_cubic_interpolation_is_exact_for_a_cubic(seed):
    def cubic(p):
        return 0.01 * p[..., 0] ** 3 - 0.1 * p[..., 1] ** 2 * p[..., 2] + p[..., 2]

    frame = cubic(Volume(np.zeros((7, 8, 9)), np.eye(4)).points())
    points = np.random.default_rng(seed).uniform(1, [5, 6, 7], (20, 3))
    assert resample(frame[None], np.eye(4)[None], points)[0] == pytest.approx(
        cubic(points), abs=1e-4
    )


def test_past_the_edge_the_edge_continues():
    frame = np.arange(24.0).reshape(2, 3, 4)
    points = np.array([[-5, 0, 0], [1, 2, 99], [1, 1, 1]])
    assert resample(frame[None], np.eye(4)[None], points)[0] == pytest.approx([0, 23, 17])


def test_soften_is_the_binomial_filter():
    expected = frame = np.random.default_rng(0).random((4, 5, 6), np.float32)
    for axis in range(3):
        expected = ndimage.correlate1d(expected, [0.25, 0.5, 0.25], axis, mode="nearest")
    assert soften(frame) == pytest.approx(expected, abs=1e-6)


def test_known_motion_comes_back_under_a_still_coil_and_beside_a_moving_jaw():
    atlas, random = phantom_atlas(), np.random.default_rng(1)
    grid = grid_around(atlas.mask.points_inside(), 0.5, 3.0)
    points, head = grid.points(), atlas.template.smoothed(0.5)
    truth = np.tile(np.eye(4), (9, 1, 1))
    truth[1:, :3, :3] = Rotation.from_rotvec(random.normal(0, 0.012, (8, 3))).as_matrix()
    truth[1:, :3, 3] = random.normal(0, 0.2, (8, 3))
    frames = []
    for matrix in truth:
        jaw = 900 * np.exp(-(((points - [0, random.uniform(2, 6), -7]) / 1.2) ** 2).sum(axis=-1))
        moved = head.at(move_points(np.linalg.inv(matrix), points), order=3, extend=True)
        frames.append(
            (moved + jaw) * np.exp(0.08 * points[..., 2]) + random.normal(0, 10, grid.shape)
        )
    frames.insert(4, np.zeros(grid.shape))  # a blank frame must not derail those after it
    brain = mask_on(atlas.mask, grid)
    found = estimate_motion(np.array(frames), grid.with_data(frames[0]), dilated(brain, 0.5).data)
    inside = brain.points_inside()
    errors_mm = [
        np.linalg.norm(move_points(a, inside) - move_points(b, inside), axis=1).mean()
        for a, b in zip(np.delete(found, 4, axis=0), truth, strict=True)
    ]
    print(
        f"Motion error: mean {1000 * np.mean(errors_mm):.1f}, worst {1000 * max(errors_mm):.1f} µm"
    )
    assert max(errors_mm) < 0.008


def test_a_roll_about_the_brains_centre_counts_as_its_arc_alone():
    centre, matrices = np.array([30.0, 0, 5]), np.tile(np.eye(4), (3, 1, 1))
    matrices[2, :3, :3] = Rotation.from_rotvec([0, 0.01, 0]).as_matrix()
    matrices[2, :3, 3] = centre - matrices[2, :3, :3] @ centre
    motion = motion_parameters(matrices, centre)
    assert framewise_displacement(motion, radius_mm=7.5)[1:] == pytest.approx([0, 0.075])
