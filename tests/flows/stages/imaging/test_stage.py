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

import rodent_mri
from atlases.atlas import load_atlas, save_atlas
from atlases.nifti import read_mask, read_volume, write_volume
from flows.stages.imaging.templates import template_members
from flows.stages.run import open_run, run_study
from flows.stages.statistics.defaults import default_analyses
from flows.stages.statistics.sources import long_rows, with_unit
from flows.study.decisions import record_decision
from flows.study.folder import create_study, open_study
from rodent_mri.measures.registry import MEASURES
from rodent_mri.simulation.files import write_anatomical, write_run
from rodent_mri.simulation.head import true_volumes
from tests.rodent_mri.measures.toy_measure import BRIGHTNESS
from tests.rodent_mri.phantom_scans import ATLAS, LABELS, anatomical_of, head_of, run_of

SETTINGS = """format = 1
{}
[imaging]
seeds = ["prelimbic"]
freeze_template = true
registration = {{ voxel_mm = 0.8, warp_iterations = [5, 15] }}
morphometry = {{ sensitivity = false }}
functional = {{ voxel_mm = 0.7 }}
"""


def scan(bids, animal, seed, *, anatomical=True, functional=True, echoes=2, voxel_scale=1):
    if anatomical:
        write_anatomical(bids, animal, "pre", anatomical_of(seed), voxel_scale=voxel_scale)
    if functional:
        write_run(bids, animal, "pre", run_of(seed, echoes), voxel_scale=voxel_scale)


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
    truth = [true_volumes(head_of(seed), {})["brain", "both"] for seed in (0, 1)]
    found = [volumes[animal, "brain", "both"] for animal in ("007", "b")]
    assert found == pytest.approx(truth, rel=0.03)
    # The template has its members' mean size, which is 0.89 of the atlas's.
    (space,) = table(finished, "spaces").itertuples()
    image, mask = read_volume(finished / space.image), read_mask(finished / space.mask)
    assert mask.data.sum() * mask.voxel_mm3 == pytest.approx(np.mean(truth), rel=0.03)
    assert np.median(image.at(mask.points_inside())) == pytest.approx(1000, rel=0.03)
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
    assert [p.name for p in (finished / ".state").iterdir() if p.is_dir()] == ["templates"]


def test_the_library_gives_the_studys_numbers_from_images_in_memory(finished):
    settings = open_study(finished).settings.imaging
    atlas, run = load_atlas(finished / "atlas"), run_of(0)
    images = [anatomical_of(seed).to_image() for seed in (0, 1)]
    template = rodent_mri.build_template(images, atlas, settings.registration)
    anatomical = rodent_mri.register_anatomical(images[0], template, settings.registration)
    preprocessed = rodent_mri.preprocess_run(
        run.images,
        anatomical,
        settings.functional,
        tr_seconds=run.scanner.tr_seconds,
        echo_seconds=run.scanner.echo_seconds,
        registration=settings.registration,
    )
    for name, ours in (
        ("volumes", rodent_mri.region_volumes(anatomical)),
        ("connectivity", rodent_mri.region_connectivity(preprocessed)),
    ):
        published = table(finished, name).query("animal == '007'")[ours.columns]
        pd.testing.assert_frame_equal(ours, published, check_dtype=False, rtol=1e-6)


def test_a_task_run_gives_no_connectivity_and_no_image_goes_unlisted(root):
    """The task couples the regions that rest leaves apart. Networks are looked for too."""
    before = table(root, "connectivity")
    write_run(root / "bids", "007", "pre", run_of(0, right_r=0.6), task="forepaw")
    folder = root / "bids/sub-007/ses-pre"
    for name in ("anat/sub-007_ses-pre_FLAIR", "func/sub-007_ses-pre_task-rest_cbv"):
        (folder / f"{name}.nii.gz").touch()
    (root / "study.toml").write_text(SETTINGS.format("") + "networks = 2\n")
    assert run_study(root, "imaging").record.problems == []
    pd.testing.assert_frame_equal(table(root, "connectivity"), before)
    assert set(before["task"]) == set(table(root, "maps")["task"].dropna()) == {"rest"}
    assert list(table(root, "maps").query("kind == 'network'")["of"]) == ["1", "2"]
    scans = table(root, "scans").dropna(subset="reason_code").fillna({"task": ""})
    assert scans[["task", "status", "reason_code"]].to_numpy().tolist() == [
        ["", "unused", "other_contrast"],
        ["forepaw", "ok", "task_run"],
        ["rest", "unused", "kind_not_analysed"],
    ]
    assert "sub-007_ses-pre_task-rest_cbv" in (root / "results/report.html").read_text()


def test_a_new_measure_is_one_module_and_one_line(root, monkeypatch):
    monkeypatch.setitem(MEASURES, BRIGHTNESS.name, BRIGHTNESS)
    computed = run_study(root, "imaging").computed
    assert computed == ["measure sub-007_ses-pre_T2w", "measure sub-b_ses-pre_T2w"]
    rows = table(root, "brightness")
    assert list(rows) == ["animal", "timepoint", "region", "brightness", "scan"]
    means = rows.groupby("region")["brightness"].mean()
    assert means["prelimbic"] > 1.05 > 0.95 > means["infralimbic"]  # drawn at 1.25 and 0.8
    monkeypatch.setitem(MEASURES, BRIGHTNESS.name, replace(BRIGHTNESS, meaning="Reworded."))
    assert run_study(root, "imaging").computed == []

    (root / "animals.csv").write_text("animal,diet\n007,lean\nb,rich\n")
    (root / "study.toml").write_text(SETTINGS.format('design.factors = ["diet"]'))
    with open_run(open_study(root)) as run:
        run.tables.update({name: table(root, name) for name in ("scans", "brightness")})
        (analysis,) = default_analyses(run)
        tested = long_rows(run, analysis).query("outcome == 'prelimbic'")
    assert list(tested["diet"]) == ["lean", "rich"]
    assert tested["value"].mean() == pytest.approx(means["prelimbic"])
    assert with_unit("prelimbic", analysis) == "prelimbic (of brain)"


def test_a_moved_study_recomputes_nothing(root):
    assert run_study(root, "imaging").computed == []


def test_the_template_follows_its_members_whichever_came_first(finished, tmp_path):
    """`c` comes first, implausibly small but accepted, and is excluded when 007 comes."""
    study = new_study(tmp_path)
    settings = SETTINGS.format("").replace("freeze_template = true", "{}")
    forced = settings.replace("{}", 'orientations = { sub-c_ses-pre_T2w = "LAI" }')
    (tmp_path / "study.toml").write_text(forced)
    save_atlas(ATLAS, study.atlas)
    scan(study.bids, "b", 1, functional=False)
    upside_down = anatomical_of(0).moved(np.diag([-0.76, 0.76, -0.76, 1]))
    write_anatomical(study.bids, "c", "pre", upside_down)
    record_decision(open_study(tmp_path), "include", "sub-c_ses-pre_T2w", "Seen", who="test")
    assert run_study(tmp_path, "imaging").record.problems == []
    assert template_members(study, "study") == ["sub-b_ses-pre_T2w", "sub-c_ses-pre_T2w"]
    assert table(tmp_path, "poses").query("pose == 1")["orientation"].tolist()[-1] == "LAI"
    scan(study.bids, "007", 0, functional=False)
    record_decision(open_study(tmp_path), "exclude", "sub-c_ses-pre_T2w", "Moved", who="test")
    assert run_study(tmp_path, "imaging").record.problems == []
    for path in (finished / "template").rglob("*.*"):
        assert (tmp_path / path.relative_to(finished)).read_bytes() == path.read_bytes()
    pd.testing.assert_frame_equal(table(tmp_path, "volumes"), table(finished, "volumes"))


def test_a_template_that_does_not_say_it_can_change_is_frozen_and_names_a_lost_member(root):
    (description,) = (root / "template").rglob("*.json")
    description.write_text(json.dumps({"Members": ["sub-007_ses-pre_T2w", "sub-b_ses-pre_T2w"]}))
    before = {path: path.read_bytes() for path in (root / "template").rglob("*.*")}
    (root / "study.toml").write_text(SETTINGS.format("").replace("freeze_template = true", ""))
    record_decision(open_study(root), "exclude", "b", "Moved", who="test")
    assert run_study(root, "imaging").record.problems == []
    assert before == {path: path.read_bytes() for path in before}
    assert "not analysed: sub-b_ses-pre_T2w" in (root / "results/report.html").read_text()


def test_if_frozen_a_new_rat_costs_only_its_own_steps_and_an_upscaled_twin_is_the_same(root):
    frozen = {path: path.read_bytes() for path in (root / "template").rglob("*.*")}
    scan(root / "bids", "c", 0, voxel_scale=10)
    computed = [name for name in run_study(root, "imaging").computed if "draw" not in name]
    assert "register sub-c_ses-pre_T2w" in computed
    assert all("sub-c" in name for name in computed)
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
        "c": ("failed", "error", "cannot be read"),
        "d": ("failed", "real_scan_on_phantom", "only for simulated scans"),
        "e": ("excluded", "no_brain_found", "nothing like a brain"),
        "f": ("flagged", "no_anatomical", "no usable anatomical"),
        "stranger": ("failed", "unknown_animal", "not in the animals table"),
    }
    for animal, (status, code, words) in expected.items():
        assert scans.loc[animal, "status"] == status
        assert code in scans.loc[animal, "reason_code"].split()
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
    """The frozen template serves as the time point's, which spares building it again."""
    (root / "study.toml").write_text(SETTINGS.format('preset = "thesis"'))
    folder = root / "template/tpl-study+pre/anat"
    folder.mkdir(parents=True)
    for path in (root / "template/tpl-study/anat").iterdir():
        path.rename(folder / path.name.replace("study", "study+pre"))
    shutil.rmtree(root / "bids/sub-b")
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


def test_ica_without_tedana_names_the_extra(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "tedana", None)
    settings = (root / "study.toml").read_text()
    (root / "study.toml").write_text(settings.replace("= 0.7 ", "= 0.7, ica_denoising = true "))
    (problem,) = run_study(root, "imaging").record.problems
    assert ".[tedana]" in problem.reason


def test_a_study_with_scans_and_no_atlas_is_told_the_command(tmp_path):
    scan(new_study(tmp_path).bids, "b", 0, functional=False)
    (problem,) = run_study(tmp_path, "imaging").record.problems
    assert "rodent-pheno atlas add" in problem.reason
