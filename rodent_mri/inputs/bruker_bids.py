"""Writing a Bruker scan as BIDS files."""

import json
from pathlib import Path

from atlases.nifti import write_volume
from atlases.volume import Volume
from rodent_mri.inputs.bruker import BrukerScan


def write_bids(
    scan: BrukerScan, root: Path, *, subject: str, session: str | None, run: int
) -> list[Path]:
    """An image and a sidecar for each echo. An anatomical's repetitions are averaged."""
    is_bold, echoes = scan.suffix == "bold", len(scan.echo_seconds)
    place = [f"sub-{subject}", *([f"ses-{session}"] if session else [])]
    folder = root.joinpath(*place, "func" if is_bold else "anat")
    images = []
    for echo, seconds in enumerate(scan.echo_seconds):
        entities = [*place, *["task-rest"] * is_bold, f"run-{run}"]
        stem = "_".join([*entities, *[f"echo-{echo + 1}"] * (echoes > 1), scan.suffix])
        series = scan.data[:, :, :, echo]
        volume = Volume(series if is_bold else series.mean(axis=3), scan.affine)
        images.append(folder / f"{stem}.nii.gz")
        write_volume(images[-1], volume, frame_seconds=scan.sidecar.get("RepetitionTime"))
        sidecar = json.dumps(scan.sidecar | {"EchoTime": seconds}, indent=2)
        (folder / f"{stem}.json").write_text(sidecar + "\n", encoding="utf-8")
    return images
