"""A quadratic stand-in for each history's log-likelihood, which the population is fitted to.

The curvature at an animal's mode claims up to a third more information than its choices hold,
because a learning rate and a weight trade off along a curved ridge. So the stand-ins come from
importance sampling instead. By Stein's identity, the regression of the log-likelihood's gradient
on the parameters, over the posterior, gives a quadratic with the posterior's exact mean and
covariance.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from behaviour.fitting.histories import History
from behaviour.fitting.kernels.switching import bind_switching, evaluate
from behaviour.fitting.population.matrices import Floats, clip_eigenvalues, power, times
from behaviour.models.model import Model

MIN_DRAWS, DRAWS_PER_PARAMETER = 64, 4
# Draws are spread as if the choices held only this share of their information, to reach the tails.
_PROPOSAL_SHARE = 0.5
# A likelihood may curve upward, but by no more than this share of the prior's precision.
LOWEST_CURVATURE = -0.35
# Where the choices add less than this share to the prior's precision, the regression is noisy.
_WEAK = 0.15
# Of the way to a new stand-in. The whole way can swing to and fro.
_STEP = 0.75


class Quadratics(NamedTuple):
    """For each history: `gradient` · (x − `point`) − ½ (x − `point`)ᵀ `curvature` (x − `point`)."""

    point: Floats  # (histories, d)
    gradient: Floats
    curvature: Floats  # (histories, d, d)
    information: Floats  # Fisher's: a rougher `curvature`, which is never negative

    def pull(self, curvature: Floats) -> Floats:
        """The gradient at 0 of the quadratic with this curvature."""
        return self.gradient + times(curvature, self.point)


class Likelihoods:
    """A model bound to histories. Each has d = conditions × parameters values.

    All are padded to the most conditions that any has. The padding, like a history that is None,
    has a flat likelihood.
    """

    def __init__(self, model: Model, histories: Sequence[History | None]) -> None:
        present = {place: each for place, each in enumerate(histories) if each is not None}
        self.n_parameters = len(model.names)
        self.n_conditions = max(each.n_conditions for each in present.values())
        d = self.n_conditions * self.n_parameters
        self._learners = {
            place: bind_switching(model, each.choices, each.condition)
            for place, each in present.items()
        }
        # Seeded by the choices, so that no result depends on the animals' names or order.
        seeds = [zlib.crc32(each.choices["choice"].tobytes()) if each else 0 for each in histories]
        shape = (max(MIN_DRAWS, DRAWS_PER_PARAMETER * d) // 2, d)
        noise = np.array([np.random.default_rng(seed).standard_normal(shape) for seed in seeds])
        # With exactly a normal's mean and covariance, a quadratic is found without error.
        noise = noise @ power(noise.mT @ noise / shape[0], -0.5)
        self._noise = np.concatenate([noise, -noise], axis=1)

    def at_points(self, points: Floats) -> Quadratics:
        """The quick stand-ins, from the gradient and the information at one point each."""
        _, gradients, information = self._evaluate(points[:, None], np.zeros((len(points), 1)))
        return Quadratics(points, gradients[:, 0], information, information)

    def over_posteriors(
        self, centres: Floats, precision: Floats, pull: Floats, earlier: Quadratics, *, first: bool
    ) -> tuple[Quadratics, Floats]:
        """The exact stand-ins, and each history's log evidence.

        A history's log prior is `pull` · x − ½ xᵀ `precision` x, and its posterior lies around
        `centres`. Unless this is the `first` such call, the result keeps a part of `earlier`.
        """
        # From here on, the prior is a standard normal.
        root = np.linalg.cholesky(precision)
        unroot = np.linalg.inv(root)
        prior_mean, identity = times(unroot, pull), np.eye(root.shape[1])
        old = clip_eigenvalues(unroot @ earlier.curvature @ unroot.mT, LOWEST_CURVATURE)
        spread = power(identity + _PROPOSAL_SHARE * old, -0.5)
        z = centres[:, None] @ root + self._noise @ spread
        log_ratios = ((self._noise**2).sum(2) - ((z - prior_mean[:, None]) ** 2).sum(2)) / 2
        heights, gradients, information = self._evaluate(z @ unroot, log_ratios)
        weights, log_mean = _normalised(heights + log_ratios, z.shape[2])
        point, gradient, curvature = _regress(
            z, gradients @ unroot.mT, weights, unroot @ information @ unroot.mT
        )
        if not first:
            old_gradient = times(unroot, earlier.pull(earlier.curvature))
            old_gradient -= times(unroot @ earlier.curvature @ unroot.mT, point)
            gradient = _STEP * gradient + (1 - _STEP) * old_gradient
            curvature = _STEP * curvature + (1 - _STEP) * old
        curvature = root @ clip_eigenvalues(curvature, LOWEST_CURVATURE) @ root.mT
        found = Quadratics(times(unroot.mT, point), times(root, gradient), curvature, information)
        return found, log_mean + np.linalg.slogdet(spread)[1]

    def _evaluate(self, points: Floats, log_ratios: Floats) -> tuple[Floats, Floats, Floats]:
        n_histories, n_points, d = points.shape
        heights, gradients = np.zeros((n_histories, n_points)), np.zeros(points.shape)
        information = np.zeros((n_histories, d, d))
        for place, learner in self._learners.items():
            used = len(learner.unscored) * self.n_parameters
            own = points[place, :, :used].reshape(n_points, -1, self.n_parameters).copy()
            by_condition, slopes, information[place, :used, :used] = evaluate(
                learner, own, log_ratios[place]
            )
            heights[place], gradients[place, :, :used] = by_condition.sum(axis=1), slopes
        impossible = ~(np.isfinite(heights) & np.isfinite(gradients).all(axis=2))
        heights[impossible], gradients[impossible] = -1e100, 0.0
        return heights, gradients, np.nan_to_num(information, posinf=0, neginf=0)


def _normalised(log_weights: Floats, d: int) -> tuple[Floats, Floats]:
    """Weights that sum to 1, and the log of their mean before that.

    Where a few draws take all the weight, they are evened out until a regression is possible.
    """
    highest = log_weights.max(axis=1, keepdims=True)
    weights = np.exp(log_weights - highest)
    log_mean = highest[:, 0] + np.log(weights.mean(axis=1))
    for _ in range(10):
        too_few = weights.sum(axis=1) ** 2 < (d + 2) * (weights**2).sum(axis=1)
        if not too_few.any():
            break
        weights[too_few] **= 0.7
    return weights / weights.sum(axis=1, keepdims=True), log_mean


def _regress(
    z: Floats, gradients: Floats, weights: Floats, information: Floats
) -> tuple[Floats, Floats, Floats]:
    """The mean of z, the mean gradient, and minus the slope of the gradient on z."""
    weights = weights[..., None]
    point, gradient = (weights * z).sum(axis=1), (weights * gradients).sum(axis=1)
    z, gradients = z - point[:, None], gradients - gradient[:, None]
    cross, identity = (weights * z).mT @ gradients, np.eye(z.shape[2])
    slopes = np.linalg.solve((weights * z).mT @ z + 1e-10 * identity, cross)
    # Fisher's information less the regression's residual variance has the same expectation as
    # the slope. It is the steadier of the two where the choices say little.
    residual = (weights * gradients).mT @ gradients - cross.mT @ slopes
    steady, axes = np.linalg.eigh(information - residual)
    steady = np.maximum(steady, 1e-6)
    # Each entry is estimated twice. The gradient along the weaker axis has the less noise.
    sampled = -(axes.mT @ slopes @ axes) * steady[:, :, None]
    sampled = (sampled + sampled.mT) / (steady[:, :, None] + steady[:, None, :])
    weakness = 1 / (1 + (steady / _WEAK) ** 2)
    share = weakness[:, :, None] * weakness[:, None, :]
    blended = (1 - share) * sampled + share * steady[:, None] * identity
    return point, gradient, axes @ blended @ axes.mT
