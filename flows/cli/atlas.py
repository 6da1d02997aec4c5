"""The atlas commands. Each imports what it needs when it is called, so that `--help` is quick."""

from pathlib import Path

from cyclopts import App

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
    """
    from tempfile import TemporaryDirectory

    from atlases.atlas import DESCRIPTION, FILES, import_atlas, save_atlas
    from atlases.regions import NAMED_REGIONS, nuisance_regions, region_labels
    from flows.errors import StudyError
    from flows.study.folder import open_study, run_lock

    opened = open_study(study)
    found = import_atlas(template, labels, table, mask, name=name)
    given = {path.resolve() for path in (template, labels, table, mask) if path}
    if clashing := given & {opened.atlas / file for file in FILES}:
        raise StudyError(f"{min(clashing).name} would be overwritten. Move it out of atlas/ first.")
    with run_lock(opened), TemporaryDirectory(dir=opened.state) as aside:
        save_atlas(found, Path(aside))
        opened.atlas.mkdir(exist_ok=True)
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
    add(study, **files, name=name)


COMMANDS = (atlas,)
