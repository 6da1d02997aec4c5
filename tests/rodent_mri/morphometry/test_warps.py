"""Morphometry's warps, on a textured ball whose deformations are known in closed form."""

from dataclasses import replace

import numpy as np
import pytest

import rodent_mri
from atlases.nifti import read_volume
from atlases.volume import Volume, grid_around
from rodent_mri.anatomy.regions import PlacedRegion
from rodent_mri.morphometry import warps
from rodent_mri.morphometry.sensitivity import ScanQuality, elastic_growth, scan_quality
from rodent_mri.morphometry.waves import Stiffness, Waves
from rodent_mri.registration.transform import Transform, warp_image

GRID = grid_around(np.array([[-5.4] * 3, [5.4] * 3]), 0.3)
CENTRE, RADIUS_MM = np.array([1.0, 0, 0]), 1.3
RANDOM = np.random.default_rng(0)
WAVES, PHASES = RANDOM.normal(0, 1.8, (40, 3)), RANDOM.uniform(0, 7, 40)


def ball(centre, radius_mm):
    return GRID.with_data(np.linalg.norm(GRID.points() - centre, axis=-1) <= radius_mm)


def region(name, mask):
    points = mask.points_inside()
    return PlacedRegion(name, "both", points, np.full(len(points), GRID.voxel_mm3))


def tissue(points):
    outline = 1 / (1 + np.exp((np.linalg.norm(points, axis=-1) - 4) / 0.2))
    return outline * (1 + 0.04 * np.sin(points @ WAVES.T + PHASES).sum(axis=-1))


BRAIN = ball(0, 4)
REGIONS = [region("core", ball(CENTRE, RADIUS_MM)), region("brain", BRAIN)]
IMAGE = GRID.with_data(tissue(GRID.points()))
TEMPLATE = rodent_mri.Template(
    "study", IMAGE.to_image(), BRAIN.to_image(), 1.0, regions_source=REGIONS
)
UNMOVED = warp_image(Transform(np.eye(4), GRID.with_data(np.zeros((*GRID.shape, 3)))))


def visit(seed, growth=1.0, scale=1.0, noise=0.01, edit=lambda image: image):
    """The core is `growth` times its volume, and the whole `scale` times its length."""
    points = GRID.points() / scale
    away_mm = np.linalg.norm(points - CENTRE, axis=-1, keepdims=True)
    reach = np.exp(-((np.maximum(away_mm - RADIUS_MM - 0.4, 0) / 0.8) ** 2))
    data = tissue(points + reach * (growth ** (-1 / 3) - 1) * (points - CENTRE))
    data += np.random.default_rng(seed).normal(0, noise, GRID.shape)
    image = edit(GRID.with_data(data))
    mask = BRAIN.on(image, order=0).to_image()
    return rodent_mri.RegisteredAnatomical(image.to_image(), mask, UNMOVED, TEMPLATE)


def volumes(*visits, **options):
    """(visits, 2): the core's and the brain's, over the template's."""
    fitted = rodent_mri.fit_morphometry(visits, rodent_mri.MorphometryOptions(**options))
    found = [rodent_mri.region_volumes(each)["volume_mm3"] for each in fitted]
    return np.array(found) / [each.mm3.sum() for each in REGIONS]


def test_a_local_change_comes_back_whatever_the_order_of_the_visits():
    visits = [visit(0), visit(1, growth=1.1), visit(2, growth=0.9)]
    found = volumes(*visits)
    assert found[:, 0] == pytest.approx([1, 1.1, 0.9], abs=0.015)
    assert found[:, 1] == pytest.approx(1, abs=0.005)
    assert volumes(*visits[::-1])[::-1] == pytest.approx(found, abs=1e-4)


def test_a_coil_and_another_contrast_move_nothing():
    def reversed_under_a_coil(image):
        return image.with_data((2 - image.data) * np.exp(0.05 * image.points()[..., 2]))

    (found,) = volumes(visit(0, growth=1.1, edit=reversed_under_a_coil))
    assert found == pytest.approx([1.1, 1], abs=0.02)


def test_thick_slices_of_the_same_brain_give_the_same_volumes():
    def in_slices(image):
        data = image.data[:, :36].reshape(37, 12, 3, 37).mean(axis=2)
        return Volume(data, image.affine @ [[1, 0, 0, 0], [0, 3, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]])

    thin, thick = volumes(visit(0), visit(1, edit=in_slices))
    assert thin[1] == pytest.approx(volumes(visit(0))[0, 1], rel=0.002)
    # Unless the thin slices are blurred to match, the brain differs by 2%.
    assert thick[1] == pytest.approx(thin[1], rel=0.005)
    assert thick[0] == pytest.approx(thin[0], rel=0.02)


def test_a_slab_at_one_visit_takes_nothing_from_the_other():
    slab = visit(1, edit=lambda image: image.cropped(np.s_[0:37, 0:37, 0:17]))
    whole, part = volumes(visit(0, growth=1.1), slab)
    assert whole[1] == pytest.approx(1, abs=0.01) and np.isnan(part).all()
    # The slab ends 0.45 mm below the centre.
    near_the_cut, further = read_volume(rodent_mri.log_jacobian(slab)).at(
        np.array([[0, 0, -1.0], [0, 0, -2.5]]), order=0
    )
    assert near_the_cut == 0 and further != 0


def test_the_relative_jacobian_keeps_shape_and_drops_size():
    (grown,) = rodent_mri.fit_morphometry(visit(0, growth=1.1, scale=1.05))
    maps = [rodent_mri.log_jacobian(grown, relative=relative) for relative in (False, True)]
    at_core = [read_volume(image).at(REGIONS[0].points).mean() for image in maps]
    assert at_core == pytest.approx(np.log([1.1 * 1.05**3, 1.1]), abs=0.02)


def test_syn_finds_the_change_too():
    before, after = volumes(visit(0), visit(1, growth=1.15), method="syn")
    assert 1.05 < after[0] / before[0] < 1.2


def test_a_fold_is_first_left_out_then_stiffened_and_at_last_refused(monkeypatch):
    calls = []

    def fit(views, reference, domain, stiffness, folds):
        calls.append((stiffness, domain.ignored is not None))
        points = domain.field_grid.points()
        bump = np.exp(-(points**2).sum(axis=-1, keepdims=True))
        return [domain.field_grid.with_data(points * bump * [-2 * (len(calls) <= folds), 0, 0])]

    def findings(folds):
        calls.clear()
        monkeypatch.setattr(warps, "fit_elastic", lambda *given: fit(*given, folds))
        return [found.code for found in rodent_mri.fit_morphometry(visit(0))[0].findings]

    assert findings(1) == [] and calls == [(1, False), (1, True)]
    assert findings(3) == ["morphometry_stiffened"] and calls[-1] == (4, True)
    with pytest.raises(rodent_mri.ScanError, match="without folding"):
        findings(9)


def test_visits_in_different_templates_or_none_are_refused():
    other = replace(visit(1), template=replace(TEMPLATE, label="atlas"))
    for visits, message in (([visit(0), other], "atlas, study"), ([], "at least one")):
        with pytest.raises(rodent_mri.ScanError, match=message):
            rodent_mri.fit_morphometry(visits)


def test_the_waves_projection_is_the_transpose_of_their_field():
    waves = Waves(np.array([[-6.0] * 3, [6, 7, 8]]), 3.0, Stiffness(1, 1), 1.0)
    on_grid, random = waves.on(GRID), np.random.default_rng(0)
    amplitudes = random.normal(size=waves.amplitudes().shape)
    forces = random.normal(size=(3, *GRID.shape))
    assert np.vdot(on_grid.field(amplitudes), forces) == pytest.approx(
        np.vdot(amplitudes, on_grid.project(forces))
    )


def test_a_planted_sphere_grows_as_eshelby_found():
    """Inside, a third of the growth along each axis; outside, falling with the distance squared."""
    shift = elastic_growth(REGIONS[0], GRID, 0.09).displacement
    inside, outside = shift.at(CENTRE + np.array([[0, 0.6, 0], [0, 2.4, 0]]))[:, 1]
    assert inside == pytest.approx(0.03 * 0.6, rel=0.1)
    assert outside == pytest.approx(0.09 * REGIONS[0].mm3.sum() / (4 * np.pi * 2.4**2), rel=0.1)


def test_a_scans_noise_is_measured_through_its_anatomy():
    found = scan_quality(visit(0, noise=0.05))
    assert found.noise == pytest.approx(0.05, rel=0.12)
    assert found.voxel_mm == pytest.approx([0.3] * 3)


def test_the_sensitivity_foretells_the_error_of_independent_rescans():
    quality = ScanQuality((0.3, 0.3, 0.3), 0.04)
    (row,) = rodent_mri.volume_sensitivity(TEMPLATE, quality, designs=["between"]).itertuples()
    rescans = [volumes(visit(seed, noise=0.04))[0, 0] for seed in range(10)]
    assert 0.5 < row.rescan_error_percent / (100 * np.sqrt(2) * np.std(rescans, ddof=1)) < 2
    assert row.region == "core" and 0.5 < row.recovered_share < 1
    assert row.smallest_change_percent == pytest.approx(
        2.8 * row.rescan_error_percent / row.recovered_share, rel=0.01
    )


def test_a_region_with_no_contrast_gives_back_little():
    flat = IMAGE.with_data(BRAIN.smoothed(0.5).data + 0.1).to_image()
    found = rodent_mri.volume_sensitivity(
        replace(TEMPLATE, image=flat), ScanQuality((0.5, 0.5, 0.5), 0.03), designs=["within"]
    )
    assert found["recovered_share"].item() < 0.4
