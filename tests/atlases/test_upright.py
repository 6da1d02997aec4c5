from dataclasses import replace

import pytest

from atlases.atlas import upright
from atlases.errors import AtlasError
from atlases.orientation import ORIENTATIONS, orientation_of_labels
from atlases.phantom import phantom_atlas
from tests.rodent_mri.real_images import mislabelled, real_atlas

SOUND = phantom_atlas(0.6)


def lying(atlas, name):
    parts = ("template", "labels", "mask")
    return replace(atlas, **{part: getattr(atlas, part).moved(mislabelled(name)) for part in parts})


@pytest.mark.parametrize("name", ["RIA", "LAI", "LPS", "RPI"])
def test_a_mislabelled_atlas_is_refused_until_it_is_told_which_way_it_lies(name):
    assert upright(SOUND, None) is SOUND
    for stated in (None, "RAS", "ASR"):
        with pytest.raises(AtlasError, match=f"--orientation {name}"):
            upright(lying(SOUND, name), stated)
    turned = upright(lying(SOUND, name), name.lower())
    assert turned.labels.affine == pytest.approx(SOUND.labels.affine)


def test_an_atlas_whose_names_say_nothing_must_be_longest_from_nose_to_tail():
    nameless = lying(replace(SOUND, label_names=dict.fromkeys(SOUND.label_names, "part")), "RIA")
    with pytest.raises(AtlasError, match=r"longest along z.*--orientation"):
        upright(nameless, None)
    with pytest.raises(AtlasError, match="longest along z"):
        upright(nameless, "LPS")
    with pytest.raises(AtlasError, match="not a rotation"):
        upright(nameless, "LIA")
    assert upright(nameless, "RAS").labels.affine == pytest.approx(nameless.labels.affine)


@pytest.mark.parametrize("species", ["rat", "mouse"])
def test_real_atlases_are_recognised_in_every_orientation(shared, species):
    atlas = real_atlas(shared, species)
    small = atlas.labels.thinned_to(0.3 * atlas.size)
    for name in ORIENTATIONS:
        assert orientation_of_labels(small.moved(mislabelled(name)), atlas.label_names) == name
