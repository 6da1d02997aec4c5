"""The learners of the probabilistic reward task (Huys 2013; Kangas 2024)."""

from behaviour.models.model import Model

MODELS: tuple[Model, ...] = ()
