"""Many simulated animals at once, straight from the published equations.

Nothing here shares code with the package. Parameters are (animals, conditions) arrays on their
test scales. `condition` is (animals, trials), and so is each array that a player returns. Choice 0
is left, rich or the stimulus.
"""

import numpy as np


def expit(x):
    return 1 / (1 + np.exp(-x))


def draw_parameters(rng, traits, n_animals, n_conditions=1, drift=0.0, litter=None):
    """`traits` are means and SDs. `drift` and litters add those shares of the SD on top."""
    drawn = {}
    for name, (mean, sd) in traits.items():
        z = rng.normal(size=(n_animals, 1)) + drift * rng.normal(size=(n_animals, n_conditions))
        if litter is not None:
            z += 0.7 * rng.normal(size=(litter.max() + 1, 1))[litter]
        drawn[name] = mean + sd * z
    return drawn


def _on_trial(x, condition, t):
    animals = np.arange(len(condition))
    return {name: values[animals, condition[:, t]] for name, values in x.items()}


def play_reversal(rng, x, condition, session_trials, reverse_every=None):
    """A Q-learner at 80% against 20%. With no `reverse_every` days, 8 correct in a row reverse."""
    n, n_trials = condition.shape
    animals, q = np.arange(n), np.zeros((n, 2))
    good, run = np.zeros(n, int), np.zeros(n, int)
    choice, reward = np.empty((2, n, n_trials), np.int8)
    for t in range(n_trials):
        day, trial = divmod(t, session_trials)
        if t == 0 or (condition[:, t] != condition[:, t - 1]).any():
            p = _on_trial(x, condition, t)
            rates = expit(p["alpha_nonreward"]), expit(p["alpha_reward"])
            temperature = np.exp(p["beta"])
        if trial == 0:
            q *= expit(p["carry_over"])[:, None]
            previous = np.zeros(n)
            if reverse_every:
                good[:] = day // reverse_every % 2
        left = expit((q[:, 0] - q[:, 1]) / temperature + p["kappa"] * previous + p["side_bias"])
        side = choice[:, t] = (rng.random(n) >= left).astype(int)
        paid = reward[:, t] = rng.random(n) < np.where(side == good, 0.8, 0.2)
        q[animals, side] += np.where(paid, rates[1], rates[0]) * (paid - q[animals, side])
        previous = 1.0 - 2 * side
        if not reverse_every:
            run = np.where(side == good, run + 1, 0)
            good, run = np.where(run == 8, 1 - good, good), run % 8
    return {"choice": choice, "reward": reward}


def _stimuli(rng, n, n_trials):
    """Half of each in every block of 100."""
    blocks = np.tile(np.arange(100, dtype=np.int8) % 2, (n, n_trials // 100, 1))
    return rng.permuted(blocks, axis=2).reshape(n, n_trials)


def _answer(rng, rich, stimulus):
    response = (rng.random(len(rich)) >= rich).astype(int)
    return response, (response == stimulus) & (rng.random(len(rich)) < 0.6 - 0.4 * stimulus)


def play_reward(rng, x, n_trials):
    """The belief model of Huys et al. (2013), in one condition."""
    p = {name: values[:, 0] for name, values in x.items()}
    n = len(p["alpha"])
    animals, stimulus = np.arange(n), _stimuli(rng, n, n_trials)
    rate, worth = expit(p["alpha"]), np.exp(p["reward_sensitivity"])
    zeta = (1 + expit(p["certainty"])) / 2
    q = np.zeros((n, 2, 2))
    q[:, :, 0] = p["initial_bias"][:, None]
    choice, reward = np.empty((2, n, n_trials), np.int8)
    for t, s in enumerate(stimulus.T):
        lead = q[:, :, 0] - q[:, :, 1]
        believed = zeta * lead[animals, s] + (1 - zeta) * lead[animals, 1 - s]
        rich = expit(believed + p["instruction_sensitivity"] * (1 - 2 * s))
        a, paid = choice[:, t], reward[:, t] = _answer(rng, rich, s)
        q[animals, s, a] += rate * (worth * paid - q[animals, s, a])
    return {"choice": choice, "reward": reward, "stimulus": stimulus}


def play_compression(rng, x, scores, session_trials):
    """Bari et al. (2025), equations 1 to 3: a session for each column of `scores`."""
    p = {name: values[:, 0] for name, values in x.items()}
    n, score = len(scores), np.repeat(scores, session_trials, axis=1)
    animals, stimulus, rate = np.arange(n), _stimuli(rng, *score.shape), expit(p["alpha"])
    choice, reward = np.empty((2, *score.shape), np.int8)
    for t, s in enumerate(stimulus.T):
        if t % session_trials == 0:
            q, habit = np.zeros((n, 2, 2)), np.full(n, 0.5)
            gains = {k: 10 ** (v * score[:, t]) for k, v in p.items() if k.startswith("scaling")}
            beta = np.exp(p["inverse_temperature"]) * gains["scaling_inverse_temperature"]
            follows = expit(p["alpha_perseveration"]) * gains["scaling_perseveration"]
        odds = habit * np.exp(beta * (q[animals, s, 0] - q[animals, s, 1]))
        rich = odds / (odds + 1 - habit)
        a, paid = choice[:, t], reward[:, t] = _answer(rng, rich, s)
        q[animals, s, a] += rate * (paid - q[animals, s, a])
        habit += np.minimum(follows, 1) * (rich - habit)
    return {"choice": choice, "reward": reward, "stimulus": stimulus, "x": score}


def play_pavlovian(rng, x, n_stimuli):
    """Rupprechter's leaky learner: four sightings of each stimulus, then one decision."""
    retention, weight = expit(x["retention"]), np.exp(x["inverse_temperature"])
    shape = (len(weight), n_stimuli)
    advantage = rng.choice([*(-0.3, -0.2, -0.1, 0.1, 0.2, 0.3) * 2, 0, 0, 0], shape)
    fewest, most = np.ceil(4 * advantage.clip(0)), np.floor(4 * (1 + advantage).clip(0, 1))
    paid = rng.integers(fewest.astype(int), most.astype(int), endpoint=True)
    seen = rng.permuted(np.arange(4) < paid[..., None], axis=2)
    value = sum(seen[..., i] * retention ** (3 - i) for i in range(4)) / 4
    offer = paid / 4 - advantage
    choice, reward, watched = np.zeros((3, *shape, 5), np.int8)
    offered = np.full((*shape, 5), np.nan)
    choice[..., 4] = rng.random(shape) >= expit(weight * (value - offer))
    reward[..., :4], watched[..., :4], offered[..., 4] = seen, 1, offer
    stimulus = np.broadcast_to(np.arange(n_stimuli)[:, None] % 60, offered.shape[1:])
    played = {"choice": choice, "reward": reward, "watched": watched, "x": offered}
    played["stimulus"] = np.broadcast_to(stimulus, offered.shape)
    return {name: each.reshape(len(weight), -1) for name, each in played.items()}


def play_free_and_forced(rng, x, n_sessions):
    """Sessions of 33 free and 33 forced choices between options that pay 80% and 20%."""
    p = {name: values[:, 0] for name, values in x.items()}
    n = len(p["alpha_free"])
    order = rng.permuted(np.tile(np.arange(66), (n, n_sessions, 1)), axis=2).reshape(n, -1)
    animals, forced, v = np.arange(n), order < 33, np.zeros((n, 2))
    rates, weight = (expit(p["alpha_free"]), expit(p["alpha_forced"])), p["inverse_temperature"]
    choice, reward = np.empty((2, *order.shape), np.int8)
    for t in range(order.shape[1]):
        if t % 66 == 0:
            v *= expit(p["carry_over"])[:, None]
        free = rng.random(n) >= expit(np.exp(weight) * (v[:, 0] - v[:, 1]))
        a = choice[:, t] = np.where(forced[:, t], order[:, t] % 2, free)
        paid = reward[:, t] = rng.random(n) < 0.8 - 0.6 * a
        v[animals, a] += np.where(forced[:, t], rates[1], rates[0]) * (paid - v[animals, a])
    return {"choice": choice, "reward": reward, "watched": forced.astype(np.int8)}
