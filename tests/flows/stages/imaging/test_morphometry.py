"""An animal with two visits of different protocols, through the imaging stage."""

import pandas as pd
import pytest

import rodent_mri
from atlases.atlas import load_atlas, save_atlas
from flows.stages.run import run_study
from flows.study.folder import create_study
from rodent_mri.simulation.files import write_anatomical
from rodent_mri.simulation.head import simulate_anatomical
from tests.rodent_mri.phantom_scans import ATLAS, REGISTRATION, anatomical_of, head_of

SETTINGS = """format = 1
[imaging]
template = "atlas"
registration = { voxel_mm = 0.8, warp_iterations = [5, 15] }
"""


def test_a_study_fits_visits_together_and_says_what_it_could_see(tmp_path):
    study = create_study(tmp_path / "study")
    (study.root / "study.toml").write_text(SETTINGS)
    (study.root / "animals.csv").write_text("animal\na\n")
    save_atlas(ATLAS, study.atlas)
    write_anatomical(study.bids, "a", "pre", anatomical_of(0))
    write_anatomical(study.bids, "a", "post", simulate_anatomical(head_of(0), 1, voxel_mm=0.6))
    assert run_study(study.root, "imaging").record.problems == []
    scans, volumes, maps, seen = (
        pd.read_parquet(study.root / f"results/{name}.parquet")
        for name in ("scans", "volumes", "maps", "volume_sensitivity")
    )
    assert set(scans["voxel_size"]) == {"0.5 x 0.5 x 0.5", "0.6 x 0.6 x 0.6"}
    assert scans["scan_protocol"].nunique() == 2
    assert set(maps["kind"]) == {"jacobian", "relative_jacobian"}
    assert set(seen["design"]) == {"within", "between"}
    assert set(seen["region"]) == set(volumes["region"]) - {"brain"}
    assert seen["recovered_share"].between(0.1, 1).all()

    atlas, files = load_atlas(study.atlas), sorted(study.bids.rglob("*.nii*"))
    visits = [rodent_mri.register_anatomical(file, atlas, REGISTRATION) for file in files]
    in_python = rodent_mri.region_volumes(rodent_mri.fit_morphometry(visits)[1])
    in_study = volumes.query("timepoint == 'pre'")
    assert list(in_study["volume_mm3"]) == pytest.approx(list(in_python["volume_mm3"]), rel=1e-4)
