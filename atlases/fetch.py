"""Atlases that can be downloaded. None is bundled, because their licences do not allow it."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from atlases.errors import AtlasError


@dataclass(frozen=True)
class Download:
    title: str
    url: str
    checksum: str  # "algorithm:digest"
    size: str
    licence: str
    citation: str
    members: Mapping[str, str]
    """The file name in the archive of the `template`, `labels`, `table` and `mask`."""


_SIGMA = "SIGMA_InVivo_Anatomical_Brain_"
DOWNLOADS = {
    "sigma-v2": Download(
        title="SIGMA v2: an in vivo Wistar rat template with the Waxholm Space v4 labels",
        url="https://zenodo.org/records/10635831/files/"
        "sigma_wistar_rat_brain_templatesandatlases_version_2.0.zip",
        checksum="md5:a47ba53555cb33fed270b94071940f38",
        size="about 1.5 GB",
        licence="reported as CC BY 4.0 on Zenodo and as non-commercial on NITRC; its repository "
        "says GPL-3.0. Check that your use is allowed",
        citation="Barrière et al. (2019), doi:10.1038/s41467-019-13575-7; "
        "Kleven et al. (2023), doi:10.1038/s41592-023-02034-3",
        members={
            "template": f"{_SIGMA}template.nii.gz",
            "labels": f"{_SIGMA}Atlas.nii.gz",
            "table": f"{_SIGMA}Atlas.txt",
            "mask": f"{_SIGMA}mask.nii.gz",
        },
    )
}


def get_download(name: str) -> Download:
    if name.casefold() not in DOWNLOADS:
        raise AtlasError(f"No atlas {name!r} can be fetched. Choose from: {', '.join(DOWNLOADS)}.")
    return DOWNLOADS[name.casefold()]


def fetch(
    download: Download, cache: Path | None = None, *, progress: bool = False
) -> dict[str, Path]:
    """The atlas's files by role. The archive is downloaded once, into the user's cache."""
    import pooch
    from requests import RequestException

    cache = cache or Path(pooch.os_cache("rodent-pheno"))
    name = PurePosixPath(download.url).name
    pooch.get_logger().setLevel("WARNING")
    try:
        archive = pooch.retrieve(download.url, download.checksum, name, cache, progressbar=progress)
    except RequestException as error:
        raise AtlasError(
            f"{download.url} could not be downloaded ({type(error).__name__}). Try again, or "
            f"download it on another machine and put it in {cache}."
        ) from error
    except ValueError as error:
        raise AtlasError(
            f"What came from {download.url} does not match its checksum, and was thrown away. "
            "Try again. If it was republished, download it yourself and use `atlas add`."
        ) from error
    return _unpack(Path(archive), download.members)


def _unpack(archive: Path, members: Mapping[str, str]) -> dict[str, Path]:
    """Members are found by file name, because releases arrange their folders differently."""
    files = {}
    with zipfile.ZipFile(archive) as packed:
        paths = {PurePosixPath(path).name.casefold(): path for path in packed.namelist()}
        for role, name in members.items():
            if name.casefold() not in paths:
                raise AtlasError(f"{archive} holds no {name}. Unpack it and use `atlas add`.")
            files[role] = Path(packed.extract(paths[name.casefold()], archive.with_suffix("")))
    return files
