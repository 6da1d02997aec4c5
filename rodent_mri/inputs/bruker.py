"""Bruker ParaVision (5 to 360) reconstructions, read with brukerapi."""

import re
import warnings
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from dateutil.parser import parse as parse_time

from atlases.nifti import MAX_VOXELS
from atlases.volume import Array
from rodent_mri.errors import ScanError
from rodent_mri.inputs.acquisition import MIN_FRAMES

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


class NotAnalysed(Exception):
    """A sound scan of a kind that the pipeline has no use for, such as a localiser."""


@dataclass(frozen=True, eq=False)
class BrukerScan:
    suffix: str  # as in BIDS
    data: Array  # (x, y, z, echoes, repetitions)
    affine: Array  # to the animal's right, anterior and superior, in mm
    echo_seconds: list[float]
    sidecar: dict[str, Any]  # what its echoes share


def find_reconstructions(folder: Path) -> list[Path]:
    """Each scan's first reconstruction. Later ones are maps and phase images derived from it."""
    found = [path for path in folder.rglob("2dseq") if path.parts[-3:-1] == ("pdata", "1")]
    return sorted(found, key=lambda path: (path.parents[3], path.parents[2].name.zfill(9)))


def read_subject(path: Path) -> tuple[str, date]:
    """The animal's ID as it was typed at the console, and the day on which its study began."""
    header = _open(path, with_data=False)
    subject, began = _text(header, "VisuSubjectId"), _text(header, "VisuStudyDate")
    if not subject or not began:
        raise ScanError("visu_pars lacks VisuSubjectId or VisuStudyDate. Export the study again.")
    return subject, parse_time(re.sub(r",\d+", "", began)).date()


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
    if others or "MAGNITUDE" not in (_text(dataset, "VisuCoreFrameType") or "MAGNITUDE"):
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
    return {key: value for key, value in fields.items() if value and value == value}


def _timing(dataset: Any, data: Array) -> dict[str, Any]:
    # The whole scan's duration also covers segments, averages and the encoding steps of 3D.
    repetitions = _number(dataset, "NR", data.shape[4])
    frame_ms = _number(dataset, "VisuAcqScanTime") / repetitions
    if not frame_ms > 0:
        raise ScanError("visu_pars lacks VisuAcqScanTime, which gives the time between frames.")
    fields: dict[str, Any] = {"TaskName": "rest", "RepetitionTime": round(frame_ms / 1000, 6)}
    encodings = [str(name) for name in np.ravel(_parameter(dataset, "VisuAcqGradEncoding", []))]
    if "phase_enc" in encodings:
        fields["PhaseEncodingAxis"] = "ijk"[encodings.index("phase_enc")]
    order = _numbers(dataset, "ACQ_obj_order").astype(int)
    is_one_pass = np.isclose(frame_ms, _number(dataset, "VisuAcqRepetitionTime"), rtol=1e-3)
    is_plain = (
        sorted(order) == list(range(data.shape[2]))
        and _number(dataset, "PVM_MbEncAccelFactor", 1) == 1
        and "reverse" not in _text(dataset, "VisuCoreDiskSliceOrder")
    )
    if is_one_pass and is_plain:
        # Slices are spread evenly over the frame, less any pause that was asked for at its end.
        step_ms = (frame_ms - _number(dataset, "PackDel", 0)) / len(order)
        fields["SliceTiming"] = (np.argsort(order) * step_ms / 1000).round(6).tolist()
    return fields
