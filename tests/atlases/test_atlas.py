from dataclasses import replace

import numpy as np
import pytest

from atlases.atlas import import_atlas, load_atlas, save_atlas
from atlases.errors import AtlasError
from atlases.labels import read_label_table
from atlases.nifti import write_volume
from atlases.phantom import phantom_atlas
from atlases.regions import (
    NAMED_REGIONS,
    midline_x_mm,
    nuisance_regions,
    region_labels,
    regions_of,
)
from atlases.volume import translation

PHANTOM = phantom_atlas(0.4)


def volumes(atlas):
    return {(r.name, r.side): r.shares.sum() * atlas.labels.voxel_mm3 for r in regions_of(atlas)}


@pytest.mark.parametrize(
    "text",
    [
        '# ITK-SNAP\r\n 0 0 0 0 0 0 0 "Clear Label"\r\n 7 1 2 3 1 1 0 "Core, inner "\r\n',
        '\ufeffindex,name\n7,"Core, inner"\n\n',
        'index,ROI,system\n7,"Core, inner",a\n',
        "Name;ID\nCore, inner;7.0\n",
        "7\tCore, inner\t255\t0\t0\n",
        '"","atlas","id","name"\n"129","a",7,"Core, inner"\n',
    ],
)
def test_label_tables_are_read_as_published(tmp_path, text):
    (tmp_path / "t").write_bytes(text.encode())
    assert read_label_table(tmp_path / "t") == {7: "Core, inner"}


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "no labels"), ("hello", "not a label table"), ("id,name\n1,a\n1,b", "two names")],
)
def test_a_bad_label_table_is_explained(tmp_path, text, words):
    (tmp_path / "t").write_text(text)
    with pytest.raises(AtlasError, match=words):
        read_label_table(tmp_path / "t")


def test_the_phantom_has_every_region_and_stays_a_phantom(tmp_path):
    save_atlas(PHANTOM, tmp_path)
    again = load_atlas(tmp_path)
    assert again.is_phantom
    assert list(region_labels(again)) == list(NAMED_REGIONS)
    assert [region.name for region in nuisance_regions(again)] == ["white_matter", "csf"]


def test_hemispheres_are_split_at_the_midline_wherever_the_origin_is():
    shift = translation(np.array([9.0, 0, 0]))
    moved = replace(PHANTOM, labels=PHANTOM.labels.moved(shift))
    assert midline_x_mm(moved) == pytest.approx(9, abs=1e-6)
    found = volumes(moved)
    assert found["prelimbic", "left"] == pytest.approx(found["prelimbic", "both"] / 2)
    assert all(r.points[:, 0].max() <= 9.001 for r in regions_of(moved) if r.side == "left")


def test_a_region_that_lacks_a_part_is_missing_and_nothing_stands_in():
    atlas = replace(PHANTOM, label_names={1: "Cingulate area 1", 2: "Amygdaloid area, unspecified"})
    assert region_labels(atlas) == {"amygdala": [2]}
    assert region_labels(atlas, {"own": [1, "cingulate AREA 1"]})["own"] == [1, 1]
    with pytest.raises(AtlasError, match="Did you mean 'Cingulate area 1'"):
        region_labels(atlas, {"own": ["Cingulate are 1"]})


def test_negative_ids_on_one_side_take_the_tables_names(tmp_path):
    ids = np.where(PHANTOM.labels.points()[..., 0] < 0, -1, 1) * PHANTOM.labels.data
    save_atlas(replace(PHANTOM, labels=PHANTOM.labels.with_data(ids.astype("f4"))), tmp_path)
    atlas = import_atlas(
        *(tmp_path / n for n in ("template.nii.gz", "labels.nii.gz", "labels.tsv"))
    )
    assert volumes(atlas)["amygdala", "left"] == pytest.approx(volumes(PHANTOM)["amygdala", "left"])


def test_files_that_do_not_belong_together_are_refused(tmp_path):
    save_atlas(PHANTOM, tmp_path)
    template, labels, table = (
        tmp_path / n for n in ("template.nii.gz", "labels.nii.gz", "labels.tsv")
    )
    assert import_atlas(template, labels, table).brain_mm3 == pytest.approx(PHANTOM.brain_mm3, 0.02)
    write_volume(tmp_path / "far.nii.gz", PHANTOM.mask.moved(translation(np.array([0, 15, 0]))))
    with pytest.raises(AtlasError, match="inside far"):
        import_atlas(template, labels, table, tmp_path / "far.nii.gz")
    with pytest.raises(AtlasError, match="has no signal"):
        import_atlas(tmp_path / "far.nii.gz", labels, table)
    write_volume(
        tmp_path / "off.nii.gz", PHANTOM.template.moved(translation(np.array([0, 0, 0.8])))
    )
    with pytest.raises(AtlasError, match=r"0\.0, 0\.8\) mm from the labels"):
        import_atlas(tmp_path / "off.nii.gz", labels, table)
    table.write_text("index,name\n900,other\n")
    with pytest.raises(AtlasError, match="names only 0 of"):
        import_atlas(template, labels, table)


def test_sigma_has_its_published_volumes_and_no_basolateral_amygdala(shared):
    folder = shared / "data/mri/sigma-v2-standardrat"
    files = ("Atlas.nii.gz", "Atlas.txt", "mask.nii.gz")
    paths = [folder / f"SIGMA_InVivo_Anatomical_Brain_{name}" for name in files]
    with pytest.raises(AtlasError, match=r"-0\.6, .* mm from the labels"):
        import_atlas(folder / "SIGMA_template_zoom.nii", *paths)
    atlas = import_atlas(folder / "SIGMA_template_aligned.nii.gz", *paths)
    whole = [mm3 for (_, side), mm3 in volumes(atlas).items() if side == "both"]
    assert whole == pytest.approx([12.9, 2.8, 2.6, 9.7, 9.3, 20.2, 40.1, 73.8, 5.7, 7.9], abs=0.06)
    assert "basolateral_amygdala" not in region_labels(atlas)
    assert abs(midline_x_mm(atlas)) < 0.08


@pytest.mark.parametrize(
    ("folder", "files", "size"),
    [
        ("paxinos-utrecht", "mri.nii.gz rois.nii.gz rois.csv mri_mask.nii.gz", 1.0),
        ("harris-epibios", "brain_filled.nii.gz atlas_update2018.nii.gz atlas_update2018.csv", 1.0),
        ("mouse-dsurqe", "C57BL6_mouse.ISO.nii.gz DSURQE.nii.gz DSURQE.txt", 0.6),
    ],
)
def test_other_published_atlases_are_taken_in_at_true_size(shared, folder, files, size):
    atlas = import_atlas(*(shared / "data/mri" / folder / name for name in files.split()))
    assert atlas.size == size
    some = max(set(atlas.label_names) & {5, 191, 151}, key=lambda i: (atlas.labels.data == i).sum())
    name = atlas.label_names[some]
    left, right, both = (r.shares.sum() for r in regions_of(atlas, {"own": [name]})[-3:])
    assert left + right == pytest.approx(both)
    assert left == pytest.approx(right, rel=0.25)
