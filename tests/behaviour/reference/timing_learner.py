"""Interval timing as one would write it with NumPy: a loop over each learner's trials and steps.

Written from the paper's equations. It shares only the settings and the rewards with the product.
It is spared what it can be: microstimuli are tabulated once, the steps before the cue are
skipped, arrays are updated in place, and only the critical period is run.
"""

import numpy as np


def tabulate(s):
    """Row k holds the microstimuli k steps after a stimulus; the lowest centre comes first."""
    rows = []
    centres = np.arange(1, s.microstimuli + 1) / s.microstimuli
    for age in range(s.steps):
        y = s.trace_decay**age
        f = np.exp(-((y - centres) ** 2) / (2 * s.basis_width**2)) / np.sqrt(2 * np.pi)
        rows.append(f * y if s.scale_by_height else f)
    return np.array(rows)


def trial_features(s, table, reward_step):
    """Row t holds the cue's microstimuli and the reward's at step t."""
    x = np.zeros((s.steps + 1, 2, s.microstimuli))
    x[s.cue_step :, 0] = table[: s.steps + 1 - s.cue_step]
    if reward_step and s.reward_microstimuli:
        x[reward_step:, 1] = table[: s.steps + 1 - reward_step]
    return x.reshape(s.steps + 1, -1)


def one_learner(s, table, reward_steps):
    """Weights, values and errors. A reward step of 0 is an omission."""
    w = np.zeros(2 * s.microstimuli)
    values, errors = np.zeros((2, len(reward_steps), s.steps + 1))
    features = {step: list(trial_features(s, table, step)) for step in set(reward_steps)}
    alpha, gamma, fading = s.learning_rate, s.discount, s.discount * s.eligibility_decay
    for trial, reward_step in enumerate(reward_steps):
        x, e, before = features[reward_step], np.zeros_like(w), 0.0
        for t in range(s.cue_step, s.steps + 1):
            value = float(w.dot(x[t]))
            delta = (t == reward_step) + gamma * value - before
            if not s.credit_present:
                w += (alpha * delta) * e
            e *= fading
            e += x[t]
            if s.credit_present:
                w += (alpha * delta) * e
            values[trial, t], errors[trial, t], before = value, delta, value
    return w, values[:, 1:], errors[:, 1:]
