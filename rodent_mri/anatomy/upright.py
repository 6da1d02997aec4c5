"""An atlas whose axes point right, forward and up, as hemispheres and thin slabs need them to."""

from dataclasses import replace

import numpy as np

from atlases.atlas import Atlas
from atlases.errors import AtlasError
from rodent_mri.registration.orientation import ORIENTATIONS


def upright(atlas: Atlas, orientation: str | None) -> Atlas:
    """Turned as `orientation` says. Without one, it is refused if it plainly lies another way."""
    if orientation is None:
        if (longest := int(atlas.mask.points_inside().std(axis=0).argmax())) != 1:
            raise AtlasError(
                f"The brain of {atlas.name} is longest along {'xyz'[longest]}, where nose to tail "
                "should be y, so its headers are mislabelled. Say where their axes point, as in "
                "--orientation RIA (right, inferior, anterior); RAS keeps them."
            )
        return atlas
    if orientation not in ORIENTATIONS:
        raise AtlasError(
            f"{orientation!r} is not a rotation. Use one of {', '.join(ORIENTATIONS)}."
        )
    turn = np.eye(4)
    turn[:3, :3] = ORIENTATIONS[orientation]
    template, labels, mask = (v.moved(turn) for v in (atlas.template, atlas.labels, atlas.mask))
    return replace(atlas, template=template, labels=labels, mask=mask)
