"""Where a run lies: through its anatomical if it has one, or else straight to the template."""

from dataclasses import dataclass

import numpy as np

from atlases.volume import Array, Volume, without_padding
from rodent_mri.options import RegistrationOptions
from rodent_mri.quality.alignment import alignment_score
from rodent_mri.registration.align import (
    Alignment,
    align_epi_to_anatomical,
    align_epi_to_template,
)
from rodent_mri.registration.target import Target
from rodent_mri.registration.transform import Transform


@dataclass(frozen=True, eq=False)
class Placement:
    alignment: Alignment  # from the target to the run's reference image
    target: Target  # the anatomical, or the template
    to_anatomical: Transform | None  # from the template

    def __call__(self, points: Array) -> Array:
        """From the template's points to the reference's."""
        return self.alignment.transform(
            self.to_anatomical(points) if self.to_anatomical else points
        )

    @property
    def axes(self) -> Array:
        """The animal's right, forward and up in the scanner's coordinates, as columns."""
        first = self.to_anatomical.matrix if self.to_anatomical else np.eye(4)
        left, _, right = np.linalg.svd((self.alignment.transform.matrix @ first)[:3, :3])
        return left @ right

    def brain_in(self, reference: Volume) -> Array:
        return self.alignment.transform.inverse().pull_mask(self.target.brain, reference).data

    def score(self, mean: Volume) -> float:
        """The alignment score of the combined echoes, which have more contrast than the first."""
        image = without_padding(mean).blurred_to(self.target.voxel_mm)
        points = self.alignment.transform(self.target.image.points())
        return alignment_score(self.target, image.at(points), image.covers(points), epi=True)


def place_run(
    reference: Volume,
    target: Target,
    to_anatomical: Transform | None,
    options: RegistrationOptions,
    phase_direction: Array | None = None,
) -> Placement:
    """`target` is the anatomical, given `to_anatomical`, and otherwise the template."""
    if to_anatomical is None:
        return Placement(align_epi_to_template(reference, target, options), target, None)
    search = options.orientation == "auto"
    found = align_epi_to_anatomical(
        reference, target, search=search, phase_direction=phase_direction
    )
    return Placement(found, target, to_anatomical)
