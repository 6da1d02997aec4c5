"""The named regions, under the names that each family of atlases gives its labels."""

from dataclasses import replace

from atlases.phantom import phantom_atlas
from atlases.regions import region_labels, regions_of
from tests.rodent_mri.real_images import real_atlas

PHANTOM = phantom_atlas(1.0)


def found_in(*names):
    return region_labels(replace(PHANTOM, label_names=dict(enumerate(names, start=1))))


def test_dsurqe_has_its_regions_and_no_whole_stands_in_for_a_part(shared):
    atlas = real_atlas(shared, "mouse")
    assert {name: sorted(ids) for name, ids in region_labels(atlas).items()} == {
        "prelimbic": [41, 188],
        "infralimbic": [29, 178],
        "medial_orbitofrontal": [84, 272],
        "lateral_orbitofrontal": [79, 267],
        "cingulate": [24, 26, 27, 28, 169, 171, 172, 173],
        "amygdala": [51, 151],
        "caudate_putamen": [7, 17],
        "accumbens": [55, 155],
        "insula": [78, 266],
    }
    assert len(regions_of(atlas)) == 9 * 3


def test_an_allen_area_takes_in_its_layers():
    names = ("Prelimbic area, layer 1", "Prelimbic area, layer 2/3", "Caudoputamen")
    assert found_in(*names) == {"prelimbic": [1, 2], "caudate_putamen": [3]}


def test_a_striatum_is_the_caudate_putamen_only_beside_an_accumbens():
    assert found_in("Striatum-L", "Striatum-R") == {}
    assert found_in("striatum", "nucleus accumbens") == {"caudate_putamen": [1], "accumbens": [2]}
    assert found_in("Nucleus accumbens", "Nucleus accumbens, core") == {"accumbens_core": [2]}
