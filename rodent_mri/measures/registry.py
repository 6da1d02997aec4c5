"""Every measure that a study takes of its scans. A new one needs its module, and a line here."""

from rodent_mri.measures.connectivity import CONNECTIVITY
from rodent_mri.measures.dual_regression import DUAL_REGRESSION
from rodent_mri.measures.jacobian import JACOBIAN, RELATIVE_JACOBIAN
from rodent_mri.measures.measure import MapMeasure, TableMeasure
from rodent_mri.measures.networks import NETWORK
from rodent_mri.measures.seed_maps import SEED
from rodent_mri.measures.specificity import SPECIFICITY
from rodent_mri.measures.volumes import VOLUMES

_BUILT_IN: tuple[TableMeasure | MapMeasure, ...] = (
    VOLUMES,
    CONNECTIVITY,
    SPECIFICITY,
    SEED,
    DUAL_REGRESSION,
    NETWORK,
    JACOBIAN,
    RELATIVE_JACOBIAN,
)
MEASURES = {measure.name: measure for measure in _BUILT_IN}


def table_measures() -> list[TableMeasure]:
    return [measure for measure in MEASURES.values() if isinstance(measure, TableMeasure)]


def map_measures() -> dict[str, MapMeasure]:
    return {name: measure for name, measure in MEASURES.items() if isinstance(measure, MapMeasure)}
