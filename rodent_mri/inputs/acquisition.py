"""How a run was acquired, from its sidecars and headers, checked against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from nibabel.spatialimages import SpatialImage

from atlases.nifti import Header, ImageSource, name_of, read_header, read_volume
from atlases.volume import Array, Volume
from rodent_mri.errors import ScanError
from rodent_mri.inputs.bids import Scan
from rodent_mri.quality.findings import Finding

MIN_FRAMES, MAX_FRAMES = 20, 20_000
LONGEST_TR_SECONDS = 30.0
_AXES = {"i": 0, "j": 1, "k": 2}

# A scan from a BIDS folder, one image, or an image for each echo.
Echoes: TypeAlias = Scan | ImageSource | Sequence[ImageSource]


@dataclass(frozen=True, eq=False)
class Acquisition:
    echoes: Sequence[ImageSource]  # in order of echo time
    header: Header
    tr_seconds: float
    echo_seconds: Array  # one for each echo; NaN for a lone one
    slice_axis: int
    slice_seconds: Array | None  # after the start of the frame, for each slice
    phase_axis: int | None
    findings: list[Finding] = field(default_factory=list)

    @property
    def frames(self) -> int:
        return self.header.shape[3]


def echo_images(echoes: Echoes) -> list[ImageSource]:
    if isinstance(echoes, Scan):
        return list(echoes.files)
    images = [echoes] if isinstance(echoes, Path | str | SpatialImage) else list(echoes)
    if not images or not all(isinstance(image, Path | str | SpatialImage) for image in images):
        raise ScanError("Give a nibabel image or a file, or a list with one for each echo.")
    return images


def read_acquisition(
    echoes: Echoes, sidecars: Sequence[Mapping[str, Any]] | None = None
) -> Acquisition:
    """`sidecars` holds each echo's BIDS fields. A `Scan` brings its own."""
    if isinstance(echoes, Scan) and not echoes.is_analysable:
        raise ScanError(f"{echoes.name} is not a magnitude image of a kind that is analysed.")
    images = echo_images(echoes)
    if sidecars is None:
        sidecars = echoes.metadata() if isinstance(echoes, Scan) else [{}] * len(images)
    header, name = common_header(images), name_of(images[0])
    frames = header.shape[3] if len(header.shape) == 4 else 1
    if not MIN_FRAMES <= frames <= MAX_FRAMES:
        raise ScanError(
            f"{name} has the shape {header.shape}. A run needs four dimensions, "
            f"and from {MIN_FRAMES} to {MAX_FRAMES:,} frames."
        )
    findings = header_findings(header)
    tr_seconds = _repetition_time(images, sidecars, header)
    echo_seconds = _echo_times(images, sidecars, findings)
    order = np.argsort(echo_seconds)
    first = sidecars[order[0]]
    direction = _direction(first, "SliceEncodingDirection", name) or "k"
    slice_axis = _AXES[direction[0]]
    times = _slice_times(first.get("SliceTiming"), header.shape[slice_axis], tr_seconds, findings)
    if times is not None and direction.endswith("-"):
        times = times[::-1]
    phase = str(first.get("PhaseEncodingDirection") or first.get("PhaseEncodingAxis") or "?")
    return Acquisition(
        [images[number] for number in order],
        header,
        tr_seconds,
        echo_seconds[order],
        slice_axis,
        times,
        _AXES.get(phase[0]),
        findings,
    )


def read_anatomical(echoes: Echoes) -> Volume:
    """The image, or the mean of its echoes."""
    images = echo_images(echoes)
    header = common_header(images)
    total = sum(read_volume(image).data.astype(np.float32) for image in images)
    return Volume(np.divide(total, len(images)), header.affine)


def common_header(images: Sequence[ImageSource]) -> Header:
    first, *others = (read_header(image) for image in images)
    for image, other in zip(images[1:], others, strict=True):
        if other.shape != first.shape or not np.allclose(other.affine, first.affine, atol=1e-3):
            raise ScanError(
                f"{name_of(image)} {other.shape} differs in shape or position from "
                f"{name_of(images[0])} {first.shape}. Convert all the echoes together."
            )
    return first


def header_findings(header: Header) -> list[Finding]:
    return [Finding("forms_mirrored")] if header.forms_are_mirrored else []


def _seconds(sidecar: Mapping[str, Any], key: str, image: ImageSource) -> float | None:
    value = sidecar.get(key)
    if value is not None and not (_is_number(value) and 0 < value < np.inf):
        raise ScanError(f"{name_of(image)}: {key} is {value!r}. Give a positive number of seconds.")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _direction(sidecar: Mapping[str, Any], key: str, name: str) -> str | None:
    value = sidecar.get(key) or None
    if value is not None and str(value).removesuffix("-") not in _AXES:
        raise ScanError(f"{name}: {key} is {value!r}. Give i, j or k, with a - if it is reversed.")
    return value


def _repetition_time(
    images: Sequence[ImageSource], sidecars: Sequence[Mapping[str, Any]], header: Header
) -> float:
    name, in_header = name_of(images[0]), header.frame_seconds
    given = [_seconds(s, "RepetitionTime", i) for s, i in zip(sidecars, images, strict=True)]
    seconds, *others = [value for value in given if value is not None] or [np.nan]
    if not seconds <= LONGEST_TR_SECONDS:
        found = "no RepetitionTime" if np.isnan(seconds) else f"a RepetitionTime of {seconds:g}"
        raise ScanError(f"{name} has {found} in its JSON sidecar. Give it there, in seconds.")
    if not np.allclose(others, seconds, rtol=0.01):
        raise ScanError(f"The echoes of {name} disagree on RepetitionTime: {given}. Correct them.")
    # Converters leave 1 in the header when they do not know.
    if in_header not in (None, 1.0) and not np.isclose(in_header, seconds, rtol=0.01):
        raise ScanError(
            f"{name}: the header has {in_header:g} s between frames, and the sidecar "
            f"{seconds:g} s. Correct the one that is wrong."
        )
    return float(seconds)


def _echo_times(
    images: Sequence[ImageSource], sidecars: Sequence[Mapping[str, Any]], findings: list[Finding]
) -> Array:
    if len(images) == 1:
        return np.array([np.nan])
    given = [_seconds(s, "EchoTime", image) for s, image in zip(sidecars, images, strict=True)]
    times = np.array(given, float)
    if (times >= 1).all():
        findings.append(Finding("echo_times_in_ms"))
        times /= 1000
    if not (times < 1).all() or len(set(times)) < len(times):
        raise ScanError(
            f"{name_of(images[0])} and its other echoes have the echo times {given}. Give each "
            "echo its own EchoTime, in seconds."
        )
    return times


def _slice_times(
    given: Any, slices: int, tr_seconds: float, findings: list[Finding]
) -> Array | None:
    if given is None:
        return None
    if isinstance(given, list) and all(map(_is_number, given)):
        times = np.array(given, float)
        if len(times) == slices and times.min() >= 0 and times.max() <= tr_seconds:
            if np.ptp(times) == 0:  # a 3D sequence
                return None
            if np.ptp(times) >= 0.1 * tr_seconds:
                return times
    findings.append(Finding("slice_times_implausible", slices=slices, tr_seconds=tr_seconds))
    return None
