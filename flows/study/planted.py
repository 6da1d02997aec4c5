"""planted.json: marks a study as simulated, and says what was planted in it."""

from collections.abc import Sequence

from pydantic import BaseModel, TypeAdapter

from flows.study.files import write_text
from flows.study.folder import Study

PLANTED_FILE = "planted.json"


class PlantedEffect(BaseModel):
    what: str
    analysis: str
    outcome: str
    weights: dict[str, dict[str, float]]
    """For each factor of the term, in the design's order, a weight for each level. The effect is
    the sum of the cells' means, each times the product of its levels' weights."""
    size: float | None
    """None for an effect that was not put in directly, and follows from one that was."""

    @property
    def term(self) -> str:
        return ":".join(self.weights)


_EFFECTS = TypeAdapter(list[PlantedEffect])


def write_planted(study: Study, effects: Sequence[PlantedEffect]) -> None:
    write_text(study.root / PLANTED_FILE, _EFFECTS.dump_json(list(effects), indent=2).decode())


def read_planted(study: Study) -> list[PlantedEffect] | None:
    """None for a study of real animals."""
    path = study.root / PLANTED_FILE
    return _EFFECTS.validate_json(path.read_bytes()) if path.exists() else None
