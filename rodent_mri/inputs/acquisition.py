"""How a run was acquired, from its sidecars and headers, checked against each other."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from atlases.nifti import Header, read_header, read_volume
from atlases.volume import Array, Volume
from rodent_mri.errors import ScanError
from rodent_mri.inputs.bids import Scan
from rodent_mri.quality.verdict import Finding

MIN_FRAMES, MAX_FRAMES = 20, 20_000
LONGEST_TR_SECONDS = 30.0
_AXES = {"i": 0, "j": 1, "k": 2}


@dataclass(frozen=True, eq=False)
class Acquisition:
    header: Header
    tr_seconds: float
    echo_seconds: Array  # one for each file; NaN for a lone echo
    slice_axis: int
    slice_seconds: Array | None  # after the start of the frame, for each slice
    phase_axis: int | None
    findings: list[Finding] = field(default_factory=list)

    @property
    def frames(self) -> int:
        return self.header.shape[3]


def read_acquisition(scan: Scan) -> Acquisition:
    header, sidecars = _common_header(scan), scan.metadata()
    frames = header.shape[3] if len(header.shape) == 4 else 1
    if not MIN_FRAMES <= frames <= MAX_FRAMES:
        raise ScanError(
            f"{scan.files[0].name} has the shape {header.shape}. A run needs four dimensions, "
            f"and from {MIN_FRAMES} to {MAX_FRAMES:,} frames."
        )
    findings: list[Finding] = []
    first = sidecars[0]
    tr_seconds = _repetition_time(scan, first, header)
    direction = str(first.get("SliceEncodingDirection") or "k")
    slice_axis = _AXES.get(direction[0], 2)
    times = _slice_times(first.get("SliceTiming"), header.shape[slice_axis], tr_seconds, findings)
    if times is not None and direction.endswith("-"):
        times = times[::-1]
    phase = str(first.get("PhaseEncodingDirection") or first.get("PhaseEncodingAxis"))
    echoes = _echo_times(scan, sidecars, findings)
    return Acquisition(header, tr_seconds, echoes, slice_axis, times, _AXES.get(phase[0]), findings)


def read_anatomical(scan: Scan) -> Volume:
    """The image, or the mean of its echoes."""
    header = _common_header(scan)
    total = sum(read_volume(path).data.astype(np.float32) for path in scan.files)
    return Volume(np.divide(total, len(scan.files)), header.affine)


def _common_header(scan: Scan) -> Header:
    first, *others = (read_header(path) for path in scan.files)
    for path, other in zip(scan.files[1:], others, strict=True):
        if other.shape != first.shape or not np.allclose(other.affine, first.affine, atol=1e-3):
            raise ScanError(
                f"{path.name} {other.shape} differs in shape or position from "
                f"{scan.files[0].name} {first.shape}. Convert all the echoes together."
            )
    return first


def _positive(sidecar: dict[str, Any], key: str, name: str) -> float | None:
    value = sidecar.get(key)
    if value is not None and (type(value) not in (int, float) or not 0 < value < np.inf):
        raise ScanError(f"{name}: {key} is {value!r}. Give a positive number of seconds.")
    return value


def _repetition_time(scan: Scan, sidecar: dict[str, Any], header: Header) -> float:
    name, in_header = scan.files[0].name, header.frame_seconds
    seconds = _positive(sidecar, "RepetitionTime", name)
    if seconds is None or seconds > LONGEST_TR_SECONDS:
        found = "no RepetitionTime" if seconds is None else f"a RepetitionTime of {seconds:g}"
        raise ScanError(f"{name} has {found} in its JSON sidecar. Give it there, in seconds.")
    # Converters leave 1 in the header when they do not know.
    if in_header not in (None, 1.0) and not np.isclose(in_header, seconds, rtol=0.01):
        raise ScanError(
            f"{name}: the header has {in_header:g} s between frames, and the sidecar "
            f"{seconds:g} s. Correct the one that is wrong."
        )
    return float(seconds)


def _echo_times(scan: Scan, sidecars: list[dict[str, Any]], findings: list[Finding]) -> Array:
    if len(sidecars) == 1:
        return np.array([np.nan])
    given = [_positive(s, "EchoTime", f.name) for s, f in zip(sidecars, scan.files, strict=True)]
    times = np.array(given, float)
    if (times >= 1).all():
        findings.append(Finding("ok", "EchoTime was read as milliseconds."))
        times /= 1000
    if not ((np.diff(times) > 0).all() and times[-1] < 1):
        raise ScanError(
            f"{scan.name} has the echo times {given}. Give each echo's sidecar its own EchoTime, "
            "in seconds, rising with the echo's number."
        )
    return times


def _slice_times(given: Any, slices: int, tr: float, findings: list[Finding]) -> Array | None:
    if given is None:
        return None
    if isinstance(given, list) and all(type(time) in (int, float) for time in given):
        times = np.array(given, float)
        if len(times) == slices and times.min() >= 0 and times.max() <= tr:
            if np.ptp(times) == 0:  # a 3D sequence
                return None
            if np.ptp(times) >= 0.1 * tr:
                return times
    reason = f"SliceTiming was not used: it does not spread {slices} slices over the {tr:g} s TR."
    findings.append(Finding("flagged", reason))
    return None
