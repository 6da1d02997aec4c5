"""Scans simulated on the real SIGMA template go through a study, and the truth comes back.

Run with `-s` to see the errors.
"""

from contextlib import redirect_stderr
from io import StringIO

import numpy as np
import pandas as pd
import pytest

from atlases.atlas import load_atlas
from flows.cli.app import main
from flows.stages.run import run_study
from rodent_mri.derivatives import read_tsv
from rodent_mri.registration.transform import read_warp
from rodent_mri.simulation.bold import Disturbances, Scanner, simulate_run, source_masks
from rodent_mri.simulation.files import write_anatomical, write_run
from rodent_mri.simulation.head import random_head, simulate_anatomical, true_volumes

# Waxholm's ids, written out so that the test does not rest on the product's own look-up.
REGIONS = {
    "prelimbic": [405],
    "infralimbic": [413],
    "medial_orbitofrontal": [403],
    "lateral_orbitofrontal": [401],
    "anterior_insula": [409, 410],
    "cingulate": [411, 10],
    "amygdala": [501],
    "caudate_putamen": [197],
    "accumbens_core": [184],
    "accumbens_shell": [192],
}
# Regions that do not touch: a voxel on a shared border mixes two signals before any processing.
SOURCES = [
    *(
        (name, side)
        for name in ("lateral_orbitofrontal", "amygdala", "caudate_putamen")
        for side in ("left", "right")
    ),
    ("prelimbic", "both"),
]
PLANTED = {(0, 2): 0.6, (1, 3): -0.3, (4, 5): 0.5, (4, 6): 0.3}
# Animal: its length over the atlas's, contrast and header scale.
RATS = {"007": (0.95, 0.8, 1), "012": (1.03, 1.2, 10)}


def command(*words):
    with redirect_stderr(StringIO()) as said:
        assert main(list(map(str, words))) == 0, said.getvalue()
    return " ".join(said.getvalue().split())


def planted_matrix():
    correlation = np.eye(len(SOURCES))
    for (a, b), r in PLANTED.items():
        correlation[a, b] = correlation[b, a] = r
    return correlation


@pytest.fixture(scope="module")
def study(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sigma")
    root, source = folder / "study", shared / "data/mri/sigma-v2-standardrat"
    command("init", root)
    (root / "animals.csv").write_text("animal\n" + "\n".join(RATS))
    (root / "study.toml").write_text("[imaging.morphometry]\nsensitivity = false\n")
    published = source / "SIGMA_InVivo_Anatomical_Brain"
    said = command(
        *("atlas", "add", root, "--template", source / "SIGMA_template_aligned.nii.gz"),
        *("--labels", f"{published}_Atlas.nii.gz", "--table", f"{published}_Atlas.txt"),
        *("--mask", f"{published}_mask.nii.gz"),
    )
    assert "Missing from this atlas: basolateral_amygdala" in said
    atlas, heads, runs = load_atlas(root / "atlas"), {}, {}
    for seed, (rat, (scale, gamma, voxel_scale)) in enumerate(RATS.items()):
        head = heads[rat] = random_head(atlas, seed, scale=scale, warp_mm=0.3)
        runs[rat] = simulate_run(
            head,
            source_masks(head, {key: REGIONS[key[0]] for key in SOURCES}),
            planted_matrix(),
            seed,
            tissues=[atlas.labels.data == 67, np.isin(atlas.labels.data, [33, 125])],
            scanner=Scanner(voxel_mm=0.5, interleaved=seed == 0),
            disturbances=Disturbances(poses=4),
        )
        image = simulate_anatomical(head, seed, gamma=gamma)
        write_anatomical(folder / "scans", rat, None, image, voxel_scale=voxel_scale)
        write_run(folder / "scans", rat, None, runs[rat], voxel_scale=voxel_scale)
        runs[rat].echoes.clear()
    command("add", root, folder / "scans")
    assert run_study(root, "imaging").record.problems == []
    return root, heads, runs


def table(root, name):
    return pd.read_parquet(root / f"results/{name}.parquet")


def test_every_scan_passes_and_the_upscaled_headers_are_recognised(study):
    scans = table(study[0], "scans")
    assert scans["status"].tolist() == ["ok"] * 4
    assert scans["voxel_scale"].tolist() == [1, 1, 10, 10]
    assert scans["skipped_frames"].dropna().tolist() == [3, 3]


def test_known_correlations_come_back_on_the_right_sides(study):
    rows = table(study[0], "connectivity").query("kind == 'correlation'")
    found = rows.set_index(["animal", "region_a", "side_a", "region_b", "side_b"])["r"]
    truth = planted_matrix()
    pairs = [(a, b) for a in range(6) for b in range(a + 1, 6)]
    r = np.array([[found[rat, *SOURCES[a], *SOURCES[b]] for a, b in pairs] for rat in RATS])
    planted = np.array([truth[pair] for pair in pairs])
    # White matter and CSF carry the global signal under signals of their own, so even a perfect
    # regression on them leaves this much of its variance in every region.
    sizes = Disturbances()
    left_over = 1 / (1 / sizes.global_signal**2 + 2 / sizes.tissue_signal**2)
    attainable = (planted + left_over) / (1 + left_over)
    for name, errors in (("planted", abs(r - planted)), ("attainable", abs(r - attainable))):
        print(f"\nFrom the {name} r: mean {errors.mean():.3f}, worst {errors.max():.3f}")
    assert abs(r - attainable).mean() < 0.04
    assert abs(r - attainable).max() < 0.1
    for rat in RATS:
        left = found[rat, "lateral_orbitofrontal", "left", "amygdala", "left"]
        right = found[rat, "lateral_orbitofrontal", "right", "amygdala", "right"]
        print(f"Planted 0.6 on the left and -0.3 on the right: {left:.2f}, {right:.2f}")
        assert left > 0.5
        assert right < -0.15
        # Half of the caudate has r = 0.3, so its two halves together have 0.3 / sqrt(2 + 2 * 0.5).
        whole = found[rat, "prelimbic", "both", "caudate_putamen", "both"]
        print(f"Planted 0.17 between whole regions: {whole:.2f}")
        assert whole == pytest.approx(0.3 / np.sqrt(3), abs=0.1)
    assert "basolateral_amygdala" not in {*rows["region_a"], *rows["region_b"]}


def test_known_volumes_come_back(study):
    root, heads, _ = study
    rows = table(root, "volumes").set_index(["animal", "region", "side"])["volume_mm3"]
    truth = pd.concat({rat: pd.Series(true_volumes(h, REGIONS)) for rat, h in heads.items()})
    error = (rows / truth.rename_axis(rows.index.names) - 1).abs()
    whole = error.xs("both", level="side")
    print(f"\nVolume error: median {error.median():.1%}, worst {error.max():.1%}")
    print(whole.unstack(0).round(3))
    assert error.notna().all()
    assert whole.xs("brain", level="region").max() < 0.02
    assert error.median() < 0.02
    tiny = ["infralimbic", "medial_orbitofrontal"]  # under 3 mm³: some 15 voxels a side
    assert whole.drop(tiny, level="region").max() < 0.1
    assert whole.max() < 0.12


def test_the_atlas_lands_where_the_known_warp_put_it(study):
    root, heads, _ = study
    files = root / "derivatives"
    to_template = read_warp(next(files.glob("tpl-study/anat/*to-atlas*xfm.nii.gz")))
    for rat, head in heads.items():
        points = head.atlas.mask.points_inside()[::50]
        to_scan = read_warp(next(files.glob(f"sub-{rat}/anat/*xfm.nii.gz")))
        error_mm = np.linalg.norm(head.to_atlas(to_scan(to_template(points))) - points, axis=1)
        print(f"\nMean point error: {1000 * error_mm.mean():.0f} µm")
        assert error_mm.mean() < 0.08


def test_spikes_and_jumps_are_censored(study):
    root, _, runs = study
    for rat, run in runs.items():
        confounds = read_tsv(next(root.glob(f"derivatives/sub-{rat}/func/*confounds*.tsv")))
        steps_mm = np.linalg.norm(np.diff(run.motion[:, :3, 3], axis=0), axis=1)
        jumps = np.flatnonzero(steps_mm > 0.1) + 1
        assert len(confounds) == 400
        assert confounds.loc[[0, 1, 2, *run.spike_frames, *jumps], "censored"].all()
        assert confounds["censored"].mean() < 0.15
