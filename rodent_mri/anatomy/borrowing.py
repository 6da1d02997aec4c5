"""A region that one atlas lacks, carried over from another by registering their templates."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from atlases.atlas import Atlas
from atlases.errors import AtlasError
from atlases.regions import region_labels
from atlases.volume import Volume
from rodent_mri.options import RegistrationOptions
from rodent_mri.plots.overlays import plot_alignment
from rodent_mri.quality.verdict import verdict
from rodent_mri.registration.align import align_anatomical, judge
from rodent_mri.registration.target import make_target


def borrow_region(
    atlas: Atlas, other: Atlas, members: Sequence[int | str], options: RegistrationOptions
) -> tuple[Volume, float, Figure]:
    """The share of `atlas`'s voxels that `other`'s labels fill, the score, and an overlay."""
    ids = region_labels(other, {"to borrow": members})["to borrow"]
    options = options.model_copy(update={"orientation": "auto"})
    found = align_anatomical(
        other.template, make_target(atlas.template, atlas.mask, options), options
    )
    status, reason = verdict(judge(found, f"Aligning {other.name} to {atlas.name}", epi=False))
    if status == "excluded":
        raise AtlasError(f"{reason.replace(' Look at its overlay.', '')} Nothing was borrowed.")
    grid, points = atlas.mask, found.transform(atlas.mask.points())
    region = other.labels.with_data(np.isin(other.labels.data, ids).astype(np.float32))
    shares = region.at(points) * grid.data
    images = {atlas.name: atlas.template.on(grid).data, other.name: other.template.at(points)}
    return grid.with_data(shares), found.score, plot_alignment(images, grid, shares >= 0.5)
