"""How much of a known change in one region's volume the Jacobian returns.

    RODENT_PHENO_SHARED=<folder of public data> python benchmarks/volume_change.py [--quick]

Anatomicals at 0.2 mm are simulated on the SIGMA template, with a coil bias, noise, another contrast
and a warp of each rat's own. The left half of one region is then enlarged, and its surroundings
give way within a millimetre or so. The change is the enlarged scan's volume over the plain one's.
"""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from atlases.atlas import import_atlas
from atlases.regions import region_labels
from atlases.volume import Volume, dilated
from rodent_mri import atlas_template, region_volumes, register_anatomical
from rodent_mri.simulation.head import Head, look_up, random_head, simulate_anatomical

SIGMA = Path(os.environ["RODENT_PHENO_SHARED"], "data/mri/sigma-v2-standardrat")
REGIONS = ("caudate_putamen", "amygdala", "prelimbic")


@dataclass(frozen=True, eq=False)
class SwollenHead(Head):
    """Where `window` is 1, volumes are `growth` times what they were."""

    window: Volume
    centre: np.ndarray
    growth: float

    def to_atlas(self, points):
        points = super().to_atlas(points)
        weight = look_up(self.window.data, self.window.affine, points)[..., None]
        return points + weight * (self.growth ** (-1 / 3) - 1) * (points - self.centre)


def swollen(head, region, growth):
    labels = head.atlas.labels
    is_left = labels.points()[..., 0] < 0
    mask = labels.with_data(np.isin(labels.data, region_labels(head.atlas)[region]) & is_left)
    window = ndimage.gaussian_filter(dilated(mask, 0.75).data.astype(float), 0.3 / mask.voxel_mm)
    centre = mask.points_inside().mean(axis=0)
    return SwollenHead(**vars(head), window=mask.with_data(window), centre=centre, growth=growth)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    rats = range(1 if parser.parse_args().quick else 5)
    atlas = import_atlas(
        SIGMA / "SIGMA_template_aligned.nii.gz",
        SIGMA / "SIGMA_InVivo_Anatomical_Brain_Atlas.nii.gz",
        SIGMA / "SIGMA_InVivo_Anatomical_Brain_Atlas.txt",
        SIGMA / "SIGMA_InVivo_Anatomical_Brain_mask.nii.gz",
    )
    template = atlas_template(atlas)

    def volumes(head, seed):
        image = simulate_anatomical(head, seed, voxel_mm=0.2, gamma=1.3)
        table = region_volumes(register_anatomical(image.to_image(), template))
        return table.set_index(["region", "side"])["volume_mm3"]

    heads = [random_head(atlas, rat) for rat in rats]
    plain = [volumes(head, [rat, 0]) for rat, head in enumerate(heads)]
    for region in REGIONS:
        for percent in (5, 10):
            after = [
                volumes(swollen(head, region, 1 + percent / 100), [rat, percent])
                for rat, head in enumerate(heads)
            ]
            left, right = (
                np.array([100 * (a[key] / p[key] - 1) for a, p in zip(after, plain, strict=True)])
                for key in ((region, "left"), (region, "right"))
            )
            print(
                f"{region:16} planted {percent:2}%: found {left.mean():.1f}% "
                f"(SD {left.std():.1f}); the other side {right.mean():+.1f}% (SD {right.std():.1f})"
            )
