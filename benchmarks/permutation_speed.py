"""Permutation TFCE beside the `tfce` package and nilearn, in one run.

    pip install tfce
    python benchmarks/permutation_speed.py [--quick]

46 smooth maps in a brain-shaped mask, sex x group, two-sided, 6 neighbours. Times are CPU seconds
on one thread, scaled to 5,000 permutations. The `tfce` package is timed on volumes and on the
mask's own adjacency graph, and its faster time stands.
"""

import argparse
import time
import tracemalloc
import warnings

import nibabel as nib
import numpy as np
import tfce
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols
from scipy import ndimage
from sklearn.feature_extraction.image import grid_to_graph
from tfce.glm import PermutedGLM
from threadpoolctl import threadpool_limits

from rodent_mri.inference.permutation import PermutationDesign, permutation_test

ANIMALS, FULL = 46, 5000
SEX, GROUP = np.resize([1.0, -1], ANIMALS), np.repeat([1.0, -1], ANIMALS // 2)
DESIGN = PermutationDesign(
    (SEX * GROUP)[:, None], np.column_stack([SEX, GROUP]), np.zeros(ANIMALS, int)
)


def study(voxels):
    radii = np.array([1, 1.7, 0.7]) * (voxels / (4 / 3 * np.pi * 1.7 * 0.7)) ** (1 / 3)
    axes = np.ix_(*(np.arange(-int(r), int(r) + 1) / r for r in radii))
    mask = sum(axis**2 for axis in axes) <= 1
    noise = np.random.default_rng(0).normal(size=(ANIMALS, *mask.shape))
    return ndimage.gaussian_filter(noise, (0, 1, 1, 1))[:, mask], mask


def ours(maps, mask, permutations, threads=1):
    return permutation_test(maps, mask, DESIGN, permutations=permutations, threads=threads).tfce


def package(maps, mask, permutations, on_graph):
    columns = np.column_stack([DESIGN.tested, DESIGN.nuisance, np.ones(ANIMALS)])
    model, random = PermutedGLM(maps.T, columns, np.eye(4)[0]), np.random.default_rng(0)
    graph = grid_to_graph(*mask.shape, mask=mask).tocsr()
    graph.setdiag(0)
    graph.eliminate_zeros()
    for _ in range(permutations // 20):
        block = np.stack([model.fit(random.permutation(ANIMALS)) for _ in range(20)], axis=1)
        if on_graph:
            np.abs(tfce.tfce(block, adjacency=graph)).max(axis=0)
        else:
            volumes = np.zeros((*mask.shape, 20), np.float32, order="F")
            volumes[mask] = block
            np.abs(tfce.tfce(volumes, connectivity=6)).max(axis=(0, 1, 2))
    return tfce.tfce(model.fit(), adjacency=graph)


def with_nilearn(maps, mask, permutations):
    masker = NiftiMasker(nib.Nifti1Image(mask.astype(np.uint8), np.eye(4))).fit()
    with warnings.catch_warnings(action="ignore"):
        how = {"n_perm": permutations, "masker": masker, "tfce": True, "verbose": 0}
        permuted_ols(DESIGN.tested, maps, DESIGN.nuisance, **how)


def seconds(function, maps, mask, permutations, *more, clock=time.process_time):
    start = clock()
    function(maps, mask, permutations, *more)
    return (clock() - start) * FULL / permutations


def peak_mb(maps, mask, permutations):
    tracemalloc.start()
    ours(maps, mask, permutations)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return peak


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    count = 40 if parser.parse_args().quick else 1000
    threadpool_limits(1)
    for voxels in (25_000, 80_000):
        maps, mask = study(voxels)
        mine, theirs = ours(maps, mask, 1), package(maps, mask, 0, True)
        gap = np.abs(mine - theirs).max() / np.abs(mine).max()
        own = seconds(ours, maps, mask, count)
        wall = seconds(ours, maps, mask, count, 2, clock=time.perf_counter)
        peer = min(seconds(package, maps, mask, count, on_graph) for on_graph in (True, False))
        nilearn = seconds(with_nilearn, maps, mask, max(2, count // 25))
        print(
            f"{mask.sum():,} voxels: ours {own:.1f} s ({wall:.1f} s of wall time on two threads), "
            f"tfce {peer:.1f} s ({peer / own:.1f}x), nilearn {nilearn:.0f} s "
            f"({nilearn / own:.0f}x); largest difference from tfce {gap:.0e} of the peak; memory "
            f"{peak_mb(maps, mask, count // 10):.0f} MB, and {peak_mb(maps, mask, count):.0f} MB "
            "with ten times the permutations"
        )
