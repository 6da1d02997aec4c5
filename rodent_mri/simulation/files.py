"""Writing simulated scans as a BIDS folder. Their sidecars say that they are simulated."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from atlases.nifti import write_volume
from atlases.volume import Volume
from rodent_mri.simulation.bold import SimulatedRun


def write_anatomical(
    root: Path, subject: str, session: str | None, image: Volume, *, voxel_scale: int = 1
) -> None:
    """With a `voxel_scale` of 10, the header gets the upscaled voxels that many labs store."""
    _write(_stem(root, subject, session, "anat", "T2w"), image, {}, voxel_scale)


def write_run(
    root: Path,
    subject: str,
    session: str | None,
    run: SimulatedRun,
    *,
    task: str = "rest",
    voxel_scale: int = 1,
) -> None:
    scanner = run.scanner
    for number, (data, seconds) in enumerate(zip(run.echoes, scanner.echo_seconds, strict=True), 1):
        fields = {"TaskName": task, "RepetitionTime": scanner.tr_seconds, "EchoTime": seconds}
        if scanner.interleaved:
            fields["SliceTiming"] = run.slice_seconds.round(5).tolist()
        echo = f"echo-{number}_" if len(run.echoes) > 1 else ""
        stem = _stem(root, subject, session, "func", f"task-{task}_{echo}bold")
        _write(stem, Volume(data, run.affine), fields, voxel_scale)


def _stem(root: Path, subject: str, session: str | None, kind: str, ending: str) -> Path:
    parts = [f"sub-{subject}", *([f"ses-{session}"] if session else [])]
    return root.joinpath(*parts, kind, "_".join([*parts, ending]))


def _write(stem: Path, image: Volume, fields: dict[str, Any], voxel_scale: int) -> None:
    scaled = image.moved(np.diag([voxel_scale] * 3 + [1]))
    write_volume(stem.with_suffix(".nii.gz"), scaled, frame_seconds=fields.get("RepetitionTime"))
    stem.with_suffix(".json").write_text(json.dumps({**fields, "Simulated": True}, indent=2) + "\n")
