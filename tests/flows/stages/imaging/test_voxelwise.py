"""Voxel-wise analyses, from study.toml to clusters, on maps with planted effects."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

from atlases.nifti import read_volume, write_volume
from atlases.volume import Volume
from flows.stages.run import open_run
from flows.stages.voxelwise.stage import run_stage
from flows.study.folder import open_study
from flows.study.tables.catalogue import TABLES
from tests.flows.studies import make_study

RATS = pd.DataFrame(
    {
        "animal": [f"r{number:02}" for number in range(24)],
        "sex": ["female", "male"] * 12,
        "group": ["control"] * 12 + ["separated"] * 12,
        "cohort": ["a"] * 3 + ["b"] * 18 + ["a"] * 3,
    }
)
KAPPA = np.random.default_rng(0).normal(size=24)
SHAPE = (16, 12, 8)
AFFINE = np.array([[0.5, 0, 0, -3.75], [0, 0.5, 0, 0], [0, 0, 0.5, 0], [0, 0, 0, 1]])
LEFT, RIGHT = np.s_[1:5, 2:6, 2:6], np.s_[11:15, 6:10, 2:6]
DESIGN = """
design.factors = ["sex", "group"]
timepoints = [{ name = "pre" }, { name = "post" }]
[[voxelwise]]
name = "test"
of = "amygdala"
permutations = 500
"""


def seed_map(rat, timepoint, run):
    """At `post`, separated females gain on the left, and kappa at `pre` shows on the right."""
    noise = np.random.default_rng([rat.Index, timepoint == "post", run]).normal(size=SHAPE)
    image = ndimage.gaussian_filter(noise, 0.7)
    if timepoint == "post":
        image[LEFT] += 2.0 * (rat.sex == "female" and rat.group == "separated")
        image[RIGHT] -= 0.5 * KAPPA[rat.Index]
    image[0, 0, rat.Index % 2] = 0  # no signal
    return image.astype(np.float32)


@pytest.fixture(scope="module")
def analyse(tmp_path_factory):
    study = make_study(tmp_path_factory.mktemp("maps") / "study", "", RATS.to_csv(index=False))
    labels = np.ones(SHAPE, np.int32)
    labels[LEFT], labels[RIGHT] = 2, 3
    write_volume(study.atlas / "labels.nii.gz", Volume(labels, AFFINE))
    (study.atlas / "labels.tsv").write_text("index\tname\n1\trest\n2\tstriatum\n3\torbital\n")
    rows = []
    for rat in RATS.itertuples():
        for timepoint, run in [("pre", 1), ("post", 1), *[("post", 2)] * (rat.Index < 5)]:
            file = f"derivatives/{rat.animal}_{timepoint}_{run}.nii.gz"
            write_volume(study.root / file, Volume(seed_map(rat, timepoint, run), AFFINE))
            rows.append({"animal": rat.animal, "timepoint": timepoint, "file": file})
    files = dict.fromkeys(("image", "mask", "labels"), "atlas/labels.nii.gz")
    tables = {
        "maps": pd.DataFrame(rows)
        .assign(kind="seed", of="amygdala", space="atlas")
        .eval("scan = file"),
        "spaces": pd.DataFrame([{"space": "atlas", **files}]),
        "parameters": RATS[["animal"]].assign(
            timepoint="pre", parameter="kappa", role="main", estimate=KAPPA
        ),
    }

    def analyse(settings, tasks="rest", thick="animal == ''"):
        """`thick` is a query for the scans that have another protocol."""
        scans = tables["maps"].assign(scan_protocol="thin")
        scans.loc[scans.eval(thick), "scan_protocol"] = "thick"
        (study.root / "study.toml").write_text(DESIGN + settings)
        with open_run(open_study(study.root)) as run:
            run.tables.update(tables | {"maps": tables["maps"].assign(task=tasks), "scans": scans})
            result = run_stage(run)
        result.tables = {name: TABLES[name].conform(t) for name, t in result.tables.items()}
        return result

    return analyse


def test_the_default_formula_finds_an_interaction_on_the_left_at_its_time_point(analyse):
    result = analyse("")
    tests, clusters = result.tables["voxelwise"], result.tables["clusters"]
    assert result.problems == []
    assert list(tests["term"]) == ["sex", "group", "sex:group"] * 2
    assert set(tests["voxels"]) == {np.prod(SHAPE) - 2}
    (found,) = clusters.query("term == 'sex:group'").to_dict("records")
    assert (found["timepoint"], found["side"], found["regions"]) == (
        "post",
        "left",
        "striatum (100%)",
    )
    assert (found["voxels"], found["volume_mm3"]) == pytest.approx((64, 8))
    assert -3.3 < found["peak_x_mm"] < -1.7
    assert tests["direction"][2] == "(female − male) × (control − separated)"
    assert found["statistic.max"] < 0


def test_a_protocol_is_a_nuisance_and_only_the_terms_that_it_confounds_are_refused(analyse):
    result = analyse('change = ["pre", "post"]\nformula = "sex"', thick="timepoint == 'post'")
    tests = result.tables["voxelwise"].set_index("term")
    assert tests["adj.p.value"].notna().to_dict() == {"mean": False, "sex": True}
    assert tests.loc["sex", "formula"] == "sex + scan_protocol"
    (problem,) = result.problems
    assert "mean is confounded with the scan protocol (thick; thin)" in problem.reason


def test_a_parameter_from_another_time_point_is_a_covariate(analyse):
    settings = 'timepoint = "post"\nformula = "kappa + sex * group"\nterms = ["kappa"]\n'
    assert "Say which time point kappa" in analyse(settings).problems[0].reason
    covariate = 'covariates = [{ table = "parameters", timepoint = "pre" }]'
    found = analyse(settings + covariate).tables["clusters"].iloc[0]
    assert (found["side"], found["regions"][:7]) == ("right", "orbital")
    assert found["statistic.max"] < 0


def test_a_change_takes_one_value_for_each_animal_however_many_runs(analyse):
    result = analyse('change = ["pre", "post"]\nformula = "1"\nwhere = { sex = "female" }')
    changes = [
        np.mean([seed_map(rat, "post", run) for run in (1, 2)[: 1 + (rat.Index < 5)]], axis=0)
        - seed_map(rat, "pre", 1)
        for rat in RATS.query("sex == 'female'").itertuples()
    ]
    t = read_volume(result.files["voxelwise/test/post-minus-pre_mean_statistic.nii.gz"]).data
    assert t[1:] == pytest.approx(stats.ttest_1samp(np.array(changes)[:, 1:], 0)[0], abs=1e-4)
    assert list(result.tables["voxelwise"]["den.df"]) == [11]


def test_a_design_too_small_to_be_significant_says_so(analyse):
    result = analyse('timepoint = "post"\nformula = "group"\nwhere = { cohort = "a" }')
    (test,) = result.tables["voxelwise"].to_dict("records")
    assert test["best.p.value"] == pytest.approx(2 / 20)
    assert "too few permutations" in test["reason"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('formula = "sex + grup"', "Did you mean 'group'"),
        ('terms = ["age"]', "not a term of the formula"),
        ('timepoint = "late"', "No scan is at the time point"),
        ('formula = "sex + (1 | cohort)"', "fixed terms only"),
        ('task = "paw"', "No such map is of the task"),
        ('maps = "network"', "No analysed scan has a network map"),
    ],
)
def test_a_slip_in_an_analysis_is_named(analyse, settings, message):
    (problem,) = analyse(settings).problems
    assert message in problem.reason


def test_maps_of_two_tasks_are_never_averaged(analyse):
    def tasks(maps):
        return np.where(maps["file"].str.endswith("_2.nii.gz"), "restawake", "rest")

    settings = 'timepoint = "post"\nformula = "1"\n'
    assert "never pooled" in analyse(settings, tasks).problems[0].reason
    result = analyse(settings + 'task = "restawake"', tasks)
    assert list(result.tables["voxelwise"]["n.animals"]) == [5]
