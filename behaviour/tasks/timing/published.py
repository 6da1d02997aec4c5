"""The numbers that Harhen and Bornstein (2023) print, beside a simulation's."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from behaviour.errors import InputError
from behaviour.tasks.timing.comparisons import comparisons, regressions
from behaviour.tasks.timing.settings import PAPER_GROUPS, PAPER_RICHNESS
from behaviour.tasks.timing.simulation import Simulation

CONTROL, UNPREDICTABLE = PAPER_GROUPS
CLOSE = 0.2
SIGNIFICANT = 0.05
# An estimate that has no test counts as an effect if it is over this share of the printed one.
SLIGHT = 0.1


class Printed(NamedTuple):
    """`p` is the p-value of our estimate, or None for a level, which has no direction."""

    figure: str
    quantity: str
    paper: float
    ours: float
    p: float | None = None
    paper_found_effect: bool = True

    @property
    def verdict(self) -> str:
        if math.isnan(self.ours):
            return "not simulated"
        found = self.p is not None and (
            abs(self.ours / self.paper) > SLIGHT if math.isnan(self.p) else self.p < SIGNIFICANT
        )
        if not self.paper_found_effect:
            return "not reproduced" if found else "no effect in either"
        if abs(self.ours / self.paper - 1) <= CLOSE and (found or self.p is None):
            return f"within {CLOSE:.0%}"
        return "direction only" if found and self.ours * self.paper > 0 else "not reproduced"


_EFFECT_SIZES = (
    ("3", "imprecision", "Imprecision", 1.19),
    ("5", "positive_error", "Error on rewarded trials", 1.78),
    ("5", "negative_error", "Error on omissions", 0.88),
    ("6", "peak_step", "Step at which value peaks", -3.92),
    ("6", "value_before_reward", "Value at step 26", -3.66),
    ("6", "value_after_reward", "Value at step 32", 3.73),
    ("6", "peak_step_sd", "SD of the peak's step", 3.39),
    ("7", "test_positive_error", "Later error on reward", -0.32),
    ("7", "test_negative_error", "Later error on omission", -1.74),
)
_LEVELS = (
    ("value_at_cue", "Value at the cue", CONTROL, 0.43, 0.022),
    ("value_before_reward", "Value at step 26", CONTROL, 0.71, 0.075),
    ("value_before_reward", "Value at step 26", UNPREDICTABLE, 0.48, 0.048),
    ("value_after_reward", "Value at step 32", CONTROL, 0.059, 0.078),
    ("value_after_reward", "Value at step 32", UNPREDICTABLE, 0.29, 0.045),
    ("peak_step_sd", "SD of the peak's step", CONTROL, 1.50, None),
    ("peak_step_sd", "SD of the peak's step", UNPREDICTABLE, 10.49, None),
)
# t(99) against zero. At 75%, section 3.2.2 prints −6.60 for the unpredictable group.
_ASYMMETRY = {
    CONTROL: {0.25: 21.88, 0.55: 15.79, 0.75: 8.49, 0.95: 8.62},
    UNPREDICTABLE: {0.25: 9.098, 0.55: -0.46, 0.75: -5.62, 0.95: -17.72},
}
_GROUP = f"group {UNPREDICTABLE}"
# The text gives the error on rewarded trials a second coefficient of group, 0.057.
_SLOPES = {
    ("8", "test_positive_error", "Later error on reward", "reward_size"): (-0.51, 0.55, 0.43),
    ("10A", "positive_error", "Error on rewarded trials", "richness"): (-0.015, -0.90, 0.093),
    ("10B", "negative_error", "Error on omissions", "richness"): (-0.022, -0.98, 0.15),
    ("10C", "mean_value", "Mean value", "richness"): (0.0041, 0.32, 0.035),
    ("10", "imprecision", "Imprecision", "richness"): (1.04e-5, 1.47e-5, -1.91e-7),
}
_NO_EFFECT = {
    ("positive_error", _GROUP),
    ("mean_value", _GROUP),
    ("imprecision", f"{_GROUP}:richness"),
    (UNPREDICTABLE, 0.55),
}


def against_paper(simulation: Simulation) -> pd.DataFrame:
    """A row per printed number: `figure, quantity, paper, ours, verdict`."""
    if list(simulation.settings.groups) != list(PAPER_GROUPS):
        raise InputError(
            f"Only the groups {CONTROL} and {UNPREDICTABLE}, in that order, can be set beside the "
            f"paper; these are {', '.join(simulation.settings.groups)}."
        )
    tests = comparisons(simulation)
    rows = [
        *_group_results(tests[tests["richness"] == PAPER_RICHNESS]),
        *_asymmetries(tests),
        *_slopes(regressions(simulation)),
    ]
    table = pd.DataFrame(
        [(*row[:4], row.verdict) for row in rows], columns=[*Printed._fields[:4], "verdict"]
    )
    return table.sort_values(
        "figure", key=lambda f: f.str.extract(r"(\d+)")[0].astype(int), kind="stable"
    ).reset_index(drop=True)


def _row(table: pd.DataFrame, **wanted: object) -> pd.Series:
    """The first row with these values, or one of NaNs."""
    found = table[(table[list(wanted)] == pd.Series(wanted)).all(axis="columns")]
    return found.iloc[0] if len(found) else pd.Series(math.nan, table.columns)


def _group_results(tests: pd.DataFrame) -> Iterator[Printed]:
    for figure, outcome, label, d in _EFFECT_SIZES:
        ours = _row(tests, outcome=outcome, against=CONTROL)
        yield Printed(figure, f"{label}: Cohen's d", d, ours["cohens_d"], ours["p.value"])
    means = [_row(tests, outcome="imprecision", group=group)["mean"] for group in PAPER_GROUPS]
    ratio = means[1] / means[0]
    yield Printed("3", "Imprecision: ratio of the groups (printed: over 2)", 2.0, ratio)
    for outcome, label, group, mean, sd in _LEVELS:
        ours = _row(tests, outcome=outcome, group=group)
        yield Printed("6", f"{label}, {group}: mean", mean, ours["mean"])
        if sd:
            yield Printed("6", f"{label}, {group}: SD", sd, ours["sd"])


def _asymmetries(tests: pd.DataFrame) -> Iterator[Printed]:
    for group, printed in _ASYMMETRY.items():
        for richness, t in printed.items():
            ours = _row(tests, group=group, richness=richness, against="zero")
            yield Printed(
                "9" if richness == PAPER_RICHNESS else "10D",
                f"Asymmetry, {group} at {richness:.0%}: t against 0",
                t,
                ours["statistic"],
                ours["p.value"],
                (group, richness) not in _NO_EFFECT,
            )


def _slopes(fitted: pd.DataFrame) -> Iterator[Printed]:
    for (figure, outcome, label, x), printed in _SLOPES.items():
        shown = x.replace("_", " ")
        terms = {_GROUP: "group", x: shown, f"{_GROUP}:{x}": f"group × {shown}"}
        for (term, name), paper in zip(terms.items(), printed, strict=True):
            ours = _row(fitted, outcome=outcome, term=term)
            yield Printed(
                figure,
                f"{label}: coefficient of {name}",
                paper,
                ours["estimate"],
                ours["p.value"],
                (outcome, term) not in _NO_EFFECT,
            )
