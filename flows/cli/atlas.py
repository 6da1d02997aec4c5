"""The atlas commands. Each imports what it needs when it is called, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from flows.console import console

atlas = App(name="atlas", help="Set the study's atlas.")


@atlas.command
def add(
    study: Path,
    /,
    *,
    template: Path,
    labels: Path,
    table: Path,
    mask: Path | None = None,
    name: str | None = None,
    orientation: str | None = None,
) -> None:
    """Take in an atlas as it was published, in place of the study's present one.

    Parameters
    ----------
    study
        The study's folder.
    template
        The anatomical image that the labels were drawn on.
    labels
        The image of label ids.
    table
        The labels' names: an ITK-SNAP label file, CSV or TSV.
    mask
        The brain mask. Without it, the brain is what the labels enclose.
    name
        What the report calls the atlas. By default, the name of the label file.
    orientation
        If its headers are mislabelled, where their x, y and z axes really point: RIA is right,
        inferior, anterior.
    """
    from tempfile import TemporaryDirectory

    from atlases.atlas import DESCRIPTION, FILES, import_atlas, save_atlas, upright
    from atlases.regions import NAMED_REGIONS, nuisance_regions, region_labels
    from flows.errors import StudyError
    from flows.study.folder import open_study, run_lock

    opened = open_study(study)
    found = upright(import_atlas(template, labels, table, mask, name=name), orientation)
    given = {path.resolve() for path in (template, labels, table, mask) if path}
    if clashing := given & {opened.atlas / file for file in FILES}:
        raise StudyError(f"{min(clashing).name} would be overwritten. Move it out of atlas/ first.")
    with run_lock(opened), TemporaryDirectory(dir=opened.state) as aside:
        save_atlas(found, Path(aside))
        opened.atlas.mkdir(exist_ok=True)
        _check_masks_still_fit(opened.atlas, Path(aside))
        # The description goes first and comes back last: without it there is no atlas, so a
        # mix of two can never be used.
        (opened.atlas / DESCRIPTION).unlink(missing_ok=True)
        for file in FILES:
            (Path(aside) / file).replace(opened.atlas / file)
    regions = region_labels(found)
    console.print(
        f"The atlas is now {found.name}: {len(found.label_names)} labels in a brain of "
        f"{found.brain_mm3:,.0f} mm³.\nNamed regions: {', '.join(regions) or 'none'}."
    )
    if missing := [region for region in NAMED_REGIONS if region not in regions]:
        console.print(
            f"Missing from this atlas: {', '.join(missing)}. "
            "You can define regions under `imaging.regions` in study.toml."
        )
    tissues = [region.name for region in nuisance_regions(found)]
    console.print(f"Nuisance masks: {', '.join(tissues) or 'none'}.")


@atlas.command
def fetch(study: Path, name: str, /, *, cache: Path | None = None) -> None:
    """Download a published atlas, and make it the study's.

    Parameters
    ----------
    study
        The study's folder.
    name
        sigma-v2, for rats.
    cache
        Where to keep the download, if not in your own cache folder.
    """
    from atlases import fetch as downloads
    from flows.study.folder import open_study

    open_study(study)
    download = downloads.get_download(name)
    console.print(
        f"{download.title} ({download.size}, downloaded once).\n"
        f"Licence: {download.licence}.\nPlease cite {download.citation}."
    )
    files = downloads.fetch(download, cache, progress=console.is_terminal)
    add(study, **files, name=name, orientation=None)


@atlas.command
def borrow(
    study: Path,
    region: str,
    /,
    *,
    template: Path,
    labels: Path,
    table: Path,
    label: Annotated[list[str], Parameter(negative=())],
    mask: Path | None = None,
    within: Annotated[list[str] | None, Parameter(negative=())] = None,
) -> None:
    """Bring in a region from a second atlas, by registering that atlas to the study's.

    Parameters
    ----------
    study
        The study's folder.
    region
        What to call the region, such as basolateral_amygdala.
    template
        The second atlas's anatomical image.
    labels
        Its image of label ids.
    table
        Its labels' names.
    label
        The id or name of a label that is part of the region. Repeat it for each.
    mask
        Its brain mask.
    within
        The id or name of a label of the study's atlas that must hold the region. Repeat it for
        each. The basolateral amygdala is always held to the amygdala.
    """
    from atlases.atlas import MASKS_FOLDER, import_atlas
    from atlases.labels import region_name_fault
    from atlases.nifti import write_volume
    from flows.errors import StudyError
    from flows.stages.imaging.templates import study_atlas
    from flows.study.files import atomic_path
    from flows.study.folder import open_study, run_lock
    from rodent_mri.anatomy.borrowing import borrow_region
    from rodent_mri.plots.overlays import plot_alignment

    opened = open_study(study)
    if fault := region_name_fault(region):
        raise StudyError(f"{fault}.")
    own, other = study_atlas(opened), import_atlas(template, labels, table, mask)
    options = opened.settings.imaging.registration
    found = borrow_region(own, other, region, _labels(label), options, _labels(within or []))
    path = opened.atlas / MASKS_FOLDER / f"{region}.nii.gz"
    images = {own.name: own.template.on(own.mask).data, other.name: found.other_template.data}
    overlay = plot_alignment(images, own.mask, found.shares.data >= 0.5)
    replaced = " It replaces the mask of that name." if path.exists() else ""
    with run_lock(opened), atomic_path(path) as partial:
        write_volume(partial, found.shares)
        overlay.savefig(path.with_name(f"{region}.png"), dpi=130)
    console.print(
        f"{region} is now a region of {found.shares.data.sum() * found.shares.voxel_mm3:.1f} mm³. "
        f"{' '.join(found.checks)} Look at {path.with_name(f'{region}.png')}.{replaced}"
    )


def _labels(words: list[str]) -> list[int | str]:
    return [int(word) if word.lstrip("-").isdecimal() else word for word in words]


def _check_masks_still_fit(present: Path, new: Path) -> None:
    from filecmp import cmpfiles

    from atlases.atlas import MASKS_FOLDER
    from flows.errors import StudyError

    _, changed, _ = cmpfiles(present, new, ["template.nii.gz"], shallow=False)
    if changed and any((present / MASKS_FOLDER).glob("*.nii*")):
        raise StudyError(
            f"The masks in atlas/{MASKS_FOLDER}/ were made for the present template, and would be "
            "misplaced on another. Move them out first."
        )


COMMANDS = (atlas,)
