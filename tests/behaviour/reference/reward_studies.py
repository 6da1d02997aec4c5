"""Simulated studies of the reward task, and empirical Bayes written a second time with SciPy."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.stats import ttest_ind

from behaviour.fitting import em
from behaviour.fitting.choices import from_arrays
from behaviour.fitting.em import fit_em, integrated_bic
from behaviour.fitting.map import to_unbounded, weak_prior
from behaviour.models.catalogue import get_model
from behaviour.tasks.reward.measures import log_b, session_measures
from behaviour.tasks.reward.simulation import Schedule, simulate_sessions
from tests.behaviour.reference import reward_animals as plain
from tests.behaviour.reference.reversal_models import hessian

AFFECTED = np.arange(32) >= 17
DEFICIT_SD = 1.46  # the paper's Cohen's d, here planted in the true values
TESTED = ("reward_sensitivity", "alpha")


def draw_study(model, seed, lowered=None):
    """Each rat's true parameters, and its sessions."""
    rng = np.random.default_rng(seed)
    truth = [plain.draw_rat(model, rng, lowered if each else None, DEFICIT_SD) for each in AFFECTED]
    return truth, [plain.play_rat(model, p, rng) for p in truth]


def as_unit(sessions, scores=None):
    stimulus, choice, reward = np.concatenate(sessions).T
    session = np.repeat(np.arange(len(sessions)), [len(each) for each in sessions])
    x = np.nan if scores is None else np.asarray(scores, dtype=float)[session]
    return from_arrays(choice, reward, session, stimulus=stimulus, x=x)


def ibics(generating, seed):
    units = [as_unit(each) for each in draw_study(generating, seed, "reward_sensitivity")[1]]
    return {name: integrated_bic(fit_em(get_model(name), units), units) for name in plain.MODELS}


def deficit_study(lowered, seed):
    """Which of the two parameters differ at p < 0.05 on their scales, and how well they return."""
    model = get_model("prt-belief")
    truth, rats = draw_study(model.name, seed, lowered)
    population = fit_em(model, [as_unit(each) for each in rats])
    true, found = (
        np.array([to_unbounded(model, each) for each in values])
        for values in (truth, [fit.estimates for fit in population.fits])
    )
    test = ttest_ind(found[~AFFECTED], found[AFFECTED])
    row = {"converged": population.converged}
    for j, name in enumerate(model.names):
        row[f"r {name}"] = np.corrcoef(true[:, j], found[:, j])[0, 1]
        if name in TESTED:
            row[name] = test.pvalue[j] < 0.05
            row[f"d {name}"] = test.statistic[j] * np.sqrt(1 / 17 + 1 / 15)
    if lowered:
        other = next(name for name in TESTED if name != lowered)
        row["only the planted one"] = row[lowered] and not row[other] and row[f"d {lowered}"] > 0
        row["only the other"] = row[other] and not row[lowered]
    cells = [np.concatenate(each)[:, :2] @ [2, 1] for each in rats]
    bias = log_b([np.bincount(each, minlength=4).reshape(2, 2) for each in cells])
    row["log b"] = ttest_ind(bias[~AFFECTED], bias[AFFECTED]).pvalue < 0.05
    return row


def log_likelihood(name, p, trials):
    alpha, gain = p.get("alpha", 0.0), p.get("reward_sensitivity", 0.0)
    loss = -p.get("aversion_sensitivity", 0.0)
    zeta, gamma = (1 + p.get("certainty", 1.0)) / 2, p["instruction_sensitivity"]
    doubt, exp, log1p = 1 - zeta, math.exp, math.log1p
    on_rich = [p["initial_bias"], 0.0]
    on_lean = on_rich if name == "prt-action" else on_rich.copy()
    views, total = ((on_rich, on_lean, gamma), (on_lean, on_rich, -gamma)), 0.0
    for stimulus, choice, reward in trials:
        q, other, z = views[stimulus]
        z += zeta * (q[0] - q[1]) + doubt * (other[0] - other[1]) if doubt else q[0] - q[1]
        if not choice:
            z = -z
        total -= z if z > 35 else log1p(exp(z))
        q[choice] += alpha * ((gain if reward else loss) - q[choice])
    return total


def scipy_em(model, rats):
    """The prior's means, the iBIC and the iterations."""
    scales = {each.name: plain.NATURAL[each.scale] for each in model.parameters}

    def fit(x, trials):
        p = {name: natural(v) for (name, natural), v in zip(scales.items(), x, strict=True)}
        return log_likelihood(model.name, p, trials)

    def cost(x, trials):
        return 0.5 * (((x - mean) / sd) ** 2).sum() - fit(x.tolist(), trials)

    mean, precision = weak_prior(model)
    sd, modes = precision.diagonal() ** -0.5, np.tile(mean, (len(rats), 1))
    within, bounds, moved, iterations = np.empty_like(modes), [(-15, 15)] * len(mean), math.inf, 0
    while moved >= em.SETTLED and iterations < em.MAX_ITERATIONS:
        for i, trials in enumerate(rats):
            modes[i] = minimize(cost, modes[i], (trials,), "L-BFGS-B", bounds=bounds).x
            curvature = hessian(lambda x, trials=trials: cost(x, trials), modes[i])
            within[i] = np.abs(np.linalg.inv(curvature).diagonal())
        before, iterations = np.concatenate([mean, sd]), iterations + 1
        mean, sd = modes.mean(axis=0), np.sqrt(modes.var(axis=0) + within.mean(axis=0))
        moved = np.abs(np.concatenate([mean, sd]) - before).max()
    shape = (len(rats), em.POSTERIOR_DRAWS + em.PRIOR_DRAWS, len(mean))
    draws = np.random.default_rng(0).normal(mean, sd, shape).tolist()
    evidence = sum(
        np.logaddexp.reduce([fit(x, trials) for x in own]) - math.log(len(own))
        for own, trials in zip(draws, rats, strict=True)
    )
    return mean, -2 * evidence + 2 * len(mean) * math.log(sum(map(len, rats))), iterations


def played(beta, perseveration, n_sessions):
    """The measures of independent sessions of 200 trials, with the same luck in every call."""
    p = {"alpha": 0.15, "alpha_perseveration": perseveration, "inverse_temperature": beta}
    schedule = Schedule(n_trials=200)
    trials = simulate_sessions("compression", p, n_sessions=n_sessions, seed=0, schedule=schedule)
    return session_measures(trials.assign(session_id=trials["session"]))
