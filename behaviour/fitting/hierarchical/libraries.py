"""Every call of nutpie and ArviZ, whose interfaces differ between the versions that we support.

These array-level calls are the ones that all of them share.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from behaviour.fitting.hierarchical.request import Sampling
from behaviour.statistics.scales import Array

INTERVAL = 0.95


class Chain(NamedTuple):
    """The draws after tuning, or those of several chains along a first axis."""

    points: Array  # (draws, coordinates)
    log_density: Array
    energy: Array
    diverging: NDArray[np.bool_]
    n_steps: NDArray[np.uint64]
    n_gradients: int  # tuning included


def run_chain(
    density: Callable[[Array], tuple[float, Array]], start: Array, sampling: Sampling
) -> Chain:
    """One chain of the No-U-Turn sampler."""
    import pyarrow

    # nutpie imports ArviZ, which in 0.23 announces its next version.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

    model = from_pyfunc(
        len(start),
        lambda: density,
        lambda *_: lambda point: {"point": point.copy()},
        [np.dtype("float64")],
        [start.shape],
        ["point"],
        make_initial_point_fn=lambda _: start,
    )
    trace = nutpie.sample(
        model,
        tune=sampling.tune,
        draws=sampling.draws,
        chains=1,
        cores=1,
        seed=sampling.seed,
        target_accept=sampling.acceptance,
        maxdepth=sampling.max_depth,
        progress_bar=False,
        return_raw_trace=True,
    )
    (values,), (records,) = trace.get_arrow_trace()
    points = pyarrow.array(values.column("point")).flatten().to_numpy().reshape(-1, len(start))
    log_density, energy, diverging, n_steps = (
        pyarrow.array(records.column(name)).to_numpy(zero_copy_only=False)
        for name in ("logp", "energy", "diverging", "n_steps")
    )
    kept = [
        each[sampling.tune :].copy() for each in (points, log_density, energy, diverging, n_steps)
    ]
    return Chain._make([*kept, int(n_steps.sum())])


def r_hat(draws: Array) -> Array:
    """Rank-normalised split R-hat (Vehtari et al. 2021) of (chains, draws, ...)."""
    from arviz_stats.base import array_stats

    return np.asarray(array_stats.rhat(draws, chain_axis=0, draw_axis=1))


def effective_size(draws: Array, method: str = "bulk") -> Array:
    """Of (chains, draws, ...), for the "bulk", the "tail" or the "mean"."""
    from arviz_stats.base import array_stats

    tails = (0.05, 0.95) if method == "tail" else None
    return np.asarray(array_stats.ess(draws, 0, 1, method=method, prob=tails))


def highest_density(draws: Array) -> tuple[Array, Array]:
    """The ends of the narrowest interval that holds `INTERVAL` of (chains, draws, ...)."""
    from arviz_stats.base import array_stats

    ends = array_stats.hdi(draws.reshape(-1, *draws.shape[2:]), INTERVAL, axis=0)
    return ends[..., 0], ends[..., 1]


def leave_out_weights(log_likelihoods: Array) -> tuple[Array, Array]:
    """Pareto-smoothed log weights that take each row's data out of the posterior, and Pareto's k.

    `log_likelihoods` is (folds, draws). The weights of a fold sum to 1.
    """
    from arviz_stats.base import array_stats

    weights, k = array_stats.psislw(log_likelihoods.copy(), axis=-1)
    return weights, k
