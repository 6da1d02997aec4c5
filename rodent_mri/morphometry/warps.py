"""The warps that volumes are measured from, fitted in two levels for each animal.

An animal's visits first meet at their midpoint, where none is favoured, and their mean is then
warped to the study's template. The second warp is the same for every visit, so its errors cancel
in a change.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from atlases.nifti import read_mask, read_volume
from atlases.volume import Array, Volume, dilated, mask_on, without_padding
from rodent_mri.anatomy.register import RegisteredAnatomical
from rodent_mri.anatomy.template import Template
from rodent_mri.errors import ScanError
from rodent_mri.morphometry.elastic import fit_elastic
from rodent_mri.morphometry.syn import fit_syn
from rodent_mri.morphometry.views import Domain, View, midpoint_image
from rodent_mri.options import MorphometryOptions
from rodent_mri.quality.findings import Finding
from rodent_mri.registration.transform import Transform, read_warp, warp_image
from rodent_mri.threads import one_thread

# A warp folds where one brain has something that the other lacks, such as a vessel or a cyst. It is
# fitted again without the tissue around the fold, and only if that fails is all of it stiffened.
STIFFENINGS = (1, 1, 1, 4, 16)
NEARLY_FOLDED = 0.2  # of the template's volume
FOLD_REACH_MM = 0.9  # in a rat


def fit_morphometry(
    visits: RegisteredAnatomical | Sequence[RegisteredAnatomical],
    options: MorphometryOptions | None = None,
) -> list[RegisteredAnatomical]:
    """Fit the warps from which one animal's volumes and Jacobians are measured.

    Give all of an animal's visits together: a change between them then comes back more fully, and
    with less noise, than if each is fitted alone. Their order makes no difference.

    Parameters
    ----------
    visits
        One animal's anatomicals, from `register_anatomical` with the same template.
    options
        The choices of [imaging.morphometry].

    Returns
    -------
    list of RegisteredAnatomical
        The visits with their `morphometry_warp`, for `region_volumes` and `log_jacobian`.

    Examples
    --------
    >>> before, after = fit_morphometry([before, after])  # doctest: +SKIP
    >>> region_volumes(after).volume_mm3 / region_volumes(before).volume_mm3  # doctest: +SKIP
    """
    visits = [visits] if isinstance(visits, RegisteredAnatomical) else list(visits)
    if not visits:
        raise ScanError("Give at least one anatomical from `register_anatomical`.")
    if len(labels := sorted({visit.template.label for visit in visits})) > 1:
        raise ScanError(f"The visits were registered to different templates: {', '.join(labels)}.")
    reference, domain = template_view(visits[0].template)
    matrices = [linear_part(visit.from_template, domain) for visit in visits]
    views = [
        View(without_padding(read_volume(visit.image)).moved(np.linalg.inv(matrix)))
        for visit, matrix in zip(visits, matrices, strict=True)
    ]
    with one_thread():
        fields, findings = two_level_fields(
            views, reference, domain, options or MorphometryOptions()
        )
    return [
        replace(
            visit,
            morphometry_warp=warp_image(Transform(matrix, field)),
            findings=(*visit.findings, *findings),
        )
        for visit, matrix, field in zip(visits, matrices, fields, strict=True)
    ]


def morphometry_transform(anatomical: RegisteredAnatomical) -> Transform:
    """From the template's points to the scan's. A scan that has none is fitted alone."""
    if anatomical.morphometry_warp is None:
        (anatomical,) = fit_morphometry(anatomical)
    assert anatomical.morphometry_warp is not None
    return read_warp(anatomical.morphometry_warp)


def template_view(template: Template) -> tuple[View, Domain]:
    image = without_padding(read_volume(template.image))
    return View(image), Domain(read_mask(template.mask), template.size)


def linear_part(transform: Transform, domain: Domain) -> Array:
    """The 4 x 4 matrix that comes closest to a transform over the tissue."""
    points = domain.mask.thinned_to(domain.size).points_inside()
    matrix = np.eye(4)
    matrix[:3] = np.linalg.lstsq(np.c_[points, np.ones(len(points))], transform(points))[0].T
    return matrix


def two_level_fields(
    views: Sequence[View], reference: View, domain: Domain, options: MorphometryOptions
) -> tuple[list[Volume], list[Finding]]:
    """For each of an animal's views, the displacement from the template's points to its own."""
    if len(views) == 1:
        return fit_fields(views, reference, domain, options)
    within, findings = fit_fields(views, None, domain, options)
    midpoint = midpoint_image(views, within, domain)
    (between,), more = fit_fields([midpoint], reference, domain, options)
    in_midpoint = between.points() + between.data
    shifts = [field.at(in_midpoint, order=3, extend=True) for field in within]
    return [between.with_data(between.data + shift) for shift in shifts], findings + more


def fit_fields(
    views: Sequence[View], reference: View | None, domain: Domain, options: MorphometryOptions
) -> tuple[list[Volume], list[Finding]]:
    """One level: to the `reference`, or with None to the views' midpoint."""
    if options.method == "syn":
        return fit_syn(views, reference, domain), []
    tissue = mask_on(domain.mask, domain.field_grid)
    points, squeezed = tissue.points_inside(), np.zeros(tissue.shape, bool)
    for factor in STIFFENINGS:
        fields = fit_elastic(views, reference, domain, options.stiffness * factor)
        growth = np.min([Transform(np.eye(4), f).jacobian()(points) for f in fields], axis=0)
        if growth.min() > 0:
            return fields, [] if factor == 1 else [Finding("morphometry_stiffened", factor=factor)]
        squeezed[tissue.data] |= growth < NEARLY_FOLDED
        around = dilated(tissue.with_data(squeezed), FOLD_REACH_MM * domain.size)
        domain = replace(domain, ignored=around)
    raise ScanError("No warp brings it onto the template without folding. Look at its overlay.")
