"""A model as a step's argument: its name and the settings that apply to it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from behaviour.models.catalogue import BASELINE, get_model
from behaviour.models.model import Model


@dataclass(frozen=True)
class ModelSpec:
    name: str
    file: Path | None = None
    start_value: float | None = None
    grids: tuple[tuple[str, tuple[float, ...]], ...] = ()
    priors: tuple[tuple[str, tuple[float, float]], ...] = ()
    baseline_name: str = BASELINE.name

    @property
    def model(self) -> Model:
        return self._load()[0]

    @property
    def baseline(self) -> Model:
        """The task's model without learning, with the same grids and priors."""
        return self._load()[1]

    def _load(self) -> tuple[Model, Model]:
        # One object for each model, since what is compiled and prepared for it hangs on that.
        return _load(self, self.file.read_bytes() if self.file else b"")


@lru_cache(maxsize=128)
def _load(spec: ModelSpec, _source: bytes) -> tuple[Model, Model]:
    model, baseline = (
        each.configured(
            start_value=spec.start_value, grids=dict(spec.grids), priors=dict(spec.priors)
        )
        for each in (get_model(spec.name, spec.file), get_model(spec.baseline_name))
    )
    return model, baseline
