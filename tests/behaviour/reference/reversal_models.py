"""The models written a second time, from their equations, in NumPy and in plain Python.

The benchmarks time these, and the tests check the product against them, so they share no code
with it. A session is a list of (choice, reward), with 0 for left.
"""

import itertools
import math

import numpy as np
from scipy.optimize import minimize

POINTS = np.linspace(0.01, 0.99, 50)


def as_sessions(choices):
    pairs = list(zip(choices["choice"].tolist(), choices["reward"].tolist(), strict=True))
    starts = [*np.flatnonzero(choices["starts_session"]), len(pairs)]
    return [pairs[start:end] for start, end in itertools.pairwise(starts)]


def q_learner(p, sessions):
    """Q_left − Q_right before each choice. Parameters are numbers, or arrays that broadcast."""
    start = p.get("start_value", 0.0)
    rates = p.get("alpha_nonreward", p.get("alpha", 0)), p.get("alpha_reward", p.get("alpha", 0))
    q = [start, start]
    for session in sessions:
        q = [start + p.get("carry_over", 0) * (value - start) for value in q]
        for choice, reward in session:
            yield q[0] - q[1]
            q[choice] = q[choice] + rates[int(reward)] * (reward - q[choice])


def forgetting_learner(p, sessions):
    q = [0.0, 0.0]
    for session in sessions:
        q = [p.get("carry_over", 0) * value for value in q]
        for choice, reward in session:
            yield q[0] - q[1]
            worth = p["reward_sensitivity"] if reward else -p["aversion_sensitivity"]
            q[choice] = q[choice] + p["alpha"] * (worth - q[choice])
            q[1 - choice] = q[1 - choice] * (1 - p.get("alpha_forget", p["alpha"]))


def bayesian_learner(p, sessions):
    defaults = {"hazard": 0, "memory": 1, "prior_a": 1, "prior_b": 1, "carry_over": 0}
    hazard, memory, a, b, carry = (np.asarray(p.get(k, v))[..., None] for k, v in defaults.items())
    log_prior = (a - 1) * np.log(POINTS) + (b - 1) * np.log1p(-POINTS)
    prior = np.exp(log_prior - log_prior.max(axis=-1, keepdims=True))
    belief = prior = prior / prior.sum(axis=-1, keepdims=True)
    for session in sessions:
        belief, ones_so_far = carry * belief + (1 - carry) * prior, np.zeros(len(session) + 1)
        for t, (choice, reward) in enumerate(session, start=1):
            yield 2 * (belief @ POINTS) - 1
            evidence = (choice == 0) == (reward == 1)
            if "memory" in p:
                ones_so_far[t] = ones_so_far[t - 1] + evidence
                n = np.minimum(memory, t).astype(int)
                k = ones_so_far[t] - ones_so_far[t - n]
                belief = belief * (POINTS**k * (1 - POINTS) ** (n - k))
            else:
                belief = belief * (POINTS if evidence else 1 - POINTS)
            belief = (1 - hazard) * belief / belief.sum(axis=-1, keepdims=True) + hazard * prior


def against_choices(p, sessions):
    """The log-odds against each choice that was made."""
    learner = q_learner
    if "hazard" in p or "reward_sensitivity" in p:
        learner = bayesian_learner if "hazard" in p else forgetting_learner
    differences, beta = learner(p, sessions), p.get("beta", 1.0)
    kappa, bias = p.get("kappa", 0.0), p.get("side_bias", 0.0)
    for session in sessions:
        previous = 0
        for choice, _ in session:
            sign = 2 * choice - 1
            yield sign * next(differences) / beta + sign * (kappa * previous + bias)
            previous = -sign


def exhaustive(grids, sessions, **fixed):
    """The log-likelihood of every cell, with an axis for each parameter in `grids`."""
    p = dict(zip(grids, np.meshgrid(*grids.values(), indexing="ij", sparse=True), strict=True))
    total, term = (np.zeros([len(axis) for axis in grids.values()]) for _ in range(2))
    for log_odds in against_choices(p | fixed, sessions):
        # In place, and more than twice as fast as logaddexp. No grid's log-odds overflow.
        np.exp(log_odds, out=term)
        term += 1
        total -= np.log(term, out=term)
    return total


def first_best(grids, log_likelihoods):
    """The parameters of the first cell within 1e-8 of the best."""
    cell = np.argmax(log_likelihoods >= log_likelihoods.max() - 1e-8)
    places = np.unravel_index(cell, log_likelihoods.shape)
    return [axis[place] for axis, place in zip(grids.values(), places, strict=True)]


def log_likelihood(p, sessions):
    if "hazard" in p or "reward_sensitivity" in p:
        odds = against_choices(p, sessions)
        return -sum(z if z > 35 else math.log1p(math.exp(z)) for z in odds)
    return _q_log_likelihood(p, sessions)


def _q_log_likelihood(p, sessions):
    """One tight loop, as a careful user would write it."""
    loss, win = (
        p.get("alpha_nonreward", p.get("alpha", 0)),
        p.get("alpha_reward", p.get("alpha", 0)),
    )
    weight, kappa, bias = 1 / p.get("beta", 1), p.get("kappa", 0.0), p.get("side_bias", 0.0)
    carry, exp, log1p = p.get("carry_over", 0.0), math.exp, math.log1p
    left = right = total = 0.0
    for session in sessions:
        left, right, habit = carry * left, carry * right, bias
        for choice, reward in session:
            z = weight * (left - right) + habit
            if choice:
                right += (win if reward else loss) * (reward - right)
                habit = bias - kappa
            else:
                left += (win if reward else loss) * (reward - left)
                habit, z = bias + kappa, -z
            total -= z if z > 35 else log1p(exp(z))
    return total


NATURAL = {"identity": float, "log": math.exp, "logit": lambda x: 1 / (1 + math.exp(-x))}


def negative_log_posterior(x, scales, sessions, mean, precision):
    p = {
        name: NATURAL[scale](v) for (name, scale), v in zip(scales.items(), x.tolist(), strict=True)
    }
    offset = x - mean
    return 0.5 * offset @ precision @ offset - log_likelihood(p, sessions)


def scipy_map(scales, sessions, mean, precision, start=None):
    """One run of L-BFGS-B, from the prior's mean unless `start` is given."""
    return minimize(
        negative_log_posterior,
        mean if start is None else start,
        args=(scales, sessions, mean, precision),
        method="L-BFGS-B",
        bounds=[(-15, 15)] * len(mean),
    )


def hessian(function, x, step=1e-4):
    shifts = step * np.eye(len(x))
    here, moved = function(x), [function(x + shift) for shift in shifts]
    matrix = np.empty((len(x), len(x)))
    for j, k in zip(*np.tril_indices(len(x)), strict=True):
        both = function(x + shifts[j] + shifts[k])
        matrix[j, k] = matrix[k, j] = (both - moved[j] - moved[k] + here) / step**2
    return matrix


def scipy_em(scales, units, mean, covariance, settled=1e-3):
    """The population's mean and covariance, and each unit's mode. Runs start at the last mode."""
    modes = np.tile(mean, (len(units), 1))
    while True:
        prior, spreads = (mean, np.linalg.inv(covariance)), []
        for i, sessions in enumerate(units):
            modes[i] = scipy_map(scales, sessions, *prior, start=modes[i]).x
            curvature = hessian(
                lambda x, s=sessions, prior=prior: negative_log_posterior(x, scales, s, *prior),
                modes[i],
            )
            spreads.append(np.linalg.inv(curvature))
        before = np.concatenate([mean, np.sqrt(covariance.diagonal())])
        mean, covariance = modes.mean(axis=0), np.cov(modes.T, bias=True) + np.mean(spreads, axis=0)
        if np.abs(np.concatenate([mean, np.sqrt(covariance.diagonal())]) - before).max() < settled:
            return mean, covariance, modes
