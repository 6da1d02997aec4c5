"""A measure as someone would add one: each region's brightness over the whole brain's."""

import pandas as pd

from atlases.nifti import read_volume
from rodent_mri.measures.measure import MeasureColumn, TableMeasure


def region_brightness(anatomical, options):
    image, to_scan = read_volume(anatomical.image), anatomical.from_template
    whole = [region for region in anatomical.template.regions if region.side == "both"]
    means = pd.Series({region.name: image.at(to_scan(region.points)).mean() for region in whole})
    return (means / means["brain"]).rename_axis("region").reset_index(name="brightness")


BRIGHTNESS = TableMeasure(
    "brightness",
    "The brightness of each region.",
    on="anatomical",
    compute=region_brightness,
    columns=(
        MeasureColumn("region", "string", "The region."),
        MeasureColumn("brightness", "number", "Its mean.", label="Brightness", unit="of brain"),
    ),
    key=("region",),
    value="brightness",
)
