"""What every fitting method returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.models.model import Model
from behaviour.models.parameters import Parameter

# A parameter is identified when the data bring its SD below this share of its prior's.
IDENTIFIED_BELOW = 0.7
# A continuous fit has no range to hit, except for a rate this close to 0 or 1.
_RATE_MARGIN = 0.001


def check_finite(model: Model, log_likelihood: float) -> None:
    if model.response and log_likelihood == -math.inf:
        raise InputError(
            f"{model.name} cannot explain a response that is faster than its non_decision_time. "
            "Leave that parameter or contaminant free."
        )
    if not math.isfinite(log_likelihood):
        raise InputError(
            f"{model.name} has no finite likelihood for these choices. "
            "Check that its rule never divides by zero or overflows."
        )


@dataclass(frozen=True)
class Fit:
    """`values` are natural; `sd` is the posterior SD on each parameter's unbounded scale."""

    model: Model
    method: str
    n_trials: int
    values: NDArray[np.float64]
    sd: NDArray[np.float64]
    log_likelihood: float  # at the estimates
    prior_sd: Mapping[str, float] = field(default_factory=dict)  # where `em` learned its own

    def __post_init__(self) -> None:
        check_finite(self.model, self.log_likelihood)

    @property
    def estimates(self) -> dict[str, float]:
        return dict(zip(self.model.names, self.values.tolist(), strict=True))

    def parameter_rows(self) -> list[dict[str, Any]]:
        """A row of the `parameters` table for each estimate, as plain values."""
        columns = (self.model.parameters, self.values.tolist(), self.sd.tolist())
        return [self._row(*each) for each in zip(*columns, strict=True)]

    def _row(self, parameter: Parameter, value: float, sd: float) -> dict[str, Any]:
        slope = {"identity": 1.0, "log": value, "logit": value * (1 - value)}[parameter.scale]
        if self.method == "grid" or parameter.discrete:
            error, at_bound = None, value in (parameter.grid[0], parameter.grid[-1])
        else:
            error = slope * sd
            at_bound = parameter.scale == "logit" and min(value, 1 - value) < _RATE_MARGIN
        return {
            "parameter": parameter.name,
            "estimate": value,
            "std.error": error,
            "scale": parameter.scale,
            "at_bound": at_bound,
            "identified": sd
            <= IDENTIFIED_BELOW * self.prior_sd.get(parameter.name, parameter.prior[1]),
        }
