"""The imaging stage on a small study of the phantom. Each test works on a copy of one run."""

import json
import re
import shutil
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from atlases.atlas import load_atlas, save_atlas
from atlases.nifti import read_volume, write_volume
from atlases.phantom import phantom_atlas
from atlases.regions import region_labels
from flows.cli.app import main
from flows.stages.imaging.functional_steps import Anatomy, process_run
from flows.stages.imaging.template_steps import Reference
from flows.stages.run import run_study
from flows.study.decisions import record_decision
from flows.study.folder import create_study, open_study
from flows.study.scan_intake import add_bids
from rodent_mri.inputs.bids import find_scans
from rodent_mri.simulation.bold import Disturbances, Scanner, simulate_run, source_masks
from rodent_mri.simulation.files import write_anatomical, write_run
from rodent_mri.simulation.head import random_head, simulate_anatomical, true_volumes

SETTINGS = """format = 1
{}
[imaging]
seeds = ["prelimbic"]
registration = {{ voxel_mm = 0.8, warp_iterations = [5, 15] }}
functional = {{ voxel_mm = 0.7 }}
"""
ATLAS = phantom_atlas(0.3)
LABELS = region_labels(ATLAS)


def head_of(seed):
    return random_head(ATLAS, seed, scale=0.94 + 0.04 * seed)


def scan(bids, animal, seed, *, anatomical=True, functional=True, echoes=2, voxel_scale=1):
    head = head_of(seed)
    if anatomical:
        image = simulate_anatomical(head, seed, voxel_mm=0.5)
        write_anatomical(bids, animal, "pre", image, voxel_scale=voxel_scale)
    if functional:
        keys = [("prelimbic", "left"), ("amygdala", "left"), ("amygdala", "right")]
        run = simulate_run(
            head,
            source_masks(head, {key: LABELS[key[0]] for key in keys}),
            np.array([[1, 0.7, 0], [0.7, 1, 0], [0, 0, 1]]),
            seed,
            scanner=Scanner(0.8, 150, echo_seconds=(0.008, 0.025)[-echoes:]),
            disturbances=Disturbances(poses=2, spikes=1),
        )
        write_run(bids, animal, "pre", run, voxel_scale=voxel_scale)


def table(root, name):
    return pd.read_parquet(root / f"results/{name}.parquet")


def new_study(root):
    study = create_study(root)
    (root / "study.toml").write_text(SETTINGS.format(""))
    (root / "animals.csv").write_text("animal\n007\nb\nc\nd\ne\nf\ng\n")
    return study


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("phantom") / "a study, with [odd] name"
    study = new_study(root)
    save_atlas(ATLAS, study.atlas)
    scan(study.bids, "007", 0)
    scan(study.bids, "b", 1, functional=False)
    assert run_study(root, "imaging").record.problems == []
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def left_and_right(root, animal):
    rows = table(root, "connectivity").query(
        "animal == @animal and kind == 'correlation' and region_a == 'prelimbic' "
        "and side_a == 'left' and region_b == 'amygdala'"
    )
    return rows.set_index("side_b").loc[["left", "right"], "r"].tolist()


def test_the_planted_connection_and_volumes_come_back(finished):
    assert left_and_right(finished, "007") == pytest.approx([0.7, 0], abs=0.2)
    volumes = table(finished, "volumes").set_index(["animal", "region", "side"])["volume_mm3"]
    for seed, animal in enumerate(("007", "b")):
        truth = true_volumes(head_of(seed), LABELS)
        assert volumes[animal, "brain", "both"] == pytest.approx(truth["brain", "both"], rel=0.03)
    assert len(table(finished, "connectivity")) == 2 * (55 + 231)


def test_the_derivatives_are_these_and_nothing_is_left_over(finished):
    stem = "sub-007_ses-pre_task-rest_"
    folder = finished / "derivatives/sub-007/ses-pre/func"
    assert sorted(p.name.removeprefix(stem) for p in folder.iterdir() if p.suffix != ".json") == [
        "desc-carpets_timeseries.npz",
        "desc-confounds_timeseries.tsv",
        "desc-regions_connectivity.tsv",
        "from-boldref_to-study_mode-image_xfm.nii.gz",
        "space-study_T2starmap.nii.gz",
        "space-study_boldref.nii.gz",
        "space-study_desc-brain_mask.nii.gz",
        "space-study_desc-denoised_bold.nii.gz",
        "space-study_desc-goodechoes_dseg.nii.gz",
        "space-study_label-prelimbic_stat-beta_boldmap.nii.gz",
        "space-study_label-prelimbic_stat-z_boldmap.nii.gz",
        "space-study_stat-tsnr_boldmap.nii.gz",
        "stat-coverage_bold.tsv",
        "stat-mean_timeseries.tsv",
    ]
    series = nib.load(folder / f"{stem}space-study_desc-denoised_bold.nii.gz")
    sidecar = json.loads((folder / f"{stem}space-study_desc-denoised_bold.json").read_text())
    assert series.shape[3] + len(sidecar["CensoredFrames"]) == 150
    assert series.header.get_zooms() == pytest.approx((0.7, 0.7, 0.7, 1.832))
    seed_map = read_volume(folder / f"{stem}space-study_label-prelimbic_stat-z_boldmap.nii.gz")
    left, right = seed_map.at(np.array([[-4.2, -1.4, -2.8], [4.2, -1.4, -2.8]]))
    assert left > right + 0.3
    assert not [path for path in (finished / ".state").iterdir() if path.is_dir()]


def test_a_moved_study_recomputes_nothing(root):
    assert run_study(root, "imaging").computed == []


def test_a_new_rat_costs_only_its_own_steps_and_its_upscaled_twin_gives_the_same_tables(root):
    frozen = {path: path.read_bytes() for path in (root / "template").rglob("*.*")}
    scan(root / "bids", "c", 0, voxel_scale=10)
    computed = [name for name in run_study(root, "imaging").computed if "draw" not in name]
    assert "register sub-c_ses-pre_T2w" in computed
    assert all("sub-c_" in name for name in computed)
    assert frozen
    assert frozen == {path: path.read_bytes() for path in frozen}
    for name, column, tolerance in (("volumes", "volume_mm3", 1e-4), ("connectivity", "r", 1e-4)):
        values = table(root, name).groupby("animal")[column].agg(list)
        assert values["c"] == pytest.approx(
            values["007"], rel=tolerance, abs=tolerance, nan_ok=True
        )


def test_each_bad_scan_gets_its_own_status_and_stops_no_other(root):
    bids = root / "bids"
    for animal in ("c", "d", "e", "stranger"):
        scan(bids, animal, 1, functional=False)
    scan(bids, "f", 1, anatomical=False, echoes=1)

    def file(animal, ending="nii.gz"):
        return bids / f"sub-{animal}/ses-pre/anat/sub-{animal}_ses-pre_T2w.{ending}"

    file("c").write_bytes(file("c").read_bytes()[:5000])
    file("d", "json").write_text("{}")
    image = read_volume(file("e"))
    scrambled = np.random.default_rng(0).permuted(image.data.reshape(-1)).reshape(image.shape)
    write_volume(file("e"), image.with_data(scrambled))
    summary = run_study(root, "imaging")
    scans = table(root, "scans").drop_duplicates("animal").set_index("animal")
    expected = {
        "c": ("failed", "cannot be read"),
        "d": ("failed", "only for simulated scans"),
        "e": ("excluded", "where a good alignment has"),
        "f": ("flagged", "no usable anatomical"),
        "stranger": ("failed", "not in the animals table"),
    }
    for animal, (status, words) in expected.items():
        assert scans.loc[animal, "status"] == status
        assert words in scans.loc[animal, "reason"]
    assert len(summary.record.problems) == 3
    assert set(table(root, "volumes")["animal"]) == {"007", "b"}
    assert left_and_right(root, "f") == pytest.approx([0.7, 0], abs=0.25)
    assert (root / "results/figures/alignment-study-doubtful-1.png").exists()
    ranking = (root / "results/scans/index.html").read_text()
    assert ranking.index("sub-c_") < ranking.index("sub-e_") < ranking.index("sub-007_")
    page = (root / "results/scans/sub-f_ses-pre_task-rest_bold.html").read_text()
    pictures = re.findall(r'<img src="\.\./(.*?)"', page)
    assert [(root / "results" / picture).is_file() for picture in pictures] == [True, True]

    study = open_study(root)
    record_decision(study, "include", "sub-e_ses-pre_T2w", "Looked at it", who="test")
    for target in ("b", "c", "d", "stranger"):
        record_decision(study, "exclude", target, "Moved", who="test")
    assert run_study(root, "imaging").record.problems == []
    assert set(table(root, "volumes")["animal"]) == {"007", "e"}


def test_the_thesis_preset_does_what_the_thesis_did(root):
    (root / "study.toml").write_text(SETTINGS.format('preset = "thesis"'))
    assert run_study(root, "imaging").record.problems == []
    (run,) = table(root, "scans").query("kind == 'functional'").itertuples()
    assert (run.space, run.skipped_frames) == ("study+pre", 5)
    assert run.degrees_of_freedom > 110  # a high-pass alone
    report = (root / "results/report.html").read_text()
    assert "were averaged" in report
    assert "1.7 mm FWHM" in report


def test_own_masks_and_the_whole_atlas_become_regions(root):
    before = table(root, "connectivity")
    mask = ATLAS.labels.with_data(np.isin(ATLAS.labels.data, LABELS["amygdala"]))
    settings = (root / "study.toml").read_text()
    (root / "study.toml").write_text(f'{settings}whole_atlas = "both"\n')
    write_volume(root / "atlas/regions/basolateral_amygdala.nii.gz", mask)
    computed = run_study(root, "imaging").computed
    assert not [name for name in computed if name.startswith("register")]
    volumes = (
        table(root, "volumes").query("animal == 'b'").set_index(["region", "side"])["volume_mm3"]
    )
    for same in ("basolateral_amygdala", "atlas_amygdala"):
        assert volumes[same, "both"] == pytest.approx(volumes["amygdala", "both"], rel=1e-4)
    count = len(ATLAS.label_names)
    assert len(table(root, "connectivity")) == len(before) + count * (count - 1)


def test_a_run_borrows_an_anatomical_and_a_region_out_of_view_is_missing(root):
    """The new session is also oblique, and its slab stops short of the front of the brain."""
    oblique = np.eye(4)
    oblique[:3, :3] = Rotation.from_euler("x", 7, degrees=True).as_matrix() + np.triu(
        np.full((3, 3), 1e-3)
    )
    for old in (root / "bids/sub-007/ses-pre/func").iterdir():
        new = root / "bids/sub-007/ses-post/func" / old.name.replace("pre", "post")
        new.parent.mkdir(parents=True, exist_ok=True)
        if old.suffix == ".json":
            shutil.copy(old, new)
            continue
        image = nib.load(old)
        front = int((4.6 - image.affine[1, 3]) / 0.8)
        nib.Nifti1Image(image.dataobj[:, :front], oblique @ image.affine).to_filename(new)
    assert run_study(root, "imaging").record.problems == []
    (run,) = table(root, "scans").query("timepoint == 'post'").itertuples()
    assert (run.status, run.anatomical) == ("flagged", "sub-007_ses-pre_T2w")
    assert run.alignment > 0.7
    rows = table(root, "connectivity").query("timepoint == 'post' and kind == 'correlation'")
    assert len(rows) == 55 + 231
    assert rows["r"].isna().equals(rows[["coverage_a", "coverage_b"]].min(axis=1) < 0.5)
    assert rows.query("region_a == 'medial_orbitofrontal'")["r"].isna().all()
    assert rows.query("region_a == 'amygdala'")["r"].notna().all()


def test_a_run_that_does_not_fit_its_anatomical_goes_straight_to_the_template(root):
    """The anatomical's inside is replaced by noise after it has been registered."""
    study, anat = open_study(root), root / "derivatives/sub-007/ses-pre/anat"
    anatomy = Anatomy(
        *(next(anat.glob(f"*{end}.nii.gz")) for end in ("pre_desc-preproc_T2w", "mask", "xfm"))
    )
    image, inside = read_volume(anatomy.image), read_volume(anatomy.mask).data > 0
    image.data[inside] = np.random.default_rng(0).permutation(image.data[inside])
    write_volume(anatomy.image, image)
    (run,) = (scan for scan in find_scans(study.bids)[0] if scan.is_functional)
    atlas = Reference("atlas", study.atlas / "template.nii.gz", study.atlas / "mask.nii.gz", 1.0)
    regions, settings = next(root.glob("derivatives/tpl-*/*/*.npz")), study.settings.imaging
    options = (settings.registration, settings.functional)
    found = process_run(run, atlas, regions, anatomy, *options, [], root / "out")
    ((status, reason),) = found["findings"]
    assert (status, found["anatomical"]) == ("flagged", None)
    assert "does not fit its anatomical" in reason
    assert found["alignment"] > 0.5


def test_ica_without_tedana_names_the_extra(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "tedana", None)
    settings = (root / "study.toml").read_text()
    (root / "study.toml").write_text(settings.replace("= 0.7 ", "= 0.7, ica_denoising = true "))
    (problem,) = run_study(root, "imaging").record.problems
    assert ".[tedana]" in problem.reason


def test_a_run_that_censoring_leaves_too_short_is_excluded(root):
    settings = (root / "study.toml").read_text()
    (root / "study.toml").write_text(settings.replace("= 0.7 ", "= 0.7, min_kept_fraction = 1 "))
    run_study(root, "imaging")
    (run,) = table(root, "scans").query("kind == 'functional'").itertuples()
    assert run.status == "excluded"
    assert "Censoring leaves" in run.reason
    assert not (root / "results/connectivity.parquet").exists()


def test_a_region_is_borrowed_from_a_second_atlas(tmp_path):
    study = new_study(tmp_path / "study")
    save_atlas(ATLAS, study.atlas)
    points, grid = head_of(0).to_atlas(ATLAS.mask.points()), ATLAS.mask
    warped = {
        n: grid.with_data(getattr(ATLAS, n).at(points, order=0))
        for n in ("template", "labels", "mask")
    }
    save_atlas(replace(ATLAS, **warped), tmp_path)
    files = [f"--{name}={tmp_path}/{name}.nii.gz" for name in warped] + [
        f"--table={tmp_path}/labels.tsv"
    ]
    borrow = ["atlas", "borrow", str(study.root), "own", *files, "--label", "caudate putamen"]
    assert main([*borrow, "--within", "amygdala"]) == 1
    assert not load_atlas(study.atlas).masks
    assert main([*borrow, "--within", "caudate putamen"]) == 0
    borrowed = load_atlas(study.atlas).masks["own"].data > 0.5
    truth = np.isin(ATLAS.labels.data, LABELS["caudate_putamen"])
    assert 2 * (borrowed & truth).sum() / (borrowed.sum() + truth.sum()) > 0.85
    # The mask would be misplaced on another template.
    assert main(["atlas", "add", str(study.root), *files]) == 1


def test_a_study_with_scans_and_no_atlas_is_told_the_command(tmp_path):
    scan(new_study(tmp_path).bids, "b", 0, functional=False)
    (problem,) = run_study(tmp_path, "imaging").record.problems
    assert "rodent-pheno atlas add" in problem.reason


def test_atlas_add_explains_a_wrong_file(tmp_path, capsys):
    new_study(tmp_path / "study")
    save_atlas(ATLAS, tmp_path)
    words = ["atlas", "add", f"{tmp_path}/study", "--table", f"{tmp_path}/labels.tsv"]
    template, labels = f"{tmp_path}/template.nii.gz", f"{tmp_path}/labels.nii.gz"
    assert main([*words, "--template", labels, "--labels", template]) == 1
    assert "not a label image" in " ".join(capsys.readouterr().err.split())
    assert main([*words, "--template", template, "--labels", labels]) == 0
    assert (tmp_path / "study/atlas/atlas.json").exists()


def test_add_copies_a_bids_folder_once_and_never_replaces_a_scan(tmp_path):
    study, source = new_study(tmp_path / "study"), tmp_path / "source"
    scan(source, "b", 0, functional=False)
    assert [v.outcome for v in add_bids(study, source)] == ["accepted"]
    assert [v.outcome for v in add_bids(study, source / "sub-b")] == ["already here"]
    kept = {path: path.read_bytes() for path in study.bids.rglob("*.*")}
    scan(source, "b", 1, functional=False)
    scan(source, "c", 1, functional=False)
    assert [v.outcome for v in add_bids(study, source)] == ["refused", "accepted"]
    assert kept == {path: path.read_bytes() for path in kept}


def test_one_data_sets_top_level_sidecar_does_not_reach_anothers_scans(tmp_path):
    study = new_study(tmp_path / "study")
    for path in (
        study.bids / "sub-b/func/sub-b_bold.nii",
        tmp_path / "new/sub-c/func/sub-c_bold.nii",
    ):
        path.parent.mkdir(parents=True)
        path.touch()
    (tmp_path / "new/bold.json").write_text('{"SliceTiming": [0, 1]}')
    (verdict,) = add_bids(study, tmp_path / "new")
    assert verdict.outcome == "refused"
    assert "sub-b_bold" in verdict.detail
