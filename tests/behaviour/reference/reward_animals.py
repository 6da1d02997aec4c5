"""The reward task and its learners in plain Python, straight from the published equations.

Nothing here shares code with the package, so it can show the package's errors. A session is a
list of (stimulus, choice, reward), with 0 for rich and 1 for lean.
"""

import math
import re

import numpy as np
import pandas as pd

PAYS = (0.6, 0.2)
MODELS = ("prt-stimulus-action", "prt-belief", "prt-action", "prt-punishment")
# Mean and SD between control rats on the unbounded scale, chosen to give a log b near 0.3 and 85 to
# 90% correct. Kangas et al. print no parameter values.
RATS = {
    "alpha": ("logit", -3.0, 1.0),
    "certainty": ("logit", -0.5, 0.7),
    "reward_sensitivity": ("log", math.log(4), 0.5),
    "instruction_sensitivity": ("identity", 1.5, 0.4),
    "initial_bias": ("identity", 0.0, 0.3),
    "aversion_sensitivity": ("identity", 2.0, 0.7),
}
NATURAL = {"identity": float, "log": math.exp, "logit": lambda x: 1 / (1 + math.exp(-x))}
_ONLY_IN = {"certainty": "prt-belief", "aversion_sensitivity": "prt-punishment"}


def draw_rat(model, rng, lowered=None, by_sd=0.0):
    """Natural parameters. The one named `lowered` has its mean moved down `by_sd`."""
    return {
        name: NATURAL[scale](rng.normal(mean - (by_sd * sd if name == lowered else 0), sd))
        for name, (scale, mean, sd) in RATS.items()
        if _ONLY_IN.get(name, model) == model
    }


def draw_stimuli(rng, n_trials):
    """Half of each stimulus, shuffled until none comes six times running."""
    while True:
        order = rng.permutation(np.arange(n_trials) % 2).tolist()
        if not re.search("0{6}|1{6}", "".join(map(str, order))):
            return order


class Learner:
    """Huys et al. (2013). `q[stimulus][action]` is in log-odds, and is kept between sessions."""

    def __init__(self, model, p):
        self.p, self.zeta = p, (1 + p.get("certainty", 1)) / 2
        first = [p["initial_bias"], 0.0]
        self.q = [first, first if model == "prt-action" else first.copy()]

    def p_rich(self, stimulus):
        q, zeta = self.q, self.zeta
        weights = [zeta * q[stimulus][a] + (1 - zeta) * q[1 - stimulus][a] for a in (0, 1)]
        weights[stimulus] += self.p["instruction_sensitivity"]
        return 1 / (1 + math.exp(weights[1] - weights[0]))

    def learn(self, stimulus, choice, reward):
        worth = self.p["reward_sensitivity"] if reward else -self.p.get("aversion_sensitivity", 0)
        self.q[stimulus][choice] += self.p["alpha"] * (worth - self.q[stimulus][choice])


class BoundedLearner:
    """Bari et al. (2025), equations 1 to 3, for one session with the given score."""

    def __init__(self, p, score=0.0):
        self.alpha = p["alpha"]
        self.beta = p["inverse_temperature"] * 10 ** (
            p.get("scaling_inverse_temperature", 0) * score
        )
        rate = p["alpha_perseveration"] * 10 ** (p.get("scaling_perseveration", 0) * score)
        self.rate, self.q, self.marginal = min(rate, 1), [[0.0, 0.0], [0.0, 0.0]], [0.5, 0.5]

    def policy(self, stimulus):
        weights = [self.marginal[a] * math.exp(self.beta * self.q[stimulus][a]) for a in (0, 1)]
        return [weight / sum(weights) for weight in weights]

    def p_rich(self, stimulus):
        return self.policy(stimulus)[0]

    def learn(self, stimulus, choice, reward):
        pairs = zip(self.marginal, self.policy(stimulus), strict=True)
        self.marginal = [old + self.rate * (now - old) for old, now in pairs]
        self.q[stimulus][choice] += self.alpha * (reward - self.q[stimulus][choice])


def play(learner, rng, n_trials=100):
    session = []
    for stimulus, (u, v) in zip(
        draw_stimuli(rng, n_trials), rng.random((n_trials, 2)).tolist(), strict=True
    ):
        choice = int(u >= learner.p_rich(stimulus))
        reward = int(choice == stimulus and v < PAYS[stimulus])
        learner.learn(stimulus, choice, reward)
        session.append((stimulus, choice, reward))
    return session


def play_rat(model, p, rng, n_sessions=5):
    learner = Learner(model, p)
    return [play(learner, rng) for _ in range(n_sessions)]


def replay(learner, session):
    """The log-likelihood of a session."""
    total = 0.0
    for stimulus, choice, reward in session:
        rich = learner.p_rich(stimulus)
        total += math.log(1 - rich if choice else rich)
        learner.learn(stimulus, choice, reward)
    return total


def as_trials(sessions, animal="rat"):
    stimulus, choice, reward = np.concatenate(sessions).T
    number = np.repeat(np.arange(len(sessions)) + 1, [len(each) for each in sessions])
    labels = np.array(["rich", "lean"])
    return pd.DataFrame(
        {
            "animal": animal,
            "session_id": [f"{animal}_{each}" for each in number],
            "session": number,
            "stimulus": labels[stimulus],
            "choice": labels[choice],
            "reward": reward,
            "correct": (stimulus == choice).astype(int),
        }
    )
