"""ANTs SyN and greedy as volume_change.py runs them: on two images that are on one grid."""

from contextlib import chdir
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np


def syn(fixed, moving, mask, iterations):
    import ants

    stage = {
        "--dimensionality": "3",
        "--float": "1",
        "--random-seed": "1",
        "--transform": "SyN[0.2,3,0]",
        "--metric": "CC[fixed.nii,moving.nii,1,2]",
        "--convergence": f"[{iterations},1e-7,8]",
        "--shrink-factors": "4x2x1",
        "--smoothing-sigmas": "2x1x0vox",
        "--masks": "mask.nii",
        "--output": "out",
    }
    words = [word for pair in stage.items() for word in pair]
    return _displacement(fixed, moving, mask, lambda: ants.registration(words, None))


def greedy(fixed, moving, mask, iterations):
    from picsl_greedy import Greedy3D

    command = (
        "-threads 1 -V 0 -i fixed.nii moving.nii -gm mask.nii -m NCC 2x2x2 "
        f"-n {iterations} -wp 0 -o out0Warp.nii.gz"
    )
    return _displacement(fixed, moving, mask, lambda: Greedy3D().execute(command))


def _displacement(fixed, moving, mask, register):
    with TemporaryDirectory() as folder, chdir(folder):
        for name, data in {"fixed": fixed.data, "moving": moving, "mask": mask}.items():
            nib.save(nib.Nifti1Image(data.astype(np.float32), fixed.affine), f"{name}.nii")
        register()
        in_lps = nib.load("out0Warp.nii.gz").get_fdata(dtype=np.float32)[:, :, :, 0]
    return fixed.with_data(in_lps * np.float32([-1, -1, 1]))
