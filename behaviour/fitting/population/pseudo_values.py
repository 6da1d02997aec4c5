"""A population fit as a pseudo-value for each unit and parameter, for a mixed model to test.

A pseudo-value is the population's mean plus the animal's score, divided by the information that a
typical animal of its group gives. Unlike an animal's estimate it is not shrunk, and a parameter
does not leak into another. A group's mean pseudo-value is the estimate of that group's mean, and
their scatter gives its sandwich error. So one mixed model of them is the population's test, with
litters, cages and small-sample degrees of freedom handled as for any other outcome.
"""

import numpy as np
from numpy.linalg import inv

from behaviour.fitting.kernels.learner import Integers
from behaviour.fitting.population.matrices import Floats, at_least, power
from behaviour.fitting.population.model import LEAST_INFORMATION, PADDING, PopulationFit

# A mean whose standard error is this many times the SD of the parameter's prior is not estimated.
_HOPELESS = 10.0
_MATCHING_STEPS = 30


def pseudo_values(fit: PopulationFit, cells: Integers, prior_sd: Floats) -> Floats:
    """(units, parameters), with NaN in a cell whose choices say nothing about the parameter.

    `cells` numbers from 0 the groups of units that are alike in the design. No two units of one
    animal may be in the same cell.
    """
    values = np.empty(fit.means.shape)
    cell_of = np.where(fit.slots == PADDING, PADDING, cells[fit.slots])
    for animals in _linked_animals(cell_of):
        slots = fit.slots[animals].ravel()
        departures = _departures(fit, animals, cell_of[animals], prior_sd)
        values[slots[slots != PADDING]] = departures.reshape(len(slots), -1)[slots != PADDING]
    return fit.means + values


def _linked_animals(cell_of: Integers) -> list[Integers]:
    """The sets of animals that share cells, directly or through others."""
    label = np.arange(len(cell_of))
    for cell in range(cell_of.max() + 1):
        if len(joined := label[(cell_of == cell).any(axis=1)]):
            label[np.isin(label, joined)] = joined.min()
    return [np.flatnonzero(label == each) for each in np.unique(label)]


def _departures(
    fit: PopulationFit, animals: Integers, cell_of: Integers, prior_sd: Floats
) -> Floats:
    """(animals, d): each of these linked animals' pseudo-values, less their means."""
    own_cells = np.unique(cell_of[cell_of != PADDING])
    members = (cell_of[:, :, None] == own_cells).astype(float)
    # In units of the priors' SDs, so that one small number is negligible for every parameter.
    to_cells = np.array([np.kron(each, np.diag(prior_sd)) for each in members])
    observed, fisher = (
        (to_cells.mT @ each[animals] @ to_cells).sum(axis=0)
        for each in (fit.information, fit.fisher_information)
    )
    fisher += 1e-6 * np.eye(len(fisher))
    information = at_least(observed, LEAST_INFORMATION, fisher)
    present = np.repeat(members.any(axis=1), len(prior_sd), axis=1)
    hopeless = inv(fisher).diagonal() > _HOPELESS**2
    covariance = _one_animals_covariance(information, present)
    scores = (fit.scores[animals, None] @ to_cells)[:, 0]
    departures = ((scores @ covariance)[:, None] @ to_cells.mT)[:, 0]
    return np.where(to_cells @ hopeless > 0, np.nan, departures)


def _one_animals_covariance(information: Floats, present: np.ndarray) -> Floats:
    """The covariance of one animal's pseudo-values at which all hold this `information`.

    `present` marks the values that each animal has. If all have all, it is n / `information`.
    """
    counts = np.sqrt(present.sum(axis=0))
    covariance = counts * inv(information) * counts[:, None]
    if present.all():
        return covariance
    patterns, repeats = np.unique(present, axis=0, return_counts=True)
    target = power(information, -0.5)
    for _ in range(_MATCHING_STEPS):
        held = np.zeros(information.shape)
        for pattern, repeat in zip(patterns, repeats, strict=True):
            own = np.ix_(pattern, pattern)
            held[own] += repeat * inv(covariance[own])
        # Scale the covariance up in the directions in which it holds too much information.
        change = target @ power(target @ held @ target, 0.5) @ inv(target)
        covariance = change @ covariance @ change.T
    return covariance
