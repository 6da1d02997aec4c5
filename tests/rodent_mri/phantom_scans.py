"""Small simulated scans on the phantom. Each is made once in a process, so never change one."""

from functools import cache

import numpy as np

from atlases.phantom import phantom_atlas
from atlases.regions import region_labels
from rodent_mri.options import FunctionalOptions, RegistrationOptions
from rodent_mri.simulation.bold import Disturbances, Scanner, simulate_run, source_masks
from rodent_mri.simulation.head import random_head, simulate_anatomical

ATLAS = phantom_atlas(0.3)
LABELS = region_labels(ATLAS)
REGISTRATION = RegistrationOptions(voxel_mm=0.8, warp_iterations=(5, 15))
FUNCTIONAL = FunctionalOptions(voxel_mm=0.7)


def head_of(seed):
    return random_head(ATLAS, seed, scale=0.94 + 0.04 * seed)


@cache
def anatomical_of(seed):
    return simulate_anatomical(head_of(seed), seed, voxel_mm=0.5)


@cache
def run_of(seed, echoes=2, right_r=0.0):
    """Left prelimbic cortex has r = 0.7 with the left amygdala, and `right_r` with the right."""
    head, keys = head_of(seed), [("prelimbic", "left"), ("amygdala", "left"), ("amygdala", "right")]
    return simulate_run(
        head,
        source_masks(head, {key: LABELS[key[0]] for key in keys}),
        np.array([[1, 0.7, right_r], [0.7, 1, 0], [right_r, 0, 1]]),
        seed,
        scanner=Scanner(0.8, 150, echo_seconds=(0.008, 0.025)[-echoes:]),
        disturbances=Disturbances(poses=2, spikes=1),
    )
