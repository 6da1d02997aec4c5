"""The response times that a diffusion model expects."""

from collections.abc import Mapping

import numpy as np

from behaviour.fitting.choices import Choices
from behaviour.fitting.kernels.learner import Floats
from behaviour.models.model import Model


def draw_times(
    model: Model, parameters: Mapping[str, float], choices: Choices, random: np.random.Generator
) -> Floats:
    raise NotImplementedError
