"""An atlas whose axes point right, forward and up, as hemispheres and thin slabs need them to."""

from dataclasses import replace

import numpy as np

from atlases.atlas import Atlas
from atlases.errors import AtlasError
from rodent_mri.registration.orientation import AS_LABELLED, ORIENTATIONS


def upright(atlas: Atlas, orientation: str | None) -> Atlas:
    """Turned as `orientation` says, and refused if it then plainly lies another way."""
    if orientation is not None:
        if orientation.upper() not in ORIENTATIONS:
            known = ", ".join(ORIENTATIONS)
            raise AtlasError(f"{orientation!r} is not a rotation. Use one of {known}.")
        turn = np.eye(4)
        turn[:3, :3] = ORIENTATIONS[orientation.upper()]
        template, labels, mask = (v.moved(turn) for v in (atlas.template, atlas.labels, atlas.mask))
        atlas = replace(atlas, template=template, labels=labels, mask=mask)
    longest = int(atlas.mask.points_inside().std(axis=0).argmax())
    if longest != 1 and (orientation or "").upper() != AS_LABELLED:
        raise AtlasError(
            f"The brain of {atlas.name} would be longest along {'xyz'[longest]}, where nose to "
            "tail should be y. Say where its headers' axes really point, as in --orientation RIA "
            "(right, inferior, anterior); RAS keeps them. Then check in a viewer that "
            "atlas/template.nii.gz is the right way up, or left and right are swapped."
        )
    return atlas
