"""The value-learning models in plain Python, as Rupprechter (2020) prints them.

They share nothing with the product. Each yields, for one session's choices, the probability of the
first option and whether it was taken.
"""

import math


def logistic(x):
    return 1 / (1 + math.exp(-x))


def stimulus_value(name, p, outcomes):
    """Table 3.2, from the outcomes that followed one fractal."""
    if name == "pavlovian-no-learning":
        return p["initial_value"]
    if name == "bayesian":
        a, g = p["prior_rewards"], p["prior_nonrewards"]
        return (sum(outcomes) + a) / (len(outcomes) + a + g)
    if name.startswith("leaky"):
        v = 0
        for r in outcomes:
            v = p["retention"] * v + (p["reward_worth"] if name == "leaky-rho" else 1) * r
        return v / 4
    v = 0.5 if name.endswith("unbiased") else p["initial_value"]
    for r in outcomes:
        if name.startswith("rl-learning"):
            v = v + p["alpha_reward"] * (1 - v) * r - p["alpha_nonreward"] * v * (1 - r)
        else:
            v = v + p["alpha"] * (r - v)
    return v


def pavlovian(name, p, session):
    seen = {}
    for row in session.itertuples():
        if math.isnan(row.offered):
            seen.setdefault(row.stimulus, []).append(row.reward)
        elif row.choice in ("stimulus", "offer"):
            value = stimulus_value(name, p, seen[row.stimulus])
            yield (
                logistic(p["inverse_temperature"] * (value - row.offered)),
                row.choice == "stimulus",
            )


def choice_value(name, p, session):
    """Table S1 of chapter 5."""
    v, last = {"rich": 0.0, "lean": 0.0}, 0
    for row in session.itertuples():
        if row.choice not in v:
            continue
        kind = "forced" if row.forced else "free"
        if not row.forced:
            x = p.get("inverse_temperature", 1) * (v["rich"] - v["lean"]) + p.get("kappa", 0) * last
            yield logistic(x), row.choice == "rich"
            last = 1 if row.choice == "rich" else -1
        rate = p.get("alpha", p.get(f"alpha_{kind}", 0))
        v[row.choice] += rate * (p.get(f"sensitivity_{kind}", 1) * row.reward - v[row.choice])


def predictions(name, p, trials):
    follow = pavlovian if "offered" in trials else choice_value
    return [each for _, rows in trials.groupby("session") for each in follow(name, p, rows)]


def log_likelihood(name, p, trials):
    return sum(math.log(q if took else 1 - q) for q, took in predictions(name, p, trials))


# The median subject, and the SD between subjects on the unbounded scale. Retention and the inverse
# temperature are near the estimates printed for Leaky. The rest are assumed: none is printed.
POPULATION = {
    "retention": (0.93, 0.8),
    "inverse_temperature": (5.3, 0.4),
    "initial_value": (0.5, 0.8),
    "alpha": (0.3, 0.8),
    "alpha_reward": (0.4, 0.8),
    "alpha_nonreward": (0.25, 0.8),
    "reward_worth": (1.0, 0.25),
    "prior_rewards": (1.0, 0.8),
    "prior_nonrewards": (1.0, 0.8),
    "alpha_free": (0.4, 0.8),
    "alpha_forced": (0.2, 0.8),
    "sensitivity_free": (6.0, 0.4),
    "sensitivity_forced": (3.0, 0.4),
}
