"""NIfTI images in and out, as files or as nibabel images.

Headers are normalised here and nowhere else, so a file and its image give the same numbers.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.spatialimages import HeaderDataError, SpatialImage
from nibabel.wrapstruct import WrapStructError

from atlases.errors import ImageError
from atlases.volume import Array, Volume

ImageSource: TypeAlias = Path | str | SpatialImage

# By NIfTI's unit codes. Any other code, defined or not, says nothing about the unit.
SPACE_BITS, MM_PER_UNIT = 0b000111, {1: 1000.0, 3: 0.001}
TIME_BITS, SECONDS_PER_UNIT = 0b111000, {8: 1.0, 16: 1e-3, 24: 1e-6}
# A file starts with the size of its header, in either byte order.
NIFTI2_STARTS = ((540).to_bytes(4, "little"), (540).to_bytes(4, "big"))
# No rodent head is scanned with a longer field of view, and a mouse's times ten is longer.
LONGEST_VIEW_MM = 100.0
SHORTEST_VIEW_MM = 5.0
MAX_VOXELS = 4_000_000_000
_UNREADABLE: tuple[Any, ...] = (
    OSError,
    EOFError,
    zlib.error,
    isal_zlib.error,
    HeaderDataError,
    WrapStructError,
)


@dataclass(frozen=True, eq=False)
class Header:
    shape: tuple[int, ...]
    affine: Array  # to true mm
    voxel_scale: int  # 10 if the file's voxel sizes were ten times the true ones, else 1
    frame_seconds: float | None  # the time step, if the header gives one with its unit
    forms_are_mirrored: bool = False  # the qform and the sform disagree on left and right


def name_of(source: ImageSource) -> str:
    """What a message calls an image: its file's name, if it has one."""
    path = source.get_filename() if isinstance(source, SpatialImage) else source
    return Path(path).name if path else "The image"


def read_header(source: ImageSource) -> Header:
    with _opened(source) as image:
        return _normalised(image, name_of(source))


def read_array(source: ImageSource, box: tuple[slice, ...] = ()) -> Array:
    """The voxels, or those inside `box`; whole numbers keep their type and NaN becomes zero."""
    with _opened(source) as image:
        _normalised(image, name_of(source))
        stored = image.dataobj
        is_on_disk = nib.is_proxy(stored)
        data = np.asarray(stored.get_unscaled() if is_on_disk else stored)[box]
        if is_on_disk and (stored.slope, stored.inter) != (1, 0):
            data = data.astype(np.float32) * np.float32(stored.slope) + np.float32(stored.inter)
    if data.dtype.kind == "f" and not np.isfinite(data).all():
        data = np.nan_to_num(data, posinf=0, neginf=0)
    return data.astype(data.dtype.newbyteorder("="), copy=False)


def read_volume(source: ImageSource) -> Volume:
    """A single 3D image, in true mm."""
    header = read_header(source)
    if np.prod(header.shape[3:]) > 1:
        raise ImageError(
            f"{name_of(source)} has the shape {header.shape}, where one 3D image was expected. "
            "Save the wanted volume, or the mean of them, on its own."
        )
    return Volume(read_array(source).reshape(header.shape[:3]), header.affine)


def read_mask(source: ImageSource) -> Volume:
    """The voxels of a 3D image that are above zero."""
    image = read_volume(source)
    return image.with_data(image.data > 0)


def write_image(path: Path, source: ImageSource) -> None:
    """Write an image that this package made, as `write_volume` does."""
    with _opened(source) as image:
        data = np.asarray(image.dataobj)
        header = _header(data.shape, data.dtype, image.affine, None)
        header["intent_code"] = image.header["intent_code"]
    _write(path, header, [data])


def write_volume(path: Path, volume: Volume, *, frame_seconds: float | None = None) -> None:
    """Write a `.nii.gz` that every reader places alike, with the same bytes each time."""
    data = volume.data.astype(np.uint8) if volume.data.dtype == bool else volume.data
    _write(path, _header(data.shape, data.dtype, volume.affine, frame_seconds), [data])


def write_series(path: Path, mask: Volume, series: Array, *, frame_seconds: float) -> None:
    """Write (frames, voxels of `mask`) as a 4D image of scaled 16-bit integers, frame by frame."""
    header = _header((*mask.shape, len(series)), np.dtype(np.int16), mask.affine, frame_seconds)
    step = np.float32(max(series.max(), -series.min(), 1e-12) / 32_000)
    header.set_slope_inter(step, 0)
    places = np.ravel_multi_index(np.nonzero(mask.data), mask.shape, order="F")

    def frames() -> Iterator[Array]:
        frame = np.zeros(mask.data.size, np.int16)
        for values in series:
            frame[places] = np.rint(values / step)
            yield frame

    _write(path, header, frames())


def _header(shape: tuple[int, ...], dtype: np.dtype, affine: Array, seconds: float | None) -> Any:
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_sform(affine, code="aligned")
    header.set_qform(affine, code="aligned")
    header.set_xyzt_units("mm", "sec")
    if seconds is not None:
        header["pixdim"][4] = seconds
    return header


def _write(path: Path, header: Any, blocks: Iterable[Array]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, igzip.IGzipFile("", "wb", 1, file, mtime=0) as packed:
        header.write_to(packed)
        for block in blocks:
            packed.write(block.tobytes(order="F"))


@contextmanager
def _opened(source: ImageSource) -> Iterator[Any]:
    try:
        if isinstance(source, nib.Nifti1Pair):
            yield source
        elif isinstance(source, SpatialImage):
            yield nib.Nifti1Image(np.asarray(source.dataobj), source.affine)
        else:
            path = Path(source)
            stream: Any = igzip.open(path) if path.suffix == ".gz" else path.open("rb")
            with stream:
                is_nifti2 = stream.read(4) in NIFTI2_STARTS
                stream.seek(0)
                yield (nib.Nifti2Image if is_nifti2 else nib.Nifti1Image).from_stream(stream)
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise ImageError(
            f"{name_of(source)} cannot be read as a NIfTI image ({cause}). Copy or export it again."
        ) from error


def _forms_are_mirrored(header: Any) -> bool:
    if not (header["sform_code"] and header["qform_code"]):
        return False
    # A qform is a rotation, mirrored if the first of `pixdim` is negative.
    return bool(np.linalg.det(header.get_sform()) < 0) != bool(header["pixdim"][0] < 0)


def _normalised(image: Any, name: str) -> Header:
    header, shape = image.header, tuple(int(size) for size in image.shape)
    if len(shape) < 3 or min(shape[:3]) < 2 or image.get_data_dtype().kind not in "iuf":
        raise ImageError(
            f"{name} holds {image.get_data_dtype()} values in the shape {shape}. "
            "A 3D or 4D image of real numbers is needed."
        )
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        raise ImageError(f"{name} has the shape {shape}; the limit is {MAX_VOXELS:,} values.")
    if not (header["sform_code"] or header["qform_code"]):
        raise ImageError(
            f"{name} has neither a qform nor an sform, so left cannot be told from right. "
            "Convert it again from the scanner's files."
        )
    units = int(header["xyzt_units"])
    affine = np.array(header.get_best_affine(), float)
    affine[:3] *= MM_PER_UNIT.get(units & SPACE_BITS, 1.0)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise ImageError(f"{name} has an affine that places no volume. Convert it again.")
    view_mm = float(np.max(np.linalg.norm(affine[:3, :3], axis=0) * shape[:3]))
    if not SHORTEST_VIEW_MM <= view_mm <= 10 * LONGEST_VIEW_MM:
        raise ImageError(
            f"{name} has a field of view of {view_mm:g} mm, which fits no rodent head, at true "
            "size or times ten. Correct the voxel size or the unit in its header."
        )
    scale = 10 if view_mm > LONGEST_VIEW_MM else 1
    # Without the header's single-precision noise, which a registration would magnify, a scan and
    # its upscaled twin give the very same numbers.
    affine[:3] = np.c_[(affine[:3, :3] / scale).round(5), (affine[:3, 3] / scale).round(3)]
    step = float(header["pixdim"][4]) * SECONDS_PER_UNIT.get(units & TIME_BITS, 0.0)
    frame_seconds = step if len(shape) > 3 and step > 0 else None
    return Header(shape, affine, scale, frame_seconds, _forms_are_mirrored(header))
