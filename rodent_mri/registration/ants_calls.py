"""Every call into ANTs.

ANTs only ever sees images on a target's grid, with upscaled voxels and no header of a user's.
What comes back is in true mm again. Each call is seeded, runs on one thread, and works in a
folder that is removed afterwards.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from atlases.volume import Array, Volume
from rodent_mri.errors import ScanError
from rodent_mri.registration.target import MIN_VOXELS, Target

SEED = 1
Linear = Literal["Rigid", "Similarity", "Affine"]

# ITK reads this once, when anything first uses it. With more threads, no two runs agree.
os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"


def fit_linear(
    target: Target, moving: Array, seen: Array, kind: Linear, shrink: Sequence[int]
) -> Array:
    """The 4 x 4 matrix from target to moving points that maximises mutual information.

    `moving` is on the target's grid, and `seen` is where it has data. `shrink` has a factor for
    each level, from coarse to fine.
    """
    sampling = "" if target.surround.sum() < 15_000 else ",Regular,0.5"
    stage = {
        "--transform": f"{kind}[{0.1 * target.voxel_mm * target.upscale * max(shrink):g}]",
        "--metric": f"Mattes[fixed.nii,moving.nii,1,32{sampling}]",
        "--convergence": f"[{_levels([20 * factor + 10 for factor in shrink])},1e-5,6]",
        "--shrink-factors": _levels(shrink),
        "--smoothing-sigmas": _levels([(factor - 1) / 2 for factor in shrink]) + "vox",
    }
    with _registered(target, moving, seen, stage) as ants:
        found = ants.read_transform("out0GenericAffine.mat")
    linear, shift = found.parameters[:9].reshape(3, 3), found.parameters[9:]
    pivot = found.fixed_parameters
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = (shift + pivot - linear @ pivot) / target.upscale
    matrix[:3, 3] += (np.eye(3) - linear) @ _centre(target)
    return matrix


def fit_warp(
    target: Target,
    moving: Array,
    seen: Array,
    *,
    iterations: Sequence[int],
    contrast: Literal["anatomical", "epi"] = "anatomical",
    along_axis: int | None = None,
    radius: int = 1,
) -> Volume:
    """The SyN displacement in mm, (i, j, k, 3), from target to moving points.

    `radius` is that of the window in which anatomicals are correlated, in voxels.
    """
    shrink = [2**level for level in reversed(range(len(iterations)))]
    anatomical, images = contrast == "anatomical", "fixed.nii,moving.nii"
    stage = {
        "--transform": "SyN[0.25,3,0]" if anatomical else "SyN[0.2,3,0.5]",
        "--metric": f"CC[{images},1,{radius}]" if anatomical else f"Mattes[{images},1,32]",
        "--convergence": f"[{_levels(iterations)},1e-6,8]",
        "--shrink-factors": _levels(shrink),
        "--smoothing-sigmas": _levels([factor // 2 for factor in shrink]) + "vox",
    }
    if along_axis is not None:
        stage["--restrict-deformation"] = _levels([int(i == along_axis) for i in range(3)])
    with _registered(target, moving, seen, stage) as ants:
        field = ants.image_read("out0Warp.nii.gz").numpy()
    return target.image.with_data(field / np.float32(target.upscale))


def n4_log_bias(target: Target, image: Array, mask: Array) -> Array:
    """The logarithm of N4's bias field (Tustison et al., 2010), fitted inside `mask`."""
    mask = mask & (image > 0)
    _require_overlap(mask)
    field = _ants().n4_bias_field_correction(
        _as_ants(target, image),
        _as_ants(target, mask),
        shrink_factor=2,
        convergence={"iters": [20, 20], "tol": 1e-4},
        spline_param=[1, 1, 1],  # one span to start with; the default is sized for a human head
        return_bias_field=True,
    )
    return np.log(field.numpy())


def _ants() -> Any:
    import ants

    return ants


def _centre(target: Target) -> Array:
    return target.image.corners().mean(axis=0)


def _as_ants(target: Target, data: Array) -> Any:
    """The origin goes to the grid's centre, so that rotations turn about the brain."""
    origin = (target.image.affine[:3, 3] - _centre(target)) * target.upscale
    spacing = target.image.voxel_mm * target.upscale
    return _ants().from_numpy(data.astype(np.float32), tuple(origin), tuple(spacing))


def _levels(values: Sequence[float]) -> str:
    return "x".join(f"{value:g}" for value in values)


def _require_overlap(mask: Array) -> None:
    if mask.sum() < MIN_VOXELS:
        raise ScanError("Almost none of the brain lies in the image. Check its field of view.")


@contextmanager
def _registered(target: Target, moving: Array, seen: Array, stage: dict[str, str]) -> Iterator[Any]:
    """Run one stage of antsRegistration, and stay in the folder that holds its output."""
    ants = _ants()
    mask = target.surround & seen
    _require_overlap(mask)
    common = {
        "--dimensionality": "3",
        "--float": "1",
        "--random-seed": str(SEED),
        "--masks": "mask.nii",
        "--output": "out",
    }
    # Relative names, because ANTs splits a path at a comma or a bracket.
    with TemporaryDirectory(prefix="ants-") as folder, chdir(Path(folder)):
        for name, data in {"fixed": target.image.data, "moving": moving}.items():
            ceiling = np.percentile(data[mask], 99.8)
            if ceiling <= data[mask].min():
                raise ScanError("The image is blank where the brain should be.")
            ants.image_write(_as_ants(target, np.clip(data / ceiling, 0, 1)), f"{name}.nii")
        ants.image_write(_as_ants(target, mask), "mask.nii")
        try:
            ants.registration([word for pair in (common | stage).items() for word in pair], None)
        except RuntimeError as error:
            raise ScanError(
                "ANTs could not align the image. Check that it shows a brain."
            ) from error
        yield ants
