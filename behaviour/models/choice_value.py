"""Value learning in the choice / no-choice task (Rupprechter 2020, chapter 5)."""

from behaviour.models.model import Model

MODELS: tuple[Model, ...] = ()
