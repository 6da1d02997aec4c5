"""Writing what the library gives as BIDS derivatives, and the names of those files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from atlases.nifti import ImageSource, name_of, write_image, write_series
from rodent_mri.anatomy.register import RegisteredAnatomical
from rodent_mri.anatomy.template import Template
from rodent_mri.functional.cleaning import CONFOUND_MEANINGS
from rodent_mri.functional.preprocess import PreprocessedRun
from rodent_mri.inputs.bids import Scan

BRAIN_MASK = "desc-brain_mask"
FLOAT_FORMAT = "%.7g"  # images have no more digits than this


@dataclass(frozen=True)
class Derivatives:
    """The files that come from one source: `folder/stem_ending`, below `root`."""

    root: Path
    folder: str
    stem: str
    sources: tuple[str, ...] = ()

    @classmethod
    def of(cls, scan: Scan, root: Path) -> "Derivatives":
        sources = tuple(f"bids:raw:{scan.folder}/{file.name}" for file in scan.files)
        return cls(root, scan.folder, scan.stem, sources)

    @classmethod
    def of_template(cls, label: str, root: Path) -> "Derivatives":
        return cls(root, f"tpl-{label}/anat", f"tpl-{label}")

    def path(self, ending: str) -> Path:
        return self.root / self.folder / f"{self.stem}_{ending}"

    def new(self, ending: str) -> Path:
        """The path, with its folder made."""
        self.path(ending).parent.mkdir(parents=True, exist_ok=True)
        return self.path(ending)

    def relative(self, ending: str) -> str:
        """The path below `root`."""
        return self.path(ending).relative_to(self.root).as_posix()

    def sidecar(self, ending: str, **fields: Any) -> None:
        sources = {"Sources": self.sources} if self.sources else {}
        self.new(f"{ending}.json").write_text(json.dumps(fields | sources, indent=2) + "\n")

    def image(self, ending: str, image: ImageSource, **fields: Any) -> str:
        """Write an image, with a sidecar if there are `fields`. Returns its path below `root`."""
        write_image(self.new(f"{ending}.nii.gz"), image)
        if fields:
            self.sidecar(ending, **fields)
        return self.relative(f"{ending}.nii.gz")

    def table(self, ending: str, table: pd.DataFrame, fields: Mapping[str, Any]) -> str:
        """Write a table and its sidecar. Returns its path below `root`."""
        path = self.new(f"{ending}.tsv")
        table.to_csv(
            path,
            sep="\t",
            na_rep="n/a",
            index=False,
            float_format=FLOAT_FORMAT,
            lineterminator="\n",
        )
        self.sidecar(ending, **fields)
        return self.relative(f"{ending}.tsv")

    def map(self, ending: str, image: ImageSource, template: Template, **fields: Any) -> str:
        """Write an image in the template's space. Returns its path below `root`."""
        where = {"SkullStripped": True, "SpatialReference": name_of(template.image)}
        return self.image(f"space-{template.label}_{ending}", image, **where | fields)


def save_template(template: Template, root: Path) -> dict[str, str]:
    """Write the atlas as it lies on a study's template. Returns each file's path by its role."""
    files = Derivatives.of_template(template.label, root)
    assert template.labels is not None and template.atlas_warp is not None
    names = pd.DataFrame(template.atlas.label_names.items(), columns=["index", "name"])
    files.table("dseg", names, {})
    warp = f"from-{template.label}_to-atlas_mode-image_xfm"
    return {
        "mask": files.image(BRAIN_MASK, template.mask, Type="Brain"),
        "labels": files.image("dseg", template.labels),
        "warp": files.image(warp, template.atlas_warp),
    }


def save_anatomical(anatomical: RegisteredAnatomical, scan: Scan, root: Path) -> dict[str, str]:
    """Write a registered anatomical. Returns each file's path below `root`, by its role."""
    files, template = Derivatives.of(scan, root), anatomical.template
    assert anatomical.in_template is not None
    corrected = f"desc-preproc_{scan.suffix}"
    warp = f"from-{scan.suffix}_to-{template.label}_mode-image_xfm"
    return {
        "image": files.image(corrected, anatomical.image, SkullStripped=False),
        "mask": files.image(BRAIN_MASK, anatomical.mask, Type="Brain"),
        "warp": files.image(warp, anatomical.warp),
        "in_template": files.map(corrected, anatomical.in_template, template, SkullStripped=False),
    }


def save_run(run: PreprocessedRun, scan: Scan, root: Path) -> dict[str, str]:
    """Write a preprocessed run. Returns each file's path below `root`, by its role."""
    files, template, confounds = Derivatives.of(scan, root), run.template, run.confounds
    left_out = np.flatnonzero(confounds["censored"]).tolist()
    timing = {"RepetitionTime": run.tr_seconds, "Units": "%", "CensoredFrames": left_out}
    bold = f"space-{template.label}_desc-denoised_bold"
    write_series(
        files.new(f"{bold}.nii.gz"), run.brain, run.voxel_series, frame_seconds=run.tr_seconds
    )
    files.sidecar(bold, **timing, SkullStripped=True, SpatialReference=name_of(template.image))
    carpets = "desc-carpets_timeseries.npz"
    np.savez(files.new(carpets), before=run.signals.carpets[0], after=run.signals.carpets[1])
    meanings = {
        name: {"Description": meaning, "Units": unit}
        for name, (meaning, unit) in CONFOUND_MEANINGS.items()
        if name in confounds
    }
    means = run.time_series
    coverage = pd.DataFrame([run.signals.region_coverage], columns=means.columns)
    saved = {
        "bold": files.relative(f"{bold}.nii.gz"),
        "carpets": files.relative(carpets),
        "confounds": files.table("desc-confounds_timeseries", confounds, meanings),
        "time_series": files.table("stat-mean_timeseries", means, timing),
        "coverage": files.table("stat-coverage_bold", coverage, {}),
        "mask": files.map(BRAIN_MASK, run.mask, template, Type="Brain"),
        "tsnr": files.map("stat-tsnr_boldmap", run.tsnr, template),
        "in_template": files.map("boldref", run.boldref, template, SkullStripped=False),
        "warp": files.image(f"from-boldref_to-{template.label}_mode-image_xfm", run.warp),
    }
    if run.t2star is not None and run.good_echoes is not None:
        with_skull = {"SkullStripped": False}
        saved["t2star"] = files.map("T2starmap", run.t2star, template, Units="s", **with_skull)
        files.map("desc-goodechoes_dseg", run.good_echoes, template, **with_skull)
    return saved


def as_written(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its numbers rounded as `Derivatives.table` writes them."""
    numbers = table.select_dtypes("floating")
    return table.assign(**numbers.map(lambda value: float(FLOAT_FORMAT % value)))


def read_tsv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", na_values="n/a", keep_default_na=False)
