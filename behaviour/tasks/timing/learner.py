"""One TD(λ) learner on microstimuli (Harhen and Bornstein 2023, eqs. 2-6; Ludvig et al. 2008).

Arrays over a trial's steps have step 1 in their first place.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from behaviour.errors import InputError
from behaviour.fitting.kernels.jit import kernel
from behaviour.tasks.timing.settings import Settings

Floats = NDArray[np.float64]
CUE, REWARD = 0, 1
# A trial pays 1 at most, so a value this far from zero means that learning has run away.
DIVERGED = 100.0
# Smaller heights change no result, and their products would be subnormal numbers, which are slow.
_NEGLIGIBLE = 1e-100


class Upbringing(NamedTuple):
    """What a learner meets in the critical period."""

    timing_sd: float
    due: NDArray[np.int64]  # (trials,) the step at which the reward comes, if it does
    rewarded: NDArray[np.bool_]  # (trials,)


class Learned(NamedTuple):
    weights: Floats  # (2, microstimuli): the cue's and the reward's, after the last trial
    values: Floats  # (trials, steps)
    errors: Floats  # (trials, steps)


def microstimuli(settings: Settings) -> Floats:
    """(steps, microstimuli): each one's height from a stimulus's onset on, earliest peak first."""
    trace = settings.trace_decay ** np.arange(settings.steps - settings.cue_step + 1.0)[:, None]
    centres = np.arange(settings.microstimuli, 0, -1) / settings.microstimuli
    heights = np.exp(-0.5 * ((trace - centres) / settings.basis_width) ** 2) / np.sqrt(2 * np.pi)
    if settings.scale_by_height:
        heights *= trace
    return np.where(heights < _NEGLIGIBLE, 0.0, heights)


def widths(basis: Floats, settings: Settings) -> Floats:
    """Each microstimulus's SD within a trial; NaN for one that is never active."""
    if settings.width == "height":
        return np.asarray(basis.std(axis=0))
    steps = np.arange(len(basis))[:, None]
    with np.errstate(invalid="ignore"):
        share = basis / basis.sum(axis=0)
    return np.asarray(np.sqrt((share * (steps - (share * steps).sum(axis=0)) ** 2).sum(axis=0)))


def learn(basis: Floats, upbringing: Upbringing, settings: Settings) -> Learned:
    """Go through the critical period, from weights of zero."""
    shape = len(upbringing.due), settings.steps
    learned = Learned(np.zeros((2, basis.shape[1])), np.zeros(shape), np.zeros(shape))
    _run_trials(
        basis,
        np.where(upbringing.rewarded, upbringing.due - 1, settings.steps),
        float(settings.learning_rate),
        float(settings.discount),
        float(settings.discount * settings.eligibility_decay),
        bool(settings.reward_microstimuli),
        float(settings.credit_present),
        np.zeros_like(learned.weights),
        *learned,
    )
    if not (learned.values.min() > -DIVERGED and learned.values.max() < DIVERGED):
        raise InputError(
            f"With these settings a learner's values grow past {DIVERGED:g}, though a trial pays "
            "1 at most. Lower learning_rate or microstimuli."
        )
    return learned


@kernel
def _run_trials(
    basis: Floats,
    reward_at: NDArray[np.int64],
    rate: float,
    discount: float,
    fading: float,
    reward_leaves_trace: bool,
    present: float,
    eligibility: Floats,
    weights: Floats,
    values: Floats,
    errors: Floats,
) -> None:
    n_steps, size = values.shape[1], basis.shape[1]
    cue_at = n_steps - len(basis)
    for trial in range(len(reward_at)):
        for stimulus in range(2):
            for i in range(size):
                eligibility[stimulus, i] = 0.0
        before = 0.0
        for t in range(cue_at, n_steps):
            active = 2 if reward_leaves_trace and t >= reward_at[trial] else 1
            value = 0.0
            for stimulus in range(active):
                age = np.uint64(t - (cue_at if stimulus == CUE else reward_at[trial]))
                for i in range(size):
                    value += weights[stimulus, i] * basis[age, i]
            error = (1.0 if t == reward_at[trial] else 0.0) + discount * value - before
            on_past, on_present = rate * error * (1 - present), rate * error * present
            for stimulus in range(active):
                age = np.uint64(t - (cue_at if stimulus == CUE else reward_at[trial]))
                for i in range(size):
                    past = eligibility[stimulus, i]
                    now = fading * past + basis[age, i]
                    weights[stimulus, i] += on_past * past + on_present * now
                    eligibility[stimulus, i] = now
            values[trial, t], errors[trial, t], before = value, error, value


def frozen_trial(
    basis: Floats, weights: Floats, settings: Settings, reward_size: float
) -> tuple[Floats, Floats]:
    """Values and errors, (learners, steps), on a trial after the critical period.

    `weights` is (learners, 2, microstimuli). A `reward_size` of 0 is an omission.
    """
    values = np.zeros((len(weights), settings.steps))
    values[:, settings.cue_step - 1 :] = weights[:, CUE] @ basis.T
    at = settings.test_reward_step - 1
    if reward_size:
        values[:, at:] += weights[:, REWARD] @ basis[: settings.steps - at].T
    errors = settings.discount * values
    errors[:, 1:] -= values[:, :-1]
    errors[:, at] += reward_size
    return values, errors


def extremes(
    errors: Floats, due: NDArray[np.int64] | int, rewarded: NDArray[np.bool_] | bool, how: Settings
) -> Floats:
    """The one prediction error that stands for each row of `errors`, (trials, steps)."""
    if how.extremes == "at-reward":
        return errors[np.arange(len(errors)), due - 1]
    counted = errors[:, how.cue_step - (how.extremes == "from-cue") :]
    highest, lowest = counted.max(axis=1), counted.min(axis=1)
    return np.where(highest >= -lowest if how.extremes == "largest" else rewarded, highest, lowest)
