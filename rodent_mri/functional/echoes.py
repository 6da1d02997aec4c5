"""What several echoes give: weights for the best BOLD contrast (Posse et al., 1999), and tedana's
ICA, which finds the signals that do not grow with echo time (DuPre et al., 2021).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from atlases.nifti import write_volume
from atlases.volume import Array, Volume
from rodent_mri.errors import ScanError

LONGEST_T2STAR_SECONDS = 0.5

MIN_ICA_ECHOES = 3
# tedana's default tree also rejects BOLD components for explaining much of the variance.
ICA_TREE = "minimal"


@dataclass(frozen=True, eq=False)
class EchoFit:
    weights: Array  # (echoes, ...), adding up to 1 in each voxel
    t2star_seconds: Array  # 0 where fewer than two echoes have signal
    good_echoes: Array


def fit_echoes(means: Array, echo_seconds: Array, brain: Array) -> EchoFit:
    """Fit S = S0 exp(-TE / T2*) to the mean images (echoes, ...), and weight by TE exp(-TE / T2*).

    An echo has signal where it is above a third of its own 33rd percentile in the brain, as in
    tedana. A voxel uses its echoes up to the first that has none, and always the first echo.
    """
    times = echo_seconds.reshape(-1, *[1] * brain.ndim)
    floors = np.percentile(means[:, brain], 33, axis=1).reshape(times.shape) / 3
    good = np.logical_and.accumulate(means > np.maximum(floors, 0), axis=0)
    good[0] = True
    count = good.sum(axis=0)
    offsets = good * (times - (good * times).sum(axis=0) / count)
    slope = (offsets * np.log(np.maximum(means, 1e-12))).sum(axis=0)
    rate = -slope / np.maximum((offsets**2).sum(axis=0), 1e-12)
    rate = np.clip(rate, 1 / LONGEST_T2STAR_SECONDS, 20 / echo_seconds[0])
    weights = good * times * np.exp(-times * rate)
    weights /= weights.sum(axis=0)
    t2star = np.where(count > 1, 1 / rate, 0)
    return EchoFit(weights.astype(np.float32), t2star.astype(np.float32), count.astype(np.uint8))


@dataclass(frozen=True, eq=False)
class IcaComponents:
    """The time courses that ICA took for BOLD, and those that it rejected, each (frames, n)."""

    bold: Array
    rejected: Array

    def remove_from(self, series: Array) -> None:
        """Take the rejected ones out of (frames, voxels), in place, fitted together with the rest.

        They are not regressed with the other confounds: after censoring and filtering, all that
        is left of one may be a faint trace of BOLD, which regression would then remove in full.
        """
        courses = np.c_[self.rejected, self.bold]
        courses -= courses.mean(axis=0)
        count = self.rejected.shape[1]
        amounts = np.linalg.pinv(courses)[:count].astype(series.dtype) @ series
        series -= courses[:, :count].astype(series.dtype) @ amounts


def find_components(echoes: Iterable[Array], echo_seconds: Array, brain: Volume) -> IcaComponents:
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
            tree=ICA_TREE,
            no_reports=True,
            quiet=True,
        )
        courses = pd.read_table(Path(name, "desc-ICA_mixing.tsv"))
        metrics = pd.read_table(Path(name, "desc-tedana_metrics.tsv"), index_col="Component")
    is_bold = (metrics.loc[courses.columns, "classification"] == "accepted").to_numpy()
    if not is_bold.any():
        raise ScanError(
            "tedana found no BOLD component. Check the echo times, or turn `ica_denoising` off."
        )
    return IcaComponents(courses.to_numpy()[:, is_bold], courses.to_numpy()[:, ~is_bold])
