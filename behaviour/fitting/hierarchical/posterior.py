"""A hierarchical fit's draws, and whether they can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from behaviour.fitting.hierarchical.density import Density, Likelihood
from behaviour.fitting.hierarchical.libraries import Chain, effective_size, r_hat
from behaviour.fitting.hierarchical.standardise import Guess, build_frame
from behaviour.fitting.hierarchical.structure import Hierarchy
from behaviour.statistics.scales import Array

# Vehtari et al. (2021). The units' own parameters are so many that one would pass 1.01 by chance.
MAX_R_HAT, MAX_UNIT_R_HAT = 1.01, 1.05
MIN_EFFECTIVE_SIZE = 400


@dataclass(frozen=True)
class SamplingTarget:
    """What is sampled. Each call of `new_likelihood` gives one with its own scratch space."""

    hierarchy: Hierarchy
    new_likelihood: Callable[[], Likelihood]


class Draws(NamedTuple):
    """The fields of `density.State`, each with the axes (chains, draws) in front."""

    coefficients: Array
    spreads: Array
    effects: Array
    x: Array


class Diagnostics(NamedTuple):
    """The worst among the coefficients and spreads, but for `unit_r_hat`."""

    r_hat: float
    unit_r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int

    @property
    def failures(self) -> list[str]:
        """Written so that NaN, from a chain that never moved, fails too."""
        size = np.minimum(self.ess_bulk, self.ess_tail)
        checks = {
            f"R-hat is {self.r_hat:.3f}, above {MAX_R_HAT}": self.r_hat <= MAX_R_HAT,
            f"one unit's R-hat is {self.unit_r_hat:.3f}, above {MAX_UNIT_R_HAT}": (
                self.unit_r_hat <= MAX_UNIT_R_HAT
            ),
            f"the effective sample size is {size:.0f}, below {MIN_EFFECTIVE_SIZE}": (
                size >= MIN_EFFECTIVE_SIZE
            ),
            f"{self.divergences} of the draws diverged": not self.divergences,
        }
        return [failure for failure, passed in checks.items() if not passed]

    def row(self) -> dict[str, Any]:
        failures = self.failures
        return self._asdict() | {"converged": not failures, "reason": "; ".join(failures) or None}


@dataclass(frozen=True)
class Posterior:
    """`chains` are in the coordinates that `guess` defines."""

    target: SamplingTarget
    guess: Guess
    chains: Chain

    @cached_property
    def density(self) -> Density:
        return Density(build_frame(self.target.hierarchy, self.guess), self.target.new_likelihood())

    @cached_property
    def draws(self) -> Draws:
        shape, now = self.chains.points.shape[:2], self.density.state[: len(Draws._fields)]
        draws = Draws(*(np.empty((*shape, *each.shape)) for each in now))
        for index in np.ndindex(shape):
            self.density.move_to(self.chains.points[index])
            for kept, value in zip(draws, now, strict=True):
                kept[index] = value
        return draws

    @cached_property
    def group_level(self) -> Array:
        """(chains, draws, the free coefficients and then the spreads)."""
        spreads = self.draws.spreads.reshape(*self.chains.points.shape[:2], -1)
        return np.concatenate(
            [self.draws.coefficients[..., self.target.hierarchy.free], spreads], 2
        )

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(
            float(r_hat(self.group_level).max()),
            float(r_hat(self.draws.x).max()),
            float(effective_size(self.group_level).min()),
            float(effective_size(self.group_level, "tail").min()),
            int(self.chains.diverging.sum()),
        )

    def thinned(self, limit: int) -> Draws:
        """Up to `limit` evenly spaced draws, with the chains end to end on one axis."""
        total = self.chains.log_density.size
        chosen = np.linspace(0, total - 1, min(limit, total)).round().astype(int)
        return Draws(*(each.reshape(total, *each.shape[2:])[chosen] for each in self.draws))

    def save(self, file: Path) -> None:
        """As plain arrays, in an .npz file."""
        np.savez(file, **self.guess._asdict(), **self.chains._asdict())


def load_posterior(target: SamplingTarget, file: Path) -> Posterior:
    with np.load(file) as saved:
        guess = Guess._make(saved[name] for name in Guess._fields)
        return Posterior(target, guess, Chain._make(saved[name] for name in Chain._fields))
