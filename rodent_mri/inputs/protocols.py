"""Which scans were acquired in the same way: their voxel size, and what sets their contrast."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isclose, isfinite

import numpy as np

from atlases.nifti import read_header
from atlases.orientation import AS_LABELLED, ORIENTATIONS, nearest_orientation
from rodent_mri.inputs.bids import Scan

# The sidecar fields that set a contrast, each with its short name, its unit, and the factor to it.
CONTRAST_FIELDS = {
    "MagneticFieldStrength": ("field", " T", 1),
    "RepetitionTime": ("TR", " ms", 1000),
    "EchoTime": ("TE", " ms", 1000),
    "InversionTime": ("TI", " ms", 1000),
    "FlipAngle": ("flip", "°", 1),
}
# BIDS gives an anatomical's repetition time under another name, and converters use either.
SYNONYMS = {"RepetitionTime": "RepetitionTimeExcitation"}


@dataclass(frozen=True, order=True)
class ScanProtocol:
    """How a scan was acquired."""

    kind: str  # its BIDS suffix, after any entities that change the contrast
    voxel_mm: tuple[float, ...]  # from left to right, back to front and bottom to top
    settings: tuple[tuple[str, float], ...] = ()  # those of `CONTRAST_FIELDS` that are known
    acquisition: str = ""  # its `acq` label, which counts where an echo time is not known

    @property
    def voxel_size(self) -> str:
        return " x ".join(f"{side:g}" for side in self.voxel_mm)

    @property
    def contrast(self) -> str:
        parts = [self.kind]
        if self.acquisition and "EchoTime" not in dict(self.settings):
            parts.append(f"acq-{self.acquisition}")
        for field, value in self.settings:
            name, unit, factor = CONTRAST_FIELDS[field]
            parts.append(f"{name} {value * factor:.4g}{unit}")
        return ", ".join(parts)

    def __str__(self) -> str:
        return f"{self.contrast}, {self.voxel_size} mm"

    def agrees_with(self, other: "ScanProtocol", tolerance: float) -> bool:
        """Whether all that is known of both differs by no more than the share `tolerance`."""
        theirs = dict(other.settings)
        pairs = [*zip(self.voxel_mm, other.voxel_mm, strict=True)]
        pairs += [(value, theirs[field]) for field, value in self.settings if field in theirs]
        is_timed = "EchoTime" in theirs and "EchoTime" in dict(self.settings)
        return (
            self.kind == other.kind
            and (is_timed or len({self.acquisition, other.acquisition} - {""}) < 2)
            and all(isclose(a, b, rel_tol=tolerance + 1e-9) for a, b in pairs)
        )


def scan_protocol(scan: Scan, orientation: str = AS_LABELLED) -> ScanProtocol:
    """From a scan's header and sidecars. `orientation` says where the header's axes truly point.

    The echo time of a scan with several echoes is their mean.
    """
    axes = ORIENTATIONS[orientation] @ read_header(scan.files[0]).affine[:3, :3]
    sides = np.linalg.norm(axes, axis=0)
    proper = axes / sides * np.sign(np.linalg.det(axes))
    voxel_mm = np.abs(ORIENTATIONS[nearest_orientation(proper)]).T @ sides
    sidecars = scan.metadata()
    means = {field: _mean_of(field, sidecars) for field in CONTRAST_FIELDS}
    return ScanProtocol(
        scan.contrast,
        tuple(float(f"{side:.3g}") for side in voxel_mm),
        tuple((field, mean) for field, mean in means.items() if mean is not None),
        scan.entities.get("acq", ""),
    )


def group_protocols(protocols: Sequence[ScanProtocol], tolerance: float = 0.1) -> list[str]:
    """For each protocol the name of its group.

    All of a group's protocols agree with each other. One whose sidecar says too little to choose
    between two groups joins neither. The order in which they come does not matter.
    """
    counts, groups = Counter(protocols), list[list[ScanProtocol]]()
    for protocol in sorted(counts, key=lambda each: (-len(each.settings), -counts[each], each)):
        fitting = [g for g in groups if all(protocol.agrees_with(p, tolerance) for p in g)]
        if len(fitting) > 1:
            fitting = [g for g in fitting if len(g[0].settings) == len(protocol.settings)]
        if fitting:
            fitting[0].append(protocol)
        else:
            groups.append([protocol])
    names = {protocol: str(group[0]) for group in groups for protocol in group}
    return [names[protocol] for protocol in protocols]


def _mean_of(field: str, sidecars: Sequence[Mapping[str, object]]) -> float | None:
    given = [fields.get(field, fields.get(SYNONYMS.get(field, field))) for fields in sidecars]
    values = [v for v in given if isinstance(v, int | float) and isfinite(v) and v > 0]
    if not values or len(values) < len(given):
        return None
    mean = sum(values) / len(values)
    if field == "EchoTime" and mean > 1:  # It was written in milliseconds.
        mean /= 1000
    return float(f"{mean:.4g}")
