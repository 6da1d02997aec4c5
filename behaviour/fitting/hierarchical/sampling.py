"""Drawing from the posterior: pilot runs to learn its shape, then the chains."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from behaviour.errors import InputError
from behaviour.fitting.choices import Choices
from behaviour.fitting.hierarchical.density import Density, Likelihood
from behaviour.fitting.hierarchical.libraries import Chain, run_chain
from behaviour.fitting.hierarchical.posterior import Posterior, SamplingTarget
from behaviour.fitting.hierarchical.request import Sampling
from behaviour.fitting.hierarchical.standardise import (
    Guess,
    build_frame,
    guess_from_draws,
    without_negative_curvature,
)
from behaviour.fitting.hierarchical.structure import Hierarchy
from behaviour.fitting.kernels.batch import log_likelihood_gradients, pack
from behaviour.fitting.kernels.switching import bind_switching, evaluate
from behaviour.fitting.map import highest_mode, weak_prior
from behaviour.fitting.units import Unit, histories_of
from behaviour.models.model import Model
from behaviour.statistics.scales import Array

Progress = Callable[[str], None]

_GUESS_DRAWS = 400
# The first coordinates may be poor, so pilots take short trajectories and hand over early.
_PILOTS = [
    Sampling(chains=1, tune=40, draws=draws, acceptance=0.8, max_depth=4, scatter=0.5)
    for draws in (40, 60, 150)
]


def target_of(model: Model, units: Sequence[Unit], hierarchy: Hierarchy) -> SamplingTarget:
    """`units` are those of `hierarchy.design.rows`."""
    if any(unit.history_for(model) for unit in units):
        return SamplingTarget(hierarchy, partial(_one_pass_likelihood, model, units))
    return SamplingTarget(hierarchy, partial(_likelihood, model, [each.choices for each in units]))


def _likelihood(model: Model, units: Sequence[Choices]) -> Likelihood:
    batch = pack(model, units)

    def likelihood(x: Array) -> tuple[Array, Array]:
        each, gradient = np.empty(len(x)), np.empty(x.shape)
        log_likelihood_gradients(batch, x, gradient, each)
        return each, gradient

    return likelihood


def _one_pass_likelihood(model: Model, units: Sequence[Unit]) -> Likelihood:
    """Where conditions take turns, a unit's parameters also bear on the others' choices."""
    place, no_weights = {unit.id: index for index, unit in enumerate(units)}, np.empty(0)
    learners = [
        (bind_switching(model, each.choices, each.condition), [place[u.id] for u in members])
        for each, members in histories_of(units, model)
    ]

    def likelihood(x: Array) -> tuple[Array, Array]:
        each, gradient = np.empty(len(x)), np.empty(x.shape)
        for learner, own in learners:
            heights, slopes, _ = evaluate(learner, x[own][None], no_weights)
            each[own], gradient[own] = heights[0], slopes.reshape(len(own), -1)
        return each, gradient

    return likelihood


def first_guess(model: Model, units: Sequence[Choices], hierarchy: Hierarchy) -> Guess:
    """From each unit's own mode and curvature, with their scatter shared among the levels."""
    prior = weak_prior(model)
    modes = [highest_mode(model, choices, prior) for choices in units]
    x = np.array([mode.x for mode in modes])
    precision = np.linalg.inv([mode.covariance for mode in modes]) - prior.precision
    precision = without_negative_curvature(precision)
    pull = np.einsum("ujk,uk->uj", precision, x) + (x - prior.mean) @ prior.precision
    scatter = np.maximum(x.std(axis=0), hierarchy.spread_scales / 10)
    sizes = np.array([[level.size] for level in hierarchy.levels])
    spreads = np.tile(scatter / np.sqrt(len(sizes)), (len(sizes), 1))
    return Guess(precision, pull, spreads, spreads / np.sqrt(np.minimum(sizes, 16)))


def sample(
    target: SamplingTarget,
    guess: Guess,
    sampling: Sampling | None = None,
    *,
    threads: int = 1,
    progress: Progress | None = None,
) -> Posterior:
    """The draws of the last run, which may still fail its checks. `threads` changes no number.

    A run that fails is repeated in coordinates learned from it: with shorter steps if it
    diverged, and with twice the draws if it mixed too slowly.
    """
    sampling, report = sampling or Sampling(), progress or (lambda _: None)
    random = np.random.default_rng(sampling.seed)
    report("pilot runs")
    posterior = _run(target, guess, _PILOTS[0], random)
    for pilot in _PILOTS[1:]:
        posterior = _run(target, _learn(posterior), pilot, random, posterior)
    for retries_left in range(sampling.retries, -1, -1):
        report(f"{sampling.chains} chains of {sampling.draws:,} draws")
        guess, may_stop = _learn(posterior), retries_left > 0
        posterior = _run(target, guess, sampling, random, posterior, threads, report, may_stop)
        if retries_left and posterior.chains.diverging.any():
            report("starting again with shorter steps")
            sampling = replace(sampling, acceptance=1 - (1 - sampling.acceptance) / 4)
        elif retries_left and (failures := posterior.diagnostics.failures):
            report(f"starting again, as {'; '.join(failures)}")
            sampling = replace(sampling, draws=2 * sampling.draws)
        else:
            break
    return posterior


def _run(
    target: SamplingTarget,
    guess: Guess,
    sampling: Sampling,
    random: np.random.Generator,
    earlier: Posterior | None = None,
    threads: int = 1,
    report: Progress = lambda _: None,
    may_stop: bool = False,
) -> Posterior:
    """If it `may_stop`, the run ends with the first chain that diverges: it has already failed."""
    frame = build_frame(target.hierarchy, guess)
    starts = sampling.scatter * random.standard_normal((sampling.chains, frame.size))
    seeds = random.integers(2**31, size=sampling.chains).tolist()
    densities = [Density(frame, target.new_likelihood()) for _ in seeds]

    def one_chain(index: int) -> Chain:
        start = _possible_start(densities[index], starts[index])
        chain = run_chain(densities[index], start, replace(sampling, seed=seeds[index]))
        report(
            f"chain {index + 1} of {sampling.chains} is done ({chain.n_steps.mean():.0f} steps a "
            f"draw, {chain.diverging.sum()} divergent)"
        )
        return chain

    chains = []
    with ThreadPoolExecutor(threads) as pool:
        for chain in (pool.map if threads > 1 else map)(one_chain, range(sampling.chains)):
            chains.append(chain)
            if may_stop and chain.diverging.any():
                pool.shutdown(cancel_futures=True)
                break
    *arrays, counts = zip(*chains, strict=True)
    n_gradients = sum(counts) + (earlier.chains.n_gradients if earlier else 0)
    return Posterior(target, guess, Chain._make([*map(np.array, arrays), n_gradients]))


def _possible_start(density: Density, wanted: Array) -> Array:
    """`wanted`, or nearer the centre if the data rule it out, as a fast response can."""
    for share in (1, 0.5, 0.25, 0.1, 0.0):
        value, gradient = density(share * wanted)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return share * wanted
    raise InputError(
        "The sampler found no parameters at which all the data are possible. Leave a diffusion "
        "model's contaminant free, and check that a rule of your own never overflows."
    )


def _learn(posterior: Posterior) -> Guess:
    draws = posterior.thinned(_GUESS_DRAWS)
    gradients = np.array([posterior.density.likelihood(x)[1] for x in draws.x])
    return guess_from_draws(draws.x, gradients, draws.spreads)
