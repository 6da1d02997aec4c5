"""Pavlovian value learning (Rupprechter 2020, chapter 3)."""

from behaviour.models.model import Model

MODELS: tuple[Model, ...] = ()
