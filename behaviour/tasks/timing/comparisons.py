"""The paper's tests of a simulation. They describe the model: more learners shrink any p-value."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from behaviour.tasks.timing.learner import Floats
from behaviour.tasks.timing.simulation import KEY, Simulation

RESAMPLES = 1000
# The paper prints the value at the cue, and this long before and after the mean reward time.
BEFORE_REWARD, AFTER_REWARD = 4, 2
_TEST = ["estimate", "statistic", "df", "p.value", "cohens_d", "bootstrap.p.value"]
_WITH_RICHNESS = ("positive_error", "negative_error", "imprecision", "mean_value", "asymmetry")


def outcomes(simulation: Simulation) -> pd.DataFrame:
    """The `learners` table, with the mean value at the three steps that the paper reads off."""
    settings, table = simulation.settings, simulation.learners
    due = round(settings.mean_reward_step)
    values = simulation.curves["mean_value"].to_numpy().reshape(len(table), settings.steps)
    steps = {
        "value_at_cue": settings.cue_step,
        "value_before_reward": max(due - BEFORE_REWARD, 1),
        "value_after_reward": min(due + AFTER_REWARD, settings.steps),
    }
    return table.assign(**{name: values[:, step - 1] for name, step in steps.items()})


def comparisons(simulation: Simulation) -> pd.DataFrame:
    """A row per richness, outcome and group: its mean and SD, and a t-test.

    Each group is tested against the first, and its asymmetry against zero too.
    """
    settings, table = simulation.settings, outcomes(simulation)
    reference = next(iter(settings.groups))
    random = np.random.default_rng(settings.seed)
    rows: list[dict[str, Any]] = []
    for richness, learners in table.groupby("richness", sort=False):
        for outcome in table.columns.drop(KEY):
            groups = {g: v.dropna() for g, v in learners.groupby("group", sort=False)[outcome]}
            for group, values in groups.items():
                row = {"richness": richness, "outcome": outcome, "group": group, "n": len(values)}
                row |= {"mean": values.mean(), "sd": values.std()}
                against = {} if group == reference else {reference: [values, groups[reference]]}
                against |= {"zero": [values]} if outcome == "asymmetry" else {}
                rows += [
                    row | {"against": name} | _t_test([s.to_numpy() for s in samples], random)
                    for name, samples in against.items()
                ] or [row]
    columns = ["richness", "outcome", "group", "n", "mean", "sd", "against", *_TEST]
    return pd.DataFrame(rows, columns=columns)


def _t_test(samples: list[Floats], random: np.random.Generator) -> dict[str, float]:
    """Student's test of one sample or two, and the share of resamples with the other sign."""
    df = sum(len(each) - 1 for each in samples)
    if min(map(len, samples)) < 2 or not any(np.ptp(each) for each in samples):
        return {}
    signed = list(zip((1, -1), samples, strict=False))
    estimate = sum(sign * each.mean() for sign, each in signed)
    d = estimate / np.sqrt(sum(len(each) * each.var() for each in samples) / df)
    t = d / np.sqrt(sum(1 / len(each) for each in samples))
    resampled = sum(sign * resampled_means(each, random) for sign, each in signed)
    flipped = np.mean(np.sign(resampled) != np.sign(estimate))
    return dict(zip(_TEST, (estimate, t, df, 2 * stdtr(df, -abs(t)), d, flipped), strict=True))


def resampled_means(values: Floats, random: np.random.Generator) -> Floats:
    return np.asarray(random.choice(values, (RESAMPLES, len(values))).mean(axis=1))


def regressions(simulation: Simulation) -> pd.DataFrame:
    """Least squares of outcomes on group × richness, and of the later error on group × size.

    Groups are coded against the first; richness and size are not centred. The fit on reward size
    has no tests, because a learner's rows lie on one line and are not independent.
    """
    settings, responses = simulation.settings, simulation.responses
    rows = []
    if len(settings.richness) > 1:
        for outcome in _WITH_RICHNESS:
            rows += _regress(simulation.learners, outcome, "richness", tested=True)
    if len(settings.reward_sizes) > 1:
        shown = responses[responses["richness"] == settings.main_richness]
        shown = shown.rename(columns={"positive_error": "test_positive_error"})
        rows += _regress(shown, "test_positive_error", "reward_size", tested=False)
    columns = ["outcome", "term", "estimate", "std.error", "statistic", "p.value"]
    return pd.DataFrame(rows, columns=columns)


def _regress(table: pd.DataFrame, outcome: str, x: str, *, tested: bool) -> list[dict[str, Any]]:
    others = table["group"].unique()[1:]
    table = table.dropna(subset=outcome)
    terms = {"(Intercept)": np.ones(len(table)), x: table[x]}
    for group in others:
        member = table["group"] == group
        terms |= {f"group {group}": member, f"group {group}:{x}": member * table[x]}
    design, y = np.column_stack(list(terms.values())).astype(float), table[outcome].to_numpy()
    df = len(y) - len(terms)
    if df < 1 or np.linalg.matrix_rank(design) < len(terms):
        return []
    inverse = np.linalg.pinv(design)
    estimates = inverse @ y
    variance = np.sum((y - design @ estimates) ** 2) / df if tested else np.nan
    errors = np.sqrt((variance or np.nan) * (inverse**2).sum(axis=1))
    return [
        {"outcome": outcome, "term": term, "estimate": estimate, "std.error": error}
        | {"statistic": estimate / error, "p.value": 2 * stdtr(df, -abs(estimate / error))}
        for term, estimate, error in zip(terms, estimates, errors, strict=True)
    ]
