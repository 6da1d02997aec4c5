"""Bruker ParaVision (5 to 360) reconstructions: read with brukerapi, and written as BIDS."""

import json
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from dateutil.parser import parse as parse_time

from atlases.nifti import MAX_VOXELS, write_volume
from atlases.volume import Array, Volume
from rodent_mri.errors import ScanError
from rodent_mri.inputs.acquisition import MIN_FRAMES
from rodent_mri.inputs.bids import STIMULUS_IN_NAME

# ParaVision's patient axes are a person's, in LPS. An animal lies along the bore with its nose
# where the crown would be, and its belly where the chest would be.
LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
UPRIGHT_TO_QUADRUPED = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])

MIN_SLICES = 5
SLICES, ECHOES, REPEATS = "FG_SLICE", "FG_ECHO", "FG_CYCLE"
# A RARE with a shorter echo time is not T2-weighted, and with a shorter TR as well is T1-weighted.
T2_ECHO_MS, T1_RARE_TR_MS = 20.0, 1500.0
# A gradient echo is T1-weighted when its flip angle is well above grey matter's Ernst angle.
GREY_MATTER_T1_MS = 1800.0
# ParaVision 5 says along which of the image's axes the phase was encoded, as DICOM does.
PHASE_AXIS_OF_DIRECTION = {"row": "i", "col": "j"}
_TASK_IN_NAME = re.compile(r"(?<![A-Za-z])task-([A-Za-z0-9]+)")
_REST_IN_NAME = re.compile(r"(?i)(?<![a-z])(rest(ing)?(state)?|rs(fmri|bold|epi)?)(?![a-z])")


class NotAnalysed(Exception):
    """A sound scan of a kind that is not analysed, such as a localiser."""


@dataclass(frozen=True)
class SeriesHeader:
    """What the parameter files say of one reconstruction."""

    suffix: str  # as in BIDS
    subject: str  # as it was typed at the console
    visit_began: datetime
    name: str  # the scan's own name at the console, and its protocol's
    number: int | None = None  # ParaVision 5 gives it only as the name of the scan's folder

    @property
    def named_task(self) -> str | None:
        """The task, if the series' name says it plainly, as in task-forepaw or rsfMRI."""
        if match := _TASK_IN_NAME.search(self.name):
            return match[1]
        return "rest" if _REST_IN_NAME.search(self.name) and not self.hints_at_stimulus else None

    @property
    def hints_at_stimulus(self) -> bool:
        return STIMULUS_IN_NAME.search(self.name) is not None


@dataclass(frozen=True, eq=False)
class BrukerScan:
    suffix: str  # as in BIDS
    data: Array  # (x, y, z, echoes, repetitions)
    affine: Array  # to the animal's right, anterior and superior, in mm
    echo_seconds: list[float]
    sidecar: dict[str, Any]  # what its echoes share


def find_series(files: Iterable[Path]) -> dict[Path, list[Path]]:
    """Each series' folder among `files`, with the `2dseq` that each of its reconstructions needs.

    Series and reconstructions are in order of number. An adjustment has no reconstruction.
    """
    found: dict[Path, set[Path]] = {}
    for path in files:
        if path.name in ("2dseq", "visu_pars") and path.parent.parent.name == "pdata":
            found.setdefault(path.parents[2], set()).add(path.with_name("2dseq"))
        elif path.name == "acqp":
            found.setdefault(path.parent, set())
    return {
        folder: sorted(found[folder], key=lambda path: path.parent.name.zfill(9))
        for folder in sorted(found, key=lambda path: (path.parent, path.name.zfill(9)))
    }


def read_series_header(path: Path) -> SeriesHeader:
    """The header of a `2dseq` file. Raises `NotAnalysed` unless it is an anatomical or a run."""
    header = _open(path, with_data=False)
    suffix, subject = _suffix(header, _axis_sizes(header)), _text(header, "VisuSubjectId")
    began, acquired = _time(header, "VisuStudyDate"), _time(header, "VisuAcqDate")
    if not subject or not began:
        raise ScanError("visu_pars lacks VisuSubjectId or VisuStudyDate. Export the study again.")
    # A ParaVision study can be opened again months later, and then holds several visits.
    if acquired and acquired - began > timedelta(days=1):
        began = acquired
    names = (_text(header, key) for key in ("ACQ_scan_name", "VisuAcquisitionProtocol"))
    number = int(_number(header, "VisuExperimentNumber", 0)) or None
    return SeriesHeader(suffix, subject, began, " ".join(filter(None, names)), number)


def read_scan(path: Path) -> BrukerScan:
    """The scan of a `2dseq` file, with each frame's slope applied."""
    header = _open(path, with_data=False)
    sizes = _axis_sizes(header)
    suffix = _suffix(header, sizes)
    if np.prod(list(sizes.values()), dtype=float) > MAX_VOXELS:
        raise ScanError(f"It has more than the limit of {MAX_VOXELS:,} values.")
    dataset = _open(path, with_data=True)
    data = _ordered(dataset)
    echo_ms = _numbers(dataset, "VisuAcqEchoTime")
    if len(echo_ms) != data.shape[3]:
        raise ScanError(f"visu_pars gives {len(echo_ms)} echo times for {data.shape[3]} echoes.")
    affine = UPRIGHT_TO_QUADRUPED @ LPS_TO_RAS @ dataset.affine
    sidecar = _description(dataset) | (_timing(dataset, data) if suffix == "bold" else {})
    return BrukerScan(suffix, data, affine, (echo_ms / 1000).round(9).tolist(), sidecar)


def write_bids(scan: BrukerScan, folder: Path, stem: str) -> list[Path]:
    """An image and a sidecar for each echo, in `folder`. An anatomical's repetitions are averaged.

    `stem` is the name up to the echo, such as sub-07_task-rest_run-4.
    """
    images = []
    for echo, seconds in enumerate(scan.echo_seconds):
        name = f"{stem}_echo-{echo + 1}" if len(scan.echo_seconds) > 1 else stem
        series = scan.data[:, :, :, echo]
        volume = Volume(series if scan.suffix == "bold" else series.mean(axis=3), scan.affine)
        images.append(folder / f"{name}_{scan.suffix}.nii.gz")
        write_volume(images[-1], volume, frame_seconds=scan.sidecar.get("RepetitionTime"))
        sidecar = json.dumps(scan.sidecar | {"EchoTime": seconds}, indent=2)
        (folder / f"{name}_{scan.suffix}.json").write_text(sidecar + "\n", encoding="utf-8")
    return images


def slice_order(objects: Array, slices: int) -> Array | None:
    """The slices in the order of their excitation, from `ACQ_obj_order`; None if it is no order.

    With several echoes the list has an entry for each image, and a slice's images are numbered
    and acquired together.
    """
    if not len(objects) or len(objects) % slices:
        return None
    of_slice = objects.astype(int).reshape(slices, -1) // (len(objects) // slices)
    order = of_slice[:, 0]
    is_an_order = (order == of_slice.T).all() and sorted(order) == list(range(slices))
    return order if is_an_order else None


def _open(path: Path, *, with_data: bool) -> Any:
    from brukerapi.dataset import LOAD_STAGES, Dataset

    extras = [name for name in ("method", "acqp") if (path.parents[2] / name).is_file()]
    stage = LOAD_STAGES["all" if with_data else "properties"]
    try:
        with warnings.catch_warnings(action="ignore"):
            return Dataset(path, add_parameters=extras, load=stage)
    except Exception as error:  # brukerapi's errors have no common base
        raise ScanError(
            f"It cannot be read ({error}). Copy the whole scan folder again."
        ) from error


def _parameter(dataset: Any, name: str, default: Any) -> Any:
    try:
        return dataset[name].value
    except KeyError:
        return default


def _text(dataset: Any, name: str) -> str:
    return str(_parameter(dataset, name, "")).strip("<> ")


def _numbers(dataset: Any, name: str) -> Array:
    return np.atleast_1d(np.asarray(_parameter(dataset, name, []), dtype=float)).ravel()


def _number(dataset: Any, name: str, default: float = np.nan) -> float:
    return float(next(iter(_numbers(dataset, name)), default))


def _time(dataset: Any, name: str) -> datetime | None:
    """By the scanner's clock, without its time zone."""
    if not (text := _text(dataset, name)):
        return None
    try:
        return parse_time(re.sub(r",\d+", "", text), ignoretz=True)
    except (ValueError, OverflowError) as error:
        raise ScanError(f"visu_pars: {name} is {text!r}, which is no date.") from error


def _axis_names(dataset: Any) -> list[str]:
    """x, y, then z or the frame groups, as the array has them."""
    spatial = iter("xyz")
    names = [next(spatial) if kind == "spatial" else str(kind) for kind in dataset.dim_type]
    return ["z" if name == SLICES and "z" not in names else name for name in names]


def _axis_sizes(dataset: Any) -> dict[str, int]:
    return dict(zip(_axis_names(dataset), map(int, dataset.shape_final), strict=True))


def _ordered(dataset: Any) -> Array:
    names, data = _axis_names(dataset), dataset.data
    for name in (ECHOES, REPEATS):
        if name not in names:
            names, data = [*names, name], data[..., None]
    data = np.moveaxis(data, [names.index(n) for n in ("x", "y", "z", ECHOES, REPEATS)], range(5))
    return np.asarray(data[(...,) + (0,) * (data.ndim - 5)], dtype=np.float32)


def _suffix(dataset: Any, sizes: dict[str, int]) -> str:
    sequence = _text(dataset, "VisuAcqSequenceName")
    others = [n for n, size in sizes.items() if size > 1 and n not in (*"xyz", ECHOES, REPEATS)]
    is_derived = "DERIVED_ISA" in _text(dataset, "VisuSeriesTypeId")  # a fitted map
    is_magnitude = "MAGNITUDE" in (_text(dataset, "VisuCoreFrameType") or "MAGNITUDE")
    if others or is_derived or not is_magnitude:
        raise NotAnalysed(f"{sequence} is not a plain magnitude image.")
    if sizes.get("z", 1) < MIN_SLICES or dataset.num_slice_packages > 1:
        raise NotAnalysed(
            f"{sequence} is a localiser, or has under {MIN_SLICES} slices in a stack."
        )
    if re.search(r"(?i)dti|diff|field|b0map|fair|asl|angio|flow", sequence):
        raise NotAnalysed(f"{sequence} is neither an anatomical nor a BOLD run.")
    if sizes.get(REPEATS, 1) >= MIN_FRAMES:
        return "bold"
    if re.search(r"(?i)(?<![a-z])epi", sequence):
        raise NotAnalysed(f"{sequence} has fewer than the {MIN_FRAMES} frames of a BOLD run.")
    return _contrast(dataset, sequence)


def _contrast(dataset: Any, sequence: str) -> str:
    tr_ms = _number(dataset, "VisuAcqRepetitionTime")
    if _text(dataset, "PVM_MagTransOnOff") == "On":
        return "MTw"
    if re.search(r"(?i)rare|msme", sequence):
        if _numbers(dataset, "VisuAcqEchoTime").mean() >= T2_ECHO_MS:
            return "T2w"
        return "T1w" if tr_ms < T1_RARE_TR_MS else "PDw"
    if re.search(r"(?i)mdeft|mp2?rage", sequence):
        return "T1w"
    if re.search(r"(?i)fisp", sequence):
        return "T2w"
    ernst_degrees = np.degrees(np.arccos(np.exp(-tr_ms / GREY_MATTER_T1_MS)))
    return "T1w" if _number(dataset, "VisuAcqFlipAngle") > ernst_degrees else "PDw"


def _description(dataset: Any) -> dict[str, Any]:
    fields = {
        "Manufacturer": "Bruker",
        "SoftwareVersions": f"ParaVision {_text(dataset, 'VisuCreatorVersion')}",
        "SequenceName": _text(dataset, "VisuAcqSequenceName"),
        "ProtocolName": _text(dataset, "VisuAcquisitionProtocol"),
        "PatientPosition": _text(dataset, "VisuSubjectPosition"),
        "FlipAngle": _number(dataset, "VisuAcqFlipAngle"),
        "RepetitionTimeExcitation": _number(dataset, "VisuAcqRepetitionTime") / 1000,
    }
    return {key: value for key, value in fields.items() if value and value == value}  # not NaN


def _phase_axis(dataset: Any) -> str | None:
    encodings = [str(name) for name in np.ravel(_parameter(dataset, "VisuAcqGradEncoding", []))]
    if "phase_enc" in encodings[:3]:
        return "ijk"[encodings.index("phase_enc")]
    by_slice = np.ravel(_parameter(dataset, "VisuAcqImagePhaseEncDir", []))
    directions = {str(direction)[:3] for direction in by_slice}
    return PHASE_AXIS_OF_DIRECTION.get(directions.pop()) if len(directions) == 1 else None


def _timing(dataset: Any, data: Array) -> dict[str, Any]:
    # The whole scan's duration also covers segments, averages and the encoding steps of 3D.
    repetitions = _number(dataset, "NR", data.shape[4])
    frame_ms = _number(dataset, "VisuAcqScanTime") / repetitions
    if not frame_ms > 0:
        raise ScanError("visu_pars lacks VisuAcqScanTime, which gives the time between frames.")
    fields: dict[str, Any] = {"RepetitionTime": round(frame_ms / 1000, 6)}
    if axis := _phase_axis(dataset):
        fields["PhaseEncodingAxis"] = axis
    objects = _numbers(dataset, "ACQ_obj_order")
    if not len(objects):
        objects = _numbers(dataset, "PVM_ObjOrderList")
    order = slice_order(objects, data.shape[2])
    is_one_pass = np.isclose(frame_ms, _number(dataset, "VisuAcqRepetitionTime"), rtol=1e-3)
    is_plain = _number(dataset, "PVM_MbEncAccelFactor", 1) == 1 and "reverse" not in _text(
        dataset, "VisuCoreDiskSliceOrder"
    )
    if order is not None and is_one_pass and is_plain:
        # Slices are spread evenly over the frame, less any pause that was asked for at its end.
        step_ms = (frame_ms - _number(dataset, "PackDel", 0)) / len(order)
        fields["SliceTiming"] = (np.argsort(order) * step_ms / 1000).round(6).tolist()
    return fields
