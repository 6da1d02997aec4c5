"""How much larger or smaller than the template an animal's brain is at each voxel."""

from typing import TYPE_CHECKING

import numpy as np

from rodent_mri.measures.measure import MapMeasure, MeasureOptions

if TYPE_CHECKING:
    from nibabel import Nifti1Image

    from rodent_mri.anatomy.register import RegisteredAnatomical

# In a rat. So near to where a scan cuts the brain, the warp has data on one side only.
CUT_MARGIN_MM = 1.2


def log_jacobian(
    anatomical: "RegisteredAnatomical", voxel_mm: float = 0.0, *, relative: bool = False
) -> "Nifti1Image":
    """A map of local volume: the logarithm of the animal's over the template's.

    Parameters
    ----------
    anatomical
        From `fit_morphometry`. One straight from `register_anatomical` is first fitted alone, as
        an animal's only visit.
    voxel_mm
        The map's voxel size. With 0 it follows the size of the brain, and is 0.3 mm for a rat.
    relative
        Whether to divide by the same ratio for all of the brain that is in view, which leaves
        shape without overall size.

    Returns
    -------
    nibabel.Nifti1Image
        In the template's space. It is 0 outside the brain and the scan's field of view, and within
        1.2 mm, in a rat, of where that cuts the brain.

    Examples
    --------
    >>> log_jacobian(anatomical).to_filename("jacobian.nii.gz")  # doctest: +SKIP
    """
    from atlases.volume import dilated
    from rodent_mri.morphometry.warps import morphometry_transform

    brain, to_scan = anatomical.template.map_grid(voxel_mm), morphometry_transform(anatomical)
    points = brain.points_inside()
    growth = to_scan.jacobian()(points)
    is_unseen = ~anatomical.brain.covers(to_scan(points))
    if is_unseen.any():
        cut = brain.with_data(brain.unmasked(is_unseen).data > 0)
        is_unseen = dilated(cut, CUT_MARGIN_MM * anatomical.template.size).data[brain.data]
    is_known = ~is_unseen & (growth > 0)
    if relative and is_known.any():
        growth /= growth[is_known].mean()
    return brain.unmasked(np.log(growth, out=np.zeros_like(growth), where=is_known)).to_image()


def _compute(
    anatomical: "RegisteredAnatomical", options: MeasureOptions
) -> dict[None, "Nifti1Image"]:
    return {None: log_jacobian(anatomical, options.voxel_mm)}


def _compute_relative(
    anatomical: "RegisteredAnatomical", options: MeasureOptions
) -> dict[None, "Nifti1Image"]:
    return {None: log_jacobian(anatomical, options.voxel_mm, relative=True)}


JACOBIAN = MapMeasure(
    "jacobian",
    "the log of the animal's local volume over the template's",
    on="anatomical",
    compute=_compute,
    label="Jacobian",
    unit="log ratio",
    file="stat-logjacobian_morph",
)
RELATIVE_JACOBIAN = MapMeasure(
    "relative_jacobian",
    "the log of the animal's local volume over the template's, with overall brain size removed",
    on="anatomical",
    compute=_compute_relative,
    label="Relative Jacobian",
    unit="log ratio",
    file="desc-relative_stat-logjacobian_morph",
)
