"""tedana's multi-echo ICA (DuPre et al., 2021): which signals do not grow with echo time."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from atlases.nifti import write_volume
from atlases.volume import Array, Volume
from rodent_mri.errors import ScanError

MIN_ECHOES = 3
# tedana's default tree also rejects BOLD components for explaining much of the variance.
TREE = "minimal"


@dataclass(frozen=True, eq=False)
class Components:
    """Time courses, each (frames, n)."""

    bold: Array
    rejected: Array

    def remove_from(self, series: Array) -> None:
        """Take the rejected ones out of (frames, voxels), in place, fitted together with the rest.

        They must not join the confounds. In the frames and band that stay, little may be left of
        one but a trace of BOLD, and regression takes no notice of size.
        """
        courses = np.c_[self.rejected, self.bold]
        courses -= courses.mean(axis=0)
        count = self.rejected.shape[1]
        amounts = np.linalg.pinv(courses)[:count].astype(series.dtype) @ series
        series -= courses[:, :count].astype(series.dtype) @ amounts


def find_components(echoes: Iterable[Array], echo_seconds: Array, brain: Volume) -> Components:
    """Each of `echoes` is realigned, and (frames, voxels of `brain`)."""
    from tedana.workflows import tedana_workflow

    with TemporaryDirectory(prefix="tedana-") as name:
        mask, paths = Path(name, "mask.nii.gz"), []
        write_volume(mask, brain)
        for number, series in enumerate(echoes):
            data = np.zeros((*brain.shape, len(series)), np.float32)
            data[brain.data] = series.T
            paths.append(Path(name, f"echo{number}.nii.gz"))
            write_volume(paths[-1], brain.with_data(data))
        tedana_workflow(
            list(map(str, paths)),
            echo_seconds.tolist(),
            out_dir=name,
            mask=str(mask),
            tree=TREE,
            no_reports=True,
            quiet=True,
        )
        courses = pd.read_table(Path(name, "desc-ICA_mixing.tsv"))
        verdicts = pd.read_table(Path(name, "desc-tedana_metrics.tsv"), index_col="Component")
    is_bold = (verdicts.loc[courses.columns, "classification"] == "accepted").to_numpy()
    if not is_bold.any():
        raise ScanError(
            "tedana found no BOLD component. Check the echo times, or turn `ica_denoising` off."
        )
    return Components(courses.to_numpy()[:, is_bold], courses.to_numpy()[:, ~is_bold])
