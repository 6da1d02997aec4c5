"""Writing BIDS derivatives: images with their sidecars, and tables."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from atlases.nifti import write_volume
from atlases.volume import Volume
from rodent_mri.inputs.bids import Scan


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

    def sidecar(self, ending: str, **fields: Any) -> None:
        sources = {"Sources": self.sources} if self.sources else {}
        self.new(f"{ending}.json").write_text(json.dumps(fields | sources, indent=2) + "\n")

    def image(self, ending: str, volume: Volume, **fields: Any) -> None:
        write_volume(self.new(f"{ending}.nii.gz"), volume)
        self.sidecar(ending, **fields)

    def table(
        self, ending: str, table: pd.DataFrame, columns: Mapping[str, Any] | None = None
    ) -> None:
        path = self.new(f"{ending}.tsv")
        table.to_csv(
            path, sep="\t", na_rep="n/a", index=False, float_format="%.7g", lineterminator="\n"
        )
        self.sidecar(ending, **(columns or {}))


def read_tsv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", na_values="n/a", keep_default_na=False)
