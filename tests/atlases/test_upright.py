from dataclasses import replace

import numpy as np
import pytest

from atlases.atlas import upright
from atlases.errors import AtlasError
from atlases.phantom import phantom_atlas


def test_a_mislabelled_atlas_is_refused_until_it_is_told_which_way_it_lies():
    sound = phantom_atlas(0.6)
    assert upright(sound, None) is sound
    as_ria = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    parts = {name: getattr(sound, name).moved(as_ria) for name in ("template", "labels", "mask")}
    lying = replace(sound, **parts)
    with pytest.raises(AtlasError, match=r"longest along z.*--orientation"):
        upright(lying, None)
    with pytest.raises(AtlasError, match="longest along z"):
        upright(lying, "LPS")
    with pytest.raises(AtlasError, match="not a rotation"):
        upright(lying, "LIA")
    assert upright(lying, "ria").labels.affine == pytest.approx(sound.labels.affine)
