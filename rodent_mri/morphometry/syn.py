"""Morphometry by ANTs SyN (Avants et al., 2008), for studies that follow a published method."""

from collections.abc import Sequence

import numpy as np

from atlases.volume import Volume, mask_on
from rodent_mri.morphometry.views import Domain, View, cubic_at, midpoint_image
from rodent_mri.options import RegistrationOptions
from rodent_mri.registration.ants_calls import fit_warp
from rodent_mri.registration.target import Target

ITERATIONS = (40, 20, 0)  # ANTsPy's default. Going on at 0.3 mm doubles the error between rescans.
MIDPOINT_ROUNDS = 2


def fit_syn(views: Sequence[View], reference: View | None, domain: Domain) -> list[Volume]:
    """For each view, the displacement (i, j, k, 3) in mm from the reference's points to its own.

    With no `reference` the views meet at their midpoint: each is registered to their mean, and
    their mean displacement is taken out (Avants et al., 2010).
    """
    if reference is not None:
        return [_register(view, reference, domain) for view in views]
    grid = domain.field_grid
    fields = [grid.with_data(np.zeros((*grid.shape, 3), np.float32))] * len(views)
    for _ in range(MIDPOINT_ROUNDS):
        fields = fit_syn(views, midpoint_image(views, fields, domain), domain)
        mean = np.mean([field.data for field in fields], axis=0)
        fields = [field.with_data(field.data - mean) for field in fields]
    return fields


def _register(view: View, reference: View, domain: Domain) -> Volume:
    grid = domain.field_grid
    points, resolution_mm = grid.points(), np.maximum(view.resolution_mm, grid.voxel_mm)
    fixed, moving = (
        cubic_at(each.blurred_like(resolution_mm, 0), points.reshape(-1, 3)).reshape(grid.shape)
        for each in (reference, view)
    )
    upscale = RegistrationOptions().upscale
    target = Target(grid.with_data(fixed), mask_on(domain.mask, grid), domain.size, upscale)
    seen = view.covers(points) & reference.covers(points)
    return fit_warp(target, moving, seen, iterations=ITERATIONS, radius=2)
