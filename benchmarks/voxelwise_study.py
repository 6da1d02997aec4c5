"""Planted effects on the SIGMA template, found through the commands from raw scans and trials.

    RODENT_PHENO_SHARED=<folder of public data> python benchmarks/voxelwise_study.py STUDY

24 rats in 12 litters. Separated females have the amygdala coupled to the LEFT caudate-putamen,
and in every rat kappa couples the lateral orbitofrontal cortex to the RIGHT prelimbic cortex.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from atlases.atlas import load_atlas
from atlases.regions import region_labels
from behaviour.tasks.reversal.simulation import simulate_sessions
from rodent_mri.simulation.bold import Disturbances, Scanner, simulate_run, source_masks
from rodent_mri.simulation.files import write_anatomical, write_run
from rodent_mri.simulation.head import random_head, simulate_anatomical

SIGMA = Path(os.environ["RODENT_PHENO_SHARED"], "data/mri/sigma-v2-standardrat")
SOURCES = (
    *(("amygdala", "both"), ("caudate_putamen", "left"), ("caudate_putamen", "right")),
    *(("lateral_orbitofrontal", "both"), ("prelimbic", "right"), ("prelimbic", "left")),
)
SETTINGS = """
design.factors = ["sex", "maternal_separation"]
[imaging]
template = "atlas"
seeds = ["amygdala", "lateral_orbitofrontal"]
networks = 6
functional.voxel_mm = 0.45

[[voxelwise]]
name = "amygdala"
of = "amygdala"
terms = ["sex:maternal_separation"]

[[voxelwise]]
name = "amygdala-dual-regression"
maps = "dual_regression"
of = "amygdala"
terms = ["sex:maternal_separation"]

[[voxelwise]]
name = "orbitofrontal"
of = "lateral_orbitofrontal"
formula = "kappa + sex + maternal_separation"
terms = ["kappa"]

[[voxelwise]]
name = "shape-where-nothing-is-planted"
maps = "jacobian"
terms = ["sex:maternal_separation"]
"""


def command(*arguments):
    subprocess.run([Path(sys.executable).with_name("rodent-pheno"), *arguments], check=True)


def simulate_rat(study, atlas, rat):
    parameters = {"alpha": 0.5, "beta": 0.3, "kappa": rat.kappa}
    trials = simulate_sessions("ql3", parameters, n_sessions=3, seed=rat.Index)
    trials.assign(animal=rat.animal).to_csv(study / "inbox" / f"{rat.animal}.csv", index=False)
    coupling = np.zeros((len(SOURCES),) * 2)
    coupling[0, 1] = 0.6 * (rat.sex == "female" and rat.maternal_separation == "separated")
    coupling[3, 4] = np.tanh(0.6 * rat.kappa)
    head, labels = random_head(atlas, [rat.Index, 0]), region_labels(atlas)
    tissues = [np.isin(atlas.labels.data, ids) for ids in ([67], [33, 125])]
    run = simulate_run(
        head,
        source_masks(head, {source: labels[source[0]] for source in SOURCES}),
        np.eye(len(SOURCES)) + coupling + coupling.T,
        [rat.Index, 1],
        tissues=tissues,
        scanner=Scanner(voxel_mm=0.6, frames=400),
        disturbances=Disturbances(poses=3),
    )
    write_run(study / "bids", rat.animal, None, run)
    image = simulate_anatomical(head, [rat.Index, 2], voxel_mm=0.3)
    write_anatomical(study / "bids", rat.animal, None, image)


def simulate_study(study):
    command("init", study)
    atlas = SIGMA / "SIGMA_InVivo_Anatomical_Brain_Atlas"
    command(
        *("atlas", "add", study, "--template", SIGMA / "SIGMA_template_aligned.nii.gz"),
        *("--labels", f"{atlas}.nii.gz", "--table", f"{atlas}.txt"),
        *("--mask", SIGMA / "SIGMA_InVivo_Anatomical_Brain_mask.nii.gz"),
    )
    rats = pd.DataFrame(
        {
            "animal": [f"R{number:02}" for number in range(24)],
            "litter": [f"L{number // 2}" for number in range(24)],
            "sex": ["female", "male"] * 12,
            "maternal_separation": ["control"] * 12 + ["separated"] * 12,
        }
    )
    rats.to_csv(study / "animals.csv", index=False)
    (study / "study.toml").write_text(SETTINGS)
    kappa = np.random.default_rng(0).uniform(-0.3, 1.3, len(rats))
    for rat in rats.assign(kappa=kappa).itertuples():
        simulate_rat(study, load_atlas(study / "atlas"), rat)


if __name__ == "__main__":
    study = Path(sys.argv[1])
    if not study.exists():
        simulate_study(study)
    command("run", study)
    for name, columns in {
        "voxelwise": ["analysis", "direction", "permuted", "adj.p.value"],
        "clusters": ["analysis", "side", "volume_mm3", "statistic.min", "adj.p.value", "regions"],
    }.items():
        print(pd.read_parquet(study / "results" / f"{name}.parquet")[columns].to_string())
