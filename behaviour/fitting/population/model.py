"""Fit the population's mean and spreads by their marginal likelihood.

On the parameters' unbounded scales, a unit (an animal in one time point and condition) has

    x[unit] = design[unit] · coefficients + animal's own departure + unit's own departure

and both departures are normal. Given a quadratic stand-in for each likelihood this is a linear
mixed model, so the two are improved in turn.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.linalg import inv
from scipy.special import chdtri

from behaviour.fitting.histories import History
from behaviour.fitting.kernels.learner import Integers
from behaviour.fitting.kernels.posterior import NO_COVARIANCE
from behaviour.fitting.map import highest_mode, weak_prior
from behaviour.fitting.population.likelihoods import LOWEST_CURVATURE, Likelihoods, Quadratics
from behaviour.fitting.population.matrices import (
    Floats,
    at_least,
    block_diagonal,
    clip_eigenvalues,
    diagonal_blocks,
    power,
    times,
)
from behaviour.models.model import Model

PADDING = -1
MAX_QUICK_ROUNDS, MAX_ROUNDS = 8, 15
# The fit has settled when a round moves no coefficient by this many standard errors.
_QUICKLY_SETTLED, _SETTLED = 0.3, 0.15
# Each spread has a weak gamma prior, which keeps it off 0 and hardly holds it back. These are its
# mode, as a share of the SD of the parameter's own prior, and its weight in animals.
_BETWEEN_MODE, _BETWEEN_WEIGHT = 0.4, 0.5
_WITHIN_MODE, _WITHIN_WEIGHT = 0.15, 0.3
# In a round the variances take so many steps, each of at most these factors. The stand-ins were
# made for the old ones, and may have no peak under a much wider prior.
_SPREAD_STEPS, _LEAST_GROWTH, _MOST_GROWTH = 3, 0.5, 1.3
# The observed information of a small cohort is noisy, so it counts as at least this share of
# Fisher's.
LEAST_INFORMATION = 0.3
# An effect is held at 0 until its score test has this p-value, and is then freed gradually.
_FREED_AT, _HELD = 0.0455, 1e-4


@dataclass(frozen=True)
class PopulationFit:
    """An animal has slots for units, and d = slots × parameters values.

    `scores` and `information` are the gradient and the curvature of each animal's marginal
    log-likelihood in its units' `means`.
    """

    slots: Integers  # (animals, slots): the unit in each, or PADDING
    means: Floats  # (units, parameters)
    scores: Floats  # (animals, d)
    information: Floats  # (animals, d, d)
    fisher_information: Floats  # a rougher one, which is never negative
    between: Floats  # (parameters, parameters): the covariance between animals
    within: Floats  # (parameters,): the variances between one animal's units
    log_evidence: float  # summed over the histories, each given the animal's others
    converged: bool


class _Marginals(NamedTuple):
    """Each animal's marginal log-likelihood is pull · mean − ½ meanᵀ information mean."""

    pull: Floats
    information: Floats


def fit_population(
    model: Model,
    histories: Sequence[History],
    animals: Sequence[Hashable],
    terms: Sequence[Floats] = (),
) -> PopulationFit:
    """Fit a model without discrete parameters to a cohort.

    Parameters
    ----------
    model
        The learning model.
    histories
        Their conditions, one history after another, are the units.
    animals
        The animal of each history.
    terms
        For each term of the design, its (units, columns) matrix. With none, the fit is blind to
        the design. An effect that the data do not show is held at 0, so that the `scores` give a
        score test of it. Wald's test is far too liberal for a poorly identified parameter.
    """
    fit = _Fit(model, histories, animals, terms)
    for _ in range(MAX_QUICK_ROUNDS):
        if fit.improve(exact=False) < _QUICKLY_SETTLED:
            break
    fit.improve(exact=True)
    converged = any(fit.improve(exact=True) < _SETTLED for _ in range(MAX_ROUNDS - 1))
    return fit.result(converged)


def _whitened(term: Floats) -> Floats:
    """Centred columns with a variance of 1 that span the same effects, whatever their coding."""
    vectors, lengths, _ = np.linalg.svd(term - term.mean(axis=0), full_matrices=False)
    return vectors[:, lengths > 1e-9 * max(np.abs(term).max(initial=0), 1)] * np.sqrt(len(term))


def _arrange(
    histories: Sequence[History], animals: Sequence[Hashable]
) -> tuple[list[History | None], Integers]:
    """The histories by animal, padded to the same number, and each animal's slots."""
    places: dict[Hashable, list[int]] = {}
    for place, animal in enumerate(animals):
        places.setdefault(animal, []).append(place)
    sizes = [each.n_conditions for each in histories]
    firsts = np.cumsum([0, *sizes])
    most = max(map(len, places.values()))
    slots = np.full((len(places), most, max(sizes)), PADDING)
    padded: list[History | None] = []
    for row, own in zip(slots, places.values(), strict=True):
        padded += [histories[place] for place in own] + [None] * (most - len(own))
        for of_history, place in zip(row, own, strict=False):
            of_history[: sizes[place]] = range(firsts[place], firsts[place + 1])
    return padded, slots


class _Fit:
    """The state of a fit. Coefficients run over the design's columns, and in each over x."""

    def __init__(
        self,
        model: Model,
        histories: Sequence[History],
        animals: Sequence[Hashable],
        terms: Sequence[Floats],
    ) -> None:
        padded, slots = _arrange(histories, animals)
        n_animals, self.n_histories, n_conditions = slots.shape
        self.slots, self.correlated = slots.reshape(n_animals, -1), model.correlated
        self.likelihoods = Likelihoods(model, padded)
        prior, n = weak_prior(model), len(model.names)
        self.prior_sd = prior.precision.diagonal() ** -0.5

        blocks = [block for block in map(_whitened, terms) if block.shape[1]]
        self.columns = np.hstack([np.ones((self.slots.max() + 1, 1)), *blocks])
        self.design = np.array([np.kron(rows, np.eye(n)) for rows in self.columns[self.slots]])
        ends = np.cumsum([1, *(block.shape[1] for block in blocks)])
        self.effects = [np.arange(a, b) * n + j for a, b in pairwise(ends) for j in range(n)]
        self.prior_mean = np.zeros(ends[-1] * n)
        self.prior_mean[:n] = prior.mean
        self.free_variance = np.tile(self.prior_sd**2, ends[-1])
        self.prior_variance = self.free_variance.copy()
        self.prior_variance[n:] *= _HELD
        self.coefficients = self.prior_mean

        self.to_animal = np.tile(np.eye(n), (self.slots.shape[1], 1))
        self.between = np.diag((_BETWEEN_MODE * self.prior_sd) ** 2)
        self.within = (_WITHIN_MODE * self.prior_sd) ** 2 * (self.slots.shape[1] > 1)
        starts = [
            highest_mode(model, each.choices, prior, NO_COVARIANCE).x if each else prior.mean
            for each in padded
        ]
        self.centres = np.tile(starts, n_conditions)
        self.rounds = self.exact_rounds = 0
        self.log_evidence = np.nan

    @property
    def covariance(self) -> Floats:
        """Of an animal's d values about their means."""
        shared = self.to_animal @ self.between @ self.to_animal.T
        return shared + np.diag(self.to_animal @ self.within)

    def improve(self, *, exact: bool) -> float:
        """One round. Returns how far the coefficients moved, in standard errors."""
        self._renew_stand_ins(exact)
        start = self.coefficients
        fisher = self._total(self._marginals(self.fisher, self.fisher_pull).information)
        fisher += np.diag(1e-6 / self.free_variance)
        freed = False
        for step in range(_SPREAD_STEPS + 1):
            marginals = self._marginals(self.curvature, self.pull)
            information = at_least(self._total(marginals.information), LEAST_INFORMATION, fisher)
            scores = self._scores(marginals)
            pull = np.einsum("ndp,nd->p", self.design, scores) + information @ self.coefficients
            if exact and not step:
                freed = self._free_an_effect(information, pull)
            uncertainty = inv(information + np.diag(1 / self.prior_variance))
            move = uncertainty @ (pull + self.prior_mean / self.prior_variance) - start
            longest = np.abs(self.design @ move).max() if self.rounds else 0
            self.coefficients = start + move / max(1, longest)
            if step < _SPREAD_STEPS:
                self._update_spreads(marginals, uncertainty)
        modes = self.design @ self.coefficients + self._scores(marginals) @ self.covariance
        shift = modes.reshape(self.centres.shape) - self.centres
        self.centres = self.centres + shift / np.maximum(1, np.abs(shift).max(1, keepdims=True))
        self.rounds += 1
        errors = np.sqrt(inv(information + np.diag(1 / self.free_variance)).diagonal())
        return np.inf if freed else float(np.abs((self.coefficients - start) / errors).max())

    def result(self, converged: bool) -> PopulationFit:
        marginals = self._marginals(self.curvature, self.pull)
        return PopulationFit(
            slots=self.slots,
            means=self.columns @ self.coefficients.reshape(self.columns.shape[1], -1),
            scores=self._scores(marginals),
            information=marginals.information,
            fisher_information=self._marginals(self.fisher, self.fisher_pull).information,
            between=self.between,
            within=self.within,
            log_evidence=self.log_evidence,
            converged=converged,
        )

    def _renew_stand_ins(self, exact: bool) -> None:
        self.quadratics: Quadratics
        if exact:
            self.quadratics, evidence = self.likelihoods.over_posteriors(
                self.centres, *self._history_priors(), self.quadratics, first=not self.exact_rounds
            )
            self.log_evidence, self.exact_rounds = float(evidence.sum()), self.exact_rounds + 1
        else:
            self.quadratics = self.likelihoods.at_points(self.centres)
        point, gradient = (each.reshape(len(self.slots), -1) for each in self.quadratics[:2])
        self.curvature, self.fisher = (
            block_diagonal(each.reshape(len(self.slots), self.n_histories, *each.shape[1:]))
            for each in self.quadratics[2:]
        )
        if exact and self.n_histories > 1:  # Their upward curvatures could add up.
            self.curvature = at_least(self.curvature, LOWEST_CURVATURE, inv(self.covariance))
        self.pull = gradient + times(self.curvature, point)
        self.fisher_pull = gradient + times(self.fisher, point)

    def _history_priors(self) -> tuple[Floats, Floats]:
        """The precision and the pull of each history's prior, given the animal's other ones."""
        precision = inv(self.covariance)
        covariance = inv(self.fisher + precision)
        means = times(covariance, self.fisher_pull + self.design @ self.coefficients @ precision)
        own = self.quadratics.information
        posterior = inv(diagonal_blocks(covariance, self.n_histories)).reshape(own.shape)
        pull = times(posterior, means.reshape(self.centres.shape)) - self.quadratics.pull(own)
        return posterior - own, pull

    def _marginals(self, curvature: Floats, pull: Floats) -> _Marginals:
        kept = inv(np.eye(pull.shape[1]) + curvature @ self.covariance)
        return _Marginals(times(kept, pull), kept @ curvature)

    def _scores(self, marginals: _Marginals) -> Floats:
        return marginals.pull - times(marginals.information, self.design @ self.coefficients)

    def _total(self, information: Floats) -> Floats:
        """About the coefficients."""
        flat = self.design.reshape(-1, self.design.shape[2])
        return flat.T @ (information @ self.design).reshape(flat.shape)

    def _free_an_effect(self, information: Floats, pull: Floats) -> bool:
        """Widen the prior of the clearest effect that is held back.

        One at a time, because a real effect can show in another parameter until it is fitted.
        """
        covariance = inv(information + np.diag(1 / self.free_variance))
        estimates = covariance @ (pull + self.prior_mean / self.free_variance)
        candidates = []
        for own in self.effects:
            widest, precision = self.free_variance[own[0]], inv(covariance[np.ix_(own, own)])
            # What the data alone say of this effect.
            evidence = precision - np.eye(len(own)) * (1 - 1e-6) / widest
            score, variance = precision @ estimates[own], inv(evidence)
            clarity = score @ variance @ score / chdtri(len(own), _FREED_AT)
            wanted = min(variance.diagonal().mean() * (clarity**4 - 1), widest)
            if wanted > 1.5 * self.prior_variance[own[0]]:
                candidates.append((clarity, wanted, own))
        if candidates:
            _, wanted, own = max(candidates, key=lambda each: each[0])
            self.prior_variance[own] = wanted
        return bool(candidates)

    def _update_spreads(self, marginals: _Marginals, uncertainty: Floats) -> None:
        """A step toward the REML variances, at which the scores scatter as much as expected."""
        scores, explained = self._scores(marginals), marginals.information @ self.design
        seen = scores.T @ scores
        expected = (marginals.information - explained @ uncertainty @ explained.mT).sum(axis=0)
        n = len(self.between)
        root = np.linalg.cholesky(self.between)
        own, relative = self.to_animal @ root, root / (_BETWEEN_MODE * self.prior_sd)[:, None]
        above = own.T @ seen @ own + _BETWEEN_WEIGHT * np.eye(n)
        below = own.T @ expected @ own
        if not self.correlated:
            above, below = np.diag(above.diagonal()), np.diag(below.diagonal())
        scale = power(clip_eigenvalues(below, 0) + _BETWEEN_WEIGHT * relative.T @ relative, -0.5)
        growth = clip_eigenvalues(scale @ above @ scale, _LEAST_GROWTH, _MOST_GROWTH)
        self.between = root @ growth @ root.T
        if self.within.any():
            above = self.within * (seen.diagonal() @ self.to_animal) + _WITHIN_WEIGHT
            below = np.maximum(expected.diagonal() @ self.to_animal, 0)
            below = self.within * (below + _WITHIN_WEIGHT / (_WITHIN_MODE * self.prior_sd) ** 2)
            self.within = self.within * np.clip(above / below, _LEAST_GROWTH, _MOST_GROWTH)
