"""The demo's scans: small multi-echo runs and anatomicals of some rats, on the phantom atlas."""

import numpy as np
import pandas as pd

from atlases.atlas import Atlas, save_atlas
from atlases.phantom import phantom_atlas
from atlases.regions import NAMED_REGIONS, region_labels
from atlases.volume import Array
from flows.study.folder import SETTINGS_FILE, Study
from flows.study.planted import PlantedEffect
from rodent_mri.simulation.bold import Disturbances, Scanner, simulate_run, source_masks
from rodent_mri.simulation.files import write_anatomical, write_run
from rodent_mri.simulation.head import random_head, simulate_anatomical

CONNECTION = ("medial_orbitofrontal", "basolateral_amygdala")
COUPLING_Z = 0.6
PLANTED = PlantedEffect(
    what="Stress couples the amygdala to the orbitofrontal cortex in separated rats only",
    analysis="connectivity",
    outcome=" - ".join(CONNECTION),
    weights={
        "maternal_separation": {"separated": 1, "control": -1},
        "stress": {"after": 1, "before": -1},
    },
    size=COUPLING_Z,
)

SCANNER = Scanner(voxel_mm=0.8, frames=140, interleaved=True)
DISTURBANCES = Disturbances(poses=3, spikes=2)
# Pairs that are coupled in every rat, in Fisher z; the others have `BACKGROUND_Z`.
NETWORKS = {
    ("prelimbic", "infralimbic"): 0.5,
    ("prelimbic", "cingulate"): 0.4,
    ("caudate_putamen", "accumbens_core"): 0.45,
    ("accumbens_core", "accumbens_shell"): 0.4,
    ("lateral_orbitofrontal", "anterior_insula"): 0.45,
}
BACKGROUND_Z = 0.1
SPREAD_Z = 0.03  # between rats, and again between their scans
LEFT_RIGHT_R = 0.6

SETTINGS = """
# Coarse voxels keep the demo short. Leave these out for real scans.
[imaging]
template_scans = 4
registration = { voxel_mm = 0.7, warp_iterations = [10, 20] }
functional = { voxel_mm = 0.6 }

[[voxelwise]]
name = "amygdala"
of = "basolateral_amygdala"
change = ["pre", "post"]
formula = "sex + maternal_separation"
terms = ["maternal_separation"]
permutations = 1000
"""


def write_scans(study: Study, animals: pd.DataFrame, seed: int) -> None:
    """Give the study the phantom atlas, its settings, and scans at `pre` and `post`."""
    atlas = phantom_atlas()
    save_atlas(atlas, study.atlas)
    with (study.root / SETTINGS_FILE).open("a", encoding="utf-8") as settings:
        settings.write(SETTINGS)
    for number, rat in enumerate(scanned_rats(animals).itertuples()):
        _scan_rat(study, atlas, rat.animal, rat.maternal_separation == "separated", [seed, number])


def scanned_rats(animals: pd.DataFrame) -> pd.DataFrame:
    """One of each litter, with the sexes taking turns within each group."""
    litter = animals.groupby("maternal_separation")["litter"].rank(method="dense")
    return animals[(animals["sex"] == "female") == (litter % 2 == 1)].drop_duplicates("litter")


def _scan_rat(study: Study, atlas: Atlas, animal: str, separated: bool, seed: list[int]) -> None:
    random = np.random.default_rng(seed)
    head = random_head(atlas, [*seed, 1], scale=random.normal(1, 0.015))
    labels = region_labels(atlas)
    halves = {(name, side): labels[name] for name in NAMED_REGIONS for side in ("left", "right")}
    sources = source_masks(head, halves)
    names = {name: label for label, name in atlas.label_names.items()}
    tissues = [atlas.labels.data == names[n] for n in ("corpus callosum", "lateral ventricle")]
    own_z = random.normal(0, SPREAD_Z, (len(labels), len(labels)))
    for visit, timepoint in enumerate(("pre", "post")):
        effect = COUPLING_Z if separated and timepoint == "post" else 0.0
        correlation = _correlation(random.normal(own_z, SPREAD_Z), effect)
        image = simulate_anatomical(head, [*seed, 2, visit], voxel_mm=0.4)
        run = simulate_run(
            head,
            sources,
            correlation,
            [*seed, 3, visit],
            tissues=tissues,
            scanner=SCANNER,
            disturbances=DISTURBANCES,
        )
        write_anatomical(study.bids, animal, timepoint, image)
        write_run(study.bids, animal, timepoint, run)


def _correlation(deviations: Array, effect: float) -> Array:
    """Between the halves of all regions, such that whole regions have the intended z."""
    z, names = BACKGROUND_Z + deviations, list(NAMED_REGIONS)
    for pair, extra in [
        *((p, v - BACKGROUND_Z) for p, v in NETWORKS.items()),
        (CONNECTION, effect),
    ]:
        z[tuple(sorted(map(names.index, pair)))] += extra
    upper = np.triu(np.tanh(z), 1)
    return np.kron(upper + upper.T + np.eye(len(names)), [[1, LEFT_RIGHT_R], [LEFT_RIGHT_R, 1]])
