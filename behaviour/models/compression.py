"""The resource-bounded learner (Bari 2025)."""

from behaviour.models.model import Model

MODELS: tuple[Model, ...] = ()
