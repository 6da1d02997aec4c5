"""The likelihood of a choice and its time under the diffusion model, with its derivatives.

The first-passage density is that of Navarro and Fuss (2009). Everything is seen from the boundary
that was reached: `v` is the drift toward it, and `w` the share of the separation `a` that lay
between it and the start. It is compiled only when a diffusion model is used, and called by address.
"""

import math
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from behaviour.fitting.kernels.jit import OPTIONS, SOURCES, inner, kernel
from behaviour.models.diffusion import FASTEST_S, SLOWEST_S
from behaviour.models.trial import TRIAL

# Of time / a². Either series, cut as it is below, is good to 1e-11 on its own side of this.
_SWITCH = 0.25

Series = tuple[float, float, float, float]


@inner
def _early(u: float, w: float) -> Series:
    """The density for v = 0 and a = 1, as factor · exp(exponent); and its log's slopes in u, w."""
    far, back = math.exp(-2 * (1 - w) / u), math.exp(-2 * (1 + w) / u)
    total = squares = cubes = 0.0
    for distance, image in (
        (w, 1.0), (w - 2, far), (w + 2, back), (w - 4, far**3 * back), (w + 4, far * back**3),
    ):  # fmt: skip
        total += distance * image
        squares += (1 - distance * distance / u) * image
        cubes += distance**3 * image
    factor = total / (u * math.sqrt(2 * math.pi * u))
    return factor, -w * w / (2 * u), (cubes / (total * u) - 3) / (2 * u), squares / total


@inner
def _late(u: float, sine: float, cosine: float) -> Series:
    """The same by the series that suits long times, given the sine and cosine of π w."""
    exponent = -(math.pi**2) * u / 2
    q = math.exp(exponent)
    total = cubes = across = 0.0
    sine_k, cosine_k = sine, cosine
    for k, decay in ((1, 1.0), (2, q**3), (3, q**8), (4, q**15)):
        total += k * decay * sine_k
        cubes += k**3 * decay * sine_k
        across += k * k * decay * cosine_k
        sine_k, cosine_k = sine_k * cosine + cosine_k * sine, cosine_k * cosine - sine_k * sine
    return math.pi * total, exponent, -(math.pi**2) * cubes / (2 * total), math.pi * across / total


@inner
def reach(pull: float, w: float) -> Series:
    """The chance of this boundary at any time, in that form, with slopes in pull = 2 v a and w."""
    if abs(pull) < 1e-6:
        return 1 - w, pull * w / 2, w / 2, pull / 2 - 1 / (1 - w)
    factor = math.expm1(-abs(pull) * (1 - w)) / math.expm1(-abs(pull))
    near = 1 / math.expm1(pull * (1 - w))
    exponent = pull * w if pull < 0 else 0.0
    return factor, exponent, (1 - w) * near - 1 / math.expm1(pull), -pull * near


def _passages(trials_at, drift_at, scores_at, n_trials, a, start, delay, share):  # type: ignore[no-untyped-def]
    trials = carray(trials_at, n_trials, TRIAL)
    drift = carray(drift_at, n_trials, np.float64)
    scores = carray(scores_at, (5, n_trials), np.float64)
    sine, cosine = math.sin(math.pi * start), math.cos(math.pi * start)
    total = 0.0
    for t in range(n_trials):
        sign, time, v = trials[t].sign, trials[t].response_time, drift[t]
        w = 1 - start if sign > 0 else start
        factor = exponent = by_v = by_a = by_w = by_delay = 0.0
        stray = 0.5
        if not FASTEST_S <= time <= SLOWEST_S:
            factor, exponent, by_pull, by_w = reach(2 * v * a, w)
            by_v, by_a = 2 * a * by_pull, 2 * v * by_pull
        else:
            # A contaminant goes to either side, at a log-logistic time whose median is 1 s.
            stray, time = 0.5 / (1 + time) ** 2, time - delay
            if time > 1e-9:
                u = time / (a * a)
                factor, exponent, by_u, by_w = (
                    _early(u, w) if u < _SWITCH else _late(u, sine, -sign * cosine)
                )
                factor, exponent = factor / (a * a), exponent + v * (a * w - v * time / 2)
                by_v, by_a, by_w = a * w - v * time, v * w - 2 * (1 + u * by_u) / a, by_w + v * a
                by_delay = v * v / 2 - by_u / (a * a)
        if share > 0:
            density = factor * math.exp(exponent)
            mixed = (1 - share) * density + share * stray
            own, by_share = (1 - share) * density / mixed, (stray - density) / mixed
            height = math.log(mixed)
        else:
            own, by_share, height = 1.0, 0.0, math.log(factor) + exponent
        if sign == 0 or not factor > 0:
            by_v = by_a = by_w = by_delay = 0.0
        if sign == 0:
            by_share = height = 0.0
        drift[t], scores[0, t], scores[1, t] = own * by_v, own * by_a, -sign * own * by_w
        scores[2, t], scores[3, t], scores[4, t] = own * by_delay, by_share, height
        total += height
    return total


@cache
def compile_passages() -> Any:
    signature = types.float64(*[types.voidptr] * 3, types.intp, *[types.float64] * 4)
    _passages.__qualname__ += f"_{SOURCES}"
    return numba.cfunc(signature, cache=True, **OPTIONS)(_passages)


def _call(_, address, trials, drift, scores, a, start, delay, share):  # type: ignore[no-untyped-def]
    """The log-likelihood of the trials, given each one's `drift` toward the choice that was made.

    `drift` is replaced by each trial's derivative in it. `scores`, (5, trials), receives those in
    the four parameters that follow, and last each trial's log-likelihood.
    """
    signature = types.float64(types.intp, trials, drift, scores, *[types.float64] * 4)

    def generate(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[1:4], arguments[1:4], strict=True)
        ]
        pointer = context.get_value_type(types.voidptr)
        values = [builder.bitcast(array.data, pointer) for array in arrays]
        values += [arrays[0].nitems, *arguments[4:]]
        function = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        return builder.call(builder.inttoptr(arguments[0], function.as_pointer()), values)

    return signature, generate


passages: Any = intrinsic(_call)


@kernel
def log_densities(
    address: int, trials: NDArray[np.void], drift: NDArray[np.float64],
    a: float, start: float, delay: float, share: float,
) -> NDArray[np.float64]:  # fmt: skip
    """Each trial's log-likelihood. `drift` is as for `passages`, and is overwritten."""
    scores = np.empty((5, len(trials)))
    passages(address, trials, drift, scores, a, start, delay, share)
    return scores[4]
