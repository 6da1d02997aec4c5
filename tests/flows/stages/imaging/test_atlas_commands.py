"""`atlas add` and `atlas borrow`."""

from dataclasses import replace

import numpy as np

from atlases.atlas import load_atlas, save_atlas
from flows.cli.app import main
from tests.flows.studies import make_study
from tests.rodent_mri.phantom_scans import ATLAS, LABELS, head_of

COARSE = "imaging.registration = { voxel_mm = 0.8, warp_iterations = [5, 15] }"


def test_a_region_is_borrowed_from_a_second_atlas(tmp_path):
    study = make_study(tmp_path / "study", COARSE)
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


def test_atlas_add_explains_a_wrong_file(tmp_path, capsys):
    make_study(tmp_path / "study", COARSE)
    save_atlas(ATLAS, tmp_path)
    words = ["atlas", "add", f"{tmp_path}/study", "--table", f"{tmp_path}/labels.tsv"]
    template, labels = f"{tmp_path}/template.nii.gz", f"{tmp_path}/labels.nii.gz"
    assert main([*words, "--template", labels, "--labels", template]) == 1
    assert "not a label image" in " ".join(capsys.readouterr().err.split())
    assert main([*words, "--template", template, "--labels", labels]) == 0
    assert (tmp_path / "study/atlas/atlas.json").exists()
