"""The scales that outcomes are tested on, and the way back to their own units."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from behaviour.errors import InputError

Array = NDArray[np.floating]


@dataclass(frozen=True)
class Scale:
    """A rising transform. `slope` is the derivative of `inverse`, for the delta method."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    domain: str
    # The base that turns a difference on this scale into a ratio (of odds, for the logit).
    ratio_base: float = np.nan


def _logarithm(base: float) -> Scale:
    unit = np.log(base)
    return Scale(
        lambda x: np.log(x) / unit, lambda x: base**x, lambda x: unit * base**x, "above 0", base
    )


SCALES = {
    "identity": Scale(np.asarray, np.asarray, np.ones_like, "finite"),
    "log": _logarithm(np.e),
    "log2": _logarithm(2.0),
    "log10": _logarithm(10.0),
    "logit": Scale(logit, expit, lambda x: expit(x) * expit(-x), "between 0 and 1", np.e),
    "sqrt": Scale(np.sqrt, lambda x: np.maximum(x, 0) ** 2, lambda x: 2 * np.abs(x), "0 or more"),
}


def to_scale(values: Array, scale: str, name: str) -> Array:
    """`values` on a scale. One that has no place on it is an error, never a dropped row."""
    with np.errstate(all="ignore"):
        scaled = SCALES[scale].forward(values)
    outside = values[~np.isfinite(scaled) & ~np.isnan(values)]
    if outside.size:
        raise InputError(
            f"{name} must be {SCALES[scale].domain} on the {scale} scale, but {outside.size} of "
            f"its values are not, such as {outside[0]:g}. Correct them or use another scale."
        )
    return scaled
