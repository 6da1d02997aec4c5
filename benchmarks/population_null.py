"""False positives, recovery and coverage of the tests of parameters in the population's mean.

    python -m benchmarks.population_null [--only NAME ...] [--studies N] [--cache FOLDER]

The animals share no code with the fit. For speed, each study goes straight to the functions that
`behaviour.fit` and a study call for their tests. `--estimates` tests the animals' own estimates
instead, fitted apart by `map` in reversal learning and by `em` in the other tasks.
"""

import argparse
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from behaviour.fitting.choices import from_arrays
from behaviour.fitting.histories import History, with_run_ins
from behaviour.fitting.methods import fit_all
from behaviour.fitting.units import Unit
from behaviour.modelling.population import population_values
from behaviour.models.catalogue import get_model
from behaviour.models.parameters import to_scale
from behaviour.statistics.formula import parse_formula
from behaviour.statistics.model import fit_model, fit_outcome
from behaviour.statistics.shrinkage import find_shrinkage
from tests.behaviour.reference.cohort_studies import QUICK_RATS, Reversal, TwoGroups
from tests.behaviour.reference.reversal_animals import draw_rat, play
from tests.behaviour.reference.reversal_studies import GROUP_SIZE, NULL_SCENARIOS

BATCH = 50
FORMULA = parse_formula("dose")
# Each with its number of studies.
SCENARIOS = {
    "every-4-days": (Reversal(8, 4), 1000),
    "every-3-days": (Reversal(12, 3), 1000),
    "no-reversal": (Reversal(6, 99), 1000),
    "reward-sensitivity": (TwoGroups("prt-belief", {"reward_sensitivity": -0.73}), 1000),
    "crossover-alpha": (Reversal(12, 3, {"alpha_reward": 0.6}, drift=0.5), 400),
    "crossover-kappa": (Reversal(8, 4, {"kappa": 0.3}, drift=0.5), 400),
    "pavlovian": (TwoGroups("leaky", {"retention": -1.5}), 1000),
    "choice-value": (TwoGroups("choice-two-rates+carry", {"inverse_temperature": -0.6}), 400),
    "compression": (TwoGroups("compression-scaled", {"scaling_perseveration": 0.6}, (31, 24)), 200),
    "reward-alpha": (TwoGroups("prt-belief", {"alpha": -1.46}), 400),
    "unequal-trials": (Reversal(8, 2, treated="animals", treated_days=3, n_animals=24), 400),
    "lost-days": (Reversal(12, 3, lost=0.3), 400),
    "laser": (Reversal(4, None, {"alpha_reward": -0.8}, "trials", QUICK_RATS, drift=0.5), 400),
    "litters": (TwoGroups("prt-belief", {"reward_sensitivity": -0.73}, (18, 18), 12), 400),
}


# The scenarios of models_recovery, in which kappa is the same in both groups.
THESIS = {f"thesis-{number}": each for number, each in enumerate(NULL_SCENARIOS.values(), 1)}
SCENARIOS |= {name: (Reversal(3, None), 1000) for name in THESIS}


def thesis_units(name, rng):
    *groups, task = THESIS[name]
    return [
        Unit(
            f"{dose}{rat}",
            "timepoint",
            (),
            {"animal": f"{dose}{rat}", "dose": dose},
            np.concatenate(play(draw_rat(rng, **group), rng, **task)),
        )
        for dose, group in zip(("control", "treated"), groups, strict=True)
        for rat in range(GROUP_SIZE)
    ]


def units_of(study):
    units = []
    for animal, trials in enumerate(study):
        trials = dict(trials)
        treated, litter = trials.pop("treated"), trials.pop("litter", None)
        choices, (condition, levels) = from_arrays(**trials), pd.factorize(treated)
        days = np.unique(trials["session"])
        sessions = [choices[trials["session"] == day] for day in days]
        choices = np.concatenate(with_run_ins(sessions, np.diff(days, prepend=0) > 1))
        history = History(choices, condition) if len(levels) > 1 else None
        for code, level in enumerate(levels):
            columns = {"animal": str(animal), "dose": ("control", "treated")[level]}
            if litter is not None:
                columns["litter"] = str(litter[0])
            own = choices[condition == code]
            if history and history.switches_within_sessions:
                own = history.scoring(code)
            units.append(
                Unit(f"{animal}-{level}", "timepoint", (), columns, own, True, history, code)
            )
    return units


def tested_values(model, units, described, estimates):
    """(units, parameters) in natural units; whether the fit converged; whether of a population."""
    scales = pd.DataFrame({"parameter": model.names, "scale": [p.scale for p in model.parameters]})
    rows = described.merge(scales, how="cross").assign(value=np.nan)
    is_reversal = model.name == Reversal.model
    if estimates or (is_reversal and not any(unit.history for unit in units)):
        fits = fit_all(model, "map" if is_reversal else "em", [unit.choices for unit in units])
        own = np.array([fit.values for fit in fits])
        table = rows.assign(
            fit_id=rows["unit_id"],
            estimate=own.ravel(),
            n_trials=np.repeat([fit.n_trials for fit in fits], len(model.names)),
            **{"method": "map", "unit": "timepoint", "timepoint": None, "session": None},
        )
        if estimates or not find_shrinkage(table, FORMULA):
            return own, True, False
    values, converged = population_values(model, units, rows, FORMULA)
    return values.reshape(len(units), -1), converged, True


def run_batch(name, batch, estimates):
    """For each study, its units with the values that are tested, and how they came about."""
    scenario, _ = SCENARIOS[name]
    model, found = get_model(scenario.model), []
    rng = np.random.default_rng([zlib.crc32(name.encode()), batch])
    if name in THESIS:
        studies = (thesis_units(name, rng) for _ in range(BATCH))
    else:
        studies = map(units_of, scenario.draw(rng, BATCH))
    for units in studies:
        described = pd.DataFrame([unit.columns | {"unit_id": unit.id} for unit in units])
        values, converged, in_population = tested_values(model, units, described, estimates)
        pairs = zip(model.parameters, values.T, strict=True)
        values = {each.name: to_scale(natural, each.scale) for each, natural in pairs}
        if name in THESIS:
            values = {"kappa": values["kappa"]}
        found.append((described, values, {"converged": converged, "population": in_population}))
    return found


def differences(studies):
    """Treated less control in each study and parameter, by the default mixed model."""
    rows, designs = [], {}
    for described, values, marks in studies:
        layout = tuple(described["unit_id"])
        for name, y in values.items():
            row = {"parameter": name, **marks}
            if not np.isnan(y).any():
                if layout not in designs:
                    designs[layout] = fit_model(described.assign(y=y), "y ~ dose").design
                found = fit_outcome(designs[layout], y).inference.estimate(np.array([[0.0, -2.0]]))
                row |= dict(zip(("estimate", "error", "df"), np.ravel(found), strict=True))
            rows.append(row)
    return pd.DataFrame(rows)


def summary(name, results):
    """`missed` is the share of 95% intervals without the truth: with no effect, false positives."""
    true = results["parameter"].map(SCENARIOS[name][0].effect).astype(float).fillna(0)
    margin = stats.t.ppf(0.975, results["df"]) * results["error"]
    columns = {
        "planted": true,
        "estimate": results["estimate"],
        "missed %": 100 * ((results["estimate"] - true).abs() > margin),
        "found %": 100 * (results["estimate"].abs() > margin),
        "untested %": 100 * results["estimate"].isna(),
        "in population %": 100 * results["population"],
        "converged %": 100 * results["converged"],
    }
    groups = pd.DataFrame(columns).groupby(results["parameter"], sort=False)
    return groups.mean().assign(studies=groups.size())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--studies", type=int)
    parser.add_argument("--estimates", action="store_true")
    parser.add_argument("--cache", type=Path, help="keeps each batch, so that a run can resume")
    asked = parser.parse_args()
    for name in asked.only:
        parts = []
        for batch in range(-(-(asked.studies or SCENARIOS[name][1]) // BATCH)):
            file = asked.cache and asked.cache / f"{name}-{batch}-{asked.estimates}.pickle"
            if file and file.exists():
                parts.append(pd.read_pickle(file))
                continue
            parts.append(run_batch(name, batch, asked.estimates))
            if file:
                file.parent.mkdir(parents=True, exist_ok=True)
                pd.to_pickle(parts[-1], file)
        table = summary(name, differences(study for part in parts for study in part))
        print(f"\n{name}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
