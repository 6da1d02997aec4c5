"""The likelihood of a generalised mixed model by Laplace's approximation, and its exact gradient.

This is what lme4's glmer maximises. With η = Xβ + Au and A = ZΛ, it is
log p(y | η) − u'u/2 − log|H|/2 at the most likely u, where H = A'WA + I. H has a block for each
independent set of rows, and rows that share all their groups are summed before they enter it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from behaviour.errors import InputError
from behaviour.statistics.design import Design
from behaviour.statistics.random_effects import places_in_block
from behaviour.statistics.sandwich import indicators, products_by_cluster
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import combine, count

_MAX_MODE_STEPS = 100
_LARGEST_SLOPE = 2e-3  # About the distance from the maximum, in standard errors.


@dataclass(frozen=True)
class Distribution:
    """A canonical family, for one trial.

    `cumulant` is b(η). `moments` gives its three derivatives: the mean, the variance, and the
    variance's slope.
    """

    scale: str
    cumulant: Callable[[Array], Array]
    moments: Callable[[Array], tuple[Array, Array, Array]]


def _binomial_moments(eta: Array) -> tuple[Array, Array, Array]:
    mean = expit(eta)
    variance = mean * (1 - mean)
    return mean, variance, variance * (1 - 2 * mean)


def _poisson_moments(eta: Array) -> tuple[Array, Array, Array]:
    mean = _exp(eta)
    return mean, mean, mean


def _softplus(eta: Array) -> Array:
    return np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))


def _exp(eta: Array) -> Array:
    """A trial step of the optimiser can go far enough to overflow."""
    return np.exp(np.minimum(eta, 200))


DISTRIBUTIONS = {
    "binomial": Distribution("logit", _softplus, _binomial_moments),
    "poisson": Distribution("log", _exp, _poisson_moments),
}


@dataclass(frozen=True)
class Counts:
    """Each row's `events` in `trials` (1 for a Poisson count), and the `offset` of its η."""

    distribution: Distribution
    events: Array
    trials: Array
    offset: Array

    def log_likelihood(self, eta: Array) -> float:
        """Without the terms that do not depend on η."""
        return float(self.events @ eta - self.trials @ self.distribution.cumulant(eta))

    def at(self, eta: Array) -> tuple[Array, Array, Array]:
        """Each row's residual, its weight W, and the slope of that in η."""
        mean, variance, slope = self.distribution.moments(eta)
        return self.events - self.trials * mean, self.trials * variance, self.trials * slope


class LaplaceLikelihood:
    """A function of β on the design's basis, followed by the entries of Λ's lower triangles.

    `eta` is the linear predictor at the point that was last evaluated.
    """

    def __init__(self, design: Design, counts: Counts) -> None:
        components, self._block_of_row = design.components, design.blocks.block_of_row
        self._x, self._counts = design.fixed.basis, counts
        self._z = np.hstack([component.columns for component in components])
        self._zz = (self._z[:, :, None] * self._z[:, None, :]).reshape(len(self._z), -1)
        self._is_free = block_diag(*(np.tri(component.size) for component in components)) > 0
        self._cells = combine(len(self._z), (component.groups for component in components))
        self._members = indicators(self._cells)
        first = np.unique(self._cells, return_index=True)[1]
        places, width = places_in_block(components, self._block_of_row)
        local = np.hstack(places)[first]
        self._shape = count(self._block_of_row), width
        # Where each cell's effects are in u, and their products in H.
        self._places = self._block_of_row[first, None] * width + local
        self._pairs = self._places[:, :, None] * width + local[:, None, :]
        self._u: Array = np.zeros(self._shape)
        self.eta: Array = np.zeros(len(self._z))

    def factor(self, parameters: Array) -> Array:
        """Λ, with a block for each random term."""
        factor = np.zeros(self._is_free.shape)
        factor[self._is_free] = parameters[self._x.shape[1] :]
        return factor

    def start(self, beta: Array, sd: float) -> Array:
        """Parameters with uncorrelated random effects of this SD."""
        return np.append(beta, sd * np.eye(len(self._is_free))[self._is_free])

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        """The log-likelihood and its gradient."""
        factor = self.factor(parameters)
        fixed = self._counts.offset + self._x @ parameters[: self._x.shape[1]]
        value, curvature = self._find_modes(fixed, factor)
        residuals, weights, slopes = self._counts.at(self.eta)
        inverse = np.linalg.inv(curvature)
        of_cell = inverse.ravel()[self._pairs]
        spread = (factor @ of_cell @ factor.T).reshape(len(of_cell), -1)
        # The determinant moves with η directly, and again as the modes u follow.
        pull = -0.5 * slopes * np.einsum("ik,ik->i", self._zz, spread[self._cells])
        shift = np.einsum("jab,jb->ja", inverse, self._to_effects(pull, factor))
        by_eta = residuals + pull - weights * self._to_rows(shift, factor)
        by_factor = (
            self._summed(by_eta, self._z).T @ self._u.ravel()[self._places]
            + self._summed(residuals, self._z).T @ shift.ravel()[self._places]
            - (self._summed(weights, self._zz).reshape(of_cell.shape) @ factor @ of_cell).sum(0)
        )
        value -= 0.5 * np.linalg.slogdet(curvature)[1].sum()
        return value, np.append(by_eta @ self._x, by_factor[self._is_free])

    def information(self, parameters: Array) -> Array:
        """X'V⁻¹X of each block, for the linear model that matches this one at `parameters`."""
        self(parameters)
        factor, weights = self.factor(parameters), self._counts.at(self.eta)[1]
        mixed = np.stack([self._to_effects(weights * x, factor) for x in self._x.T], axis=2)
        direct = products_by_cluster(self._x * np.sqrt(weights)[:, None], self._block_of_row)
        return direct - mixed.mT @ np.linalg.solve(self._curvature(weights, factor), mixed)

    def _find_modes(self, fixed: Array, factor: Array) -> tuple[float, Array]:
        """Newton's method for u, from the last modes. Returns the joint log density and H."""

        def density(u: Array) -> tuple[float, Array]:
            eta = fixed + self._to_rows(u, factor)
            return self._counts.log_likelihood(eta) - 0.5 * float(np.vdot(u, u)), eta

        value, self.eta = density(self._u)
        for _ in range(_MAX_MODE_STEPS):
            residuals, weights, _ = self._counts.at(self.eta)
            curvature = self._curvature(weights, factor)
            slope = self._to_effects(residuals, factor) - self._u
            step = np.linalg.solve(curvature, slope[:, :, None])[:, :, 0]
            if np.abs(step).max() < 1e-9:
                break
            while (tried := density(self._u + step))[0] < value - 1e-12 * abs(value):
                step /= 2
            self._u, (value, self.eta) = self._u + step, tried
        return value, curvature

    def _curvature(self, weights: Array, factor: Array) -> Array:
        n_blocks, width = self._shape
        of_cell = factor.T @ self._summed(weights, self._zz).reshape(self._pairs.shape) @ factor
        sums = np.bincount(self._pairs.ravel(), of_cell.ravel(), n_blocks * width**2)
        return sums.reshape(n_blocks, width, width) + np.eye(width)

    def _summed(self, weights: Array, columns: Array) -> Array:
        """The weighted sum of the columns in each cell."""
        return self._members @ (weights[:, None] * columns)

    def _to_effects(self, values: Array, factor: Array) -> Array:
        """A' times a value for each row."""
        of_cell = self._summed(values, self._z) @ factor
        sums = np.bincount(self._places.ravel(), of_cell.ravel(), self._u.size)
        return sums.reshape(self._shape).astype(float, copy=False)

    def _to_rows(self, u: Array, factor: Array) -> Array:
        """A times a value for each effect."""
        return np.einsum("ik,ik->i", self._z, (u.ravel()[self._places] @ factor.T)[self._cells])


def maximise(likelihood: LaplaceLikelihood, start: Array) -> Array:
    """The parameters at the maximum, by BFGS in units of about one standard error."""
    from scipy.optimize import minimize

    information = likelihood.information(start)
    n_fixed = information.shape[1]
    units = block_diag(
        np.linalg.cholesky(np.linalg.inv(information.sum(axis=0))),
        np.eye(len(start) - n_fixed) * 0.5 / np.sqrt(max(len(information), 8)),
    )

    def loss(point: Array) -> tuple[float, Array]:
        value, gradient = likelihood(start + units @ point)
        return -value, -gradient @ units

    found = minimize(loss, np.zeros(len(start)), jac=True, method="BFGS", tol=1e-5)
    if not np.abs(found.jac).max() < _LARGEST_SLOPE:
        raise InputError(
            "The variances cannot be estimated: the fit did not converge. The random part asks "
            "more than the data can tell; simplify it."
        )
    return start + units @ found.x


def wald_covariance(likelihood: LaplaceLikelihood, parameters: Array, root: Array) -> Array:
    """glmer's covariance of β, from the curvature in all the parameters.

    `root` times its transpose is roughly that covariance, and sets the size of the steps.
    """
    steps = 1e-3 * block_diag(root, 0.1 * np.eye(len(parameters) - len(root)))
    changes = [likelihood(parameters - s)[1] - likelihood(parameters + s)[1] for s in steps.T]
    curvature = np.array(changes) @ steps / 2
    covariance = steps @ np.linalg.pinv((curvature + curvature.T) / 2, hermitian=True) @ steps.T
    return covariance[: len(root), : len(root)]
