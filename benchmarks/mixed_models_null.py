"""False positives and power of the default tests, beside Kenward-Roger's.

    python benchmarks/mixed_models_null.py [PART ...] [--only TEXT] [--studies 2000] [--seed 0]

The parts are `factorial`, `designs`, `generalised` and `correlations`; unset, all are run. The
data come from plain draws here, not from the code under test. It fails if a default test has more
than 6.5% false positives.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, fdtrc
from threadpoolctl import threadpool_limits

from behaviour.errors import InputError
from behaviour.statistics.correlations import correlate
from behaviour.statistics.formula import parse_formula
from behaviour.statistics.layout import cluster_columns
from behaviour.statistics.model import design_for, fit_outcome
from behaviour.statistics.tidy import f_test

MOST_FALSE_POSITIVES = 0.065
PLANTED_ERRORS = 2.8  # An effect of this many standard errors gives a large study 80% power.


@dataclass(frozen=True)
class Scenario:
    """`draw(rng)` gives an outcome for the `rows` with no effect of `term`."""

    name: str
    rows: pd.DataFrame
    formula: str
    term: str
    draw: Callable
    family: str = "gaussian"


def normal(rows, *sources):
    """Sums sources of variance, each an SD followed by the columns that it varies by."""
    ids = [effects_index(rows, columns) for _, *columns in sources]
    return lambda rng: sum(
        np.asarray(sd) * rng.normal(size=each.max() + 1)[each]
        for (sd, *_), each in zip(sources, ids, strict=True)
    )


def effects_index(rows, columns):
    return rows.groupby(columns).ngroup().to_numpy() if columns else np.arange(len(rows))


def animals(*sizes, per=1, unit="litter"):
    """Groups of these many units, each of `per` animals."""
    group = np.repeat(list("abcd")[: len(sizes)], np.multiply(sizes, per))
    rows = pd.DataFrame({"animal": np.arange(len(group)), "group": group})
    return rows.assign(**{unit: rows["animal"] // per}) if per > 1 else rows


def repeated(rows, **columns):
    for name, values in columns.items():
        rows = rows.merge(pd.DataFrame({name: values}), how="cross")
    return rows


def factorial():
    """Sex × treatment × stress, with three sessions before and after. SDs are a session's."""
    litters, responses = (0.8, "litter"), (0.6, "animal", "stress")
    by_stress, by_sex = (0.3, "litter", "stress"), (0.8, "litter", "sex")
    for name, term, n, size, lost, sources in (
        ("4 rats a group, sessions lost", "treatment", 16, 0, 0.15, []),
        ("treatment given to 12 litters", "treatment", 48, 4, 0, [litters]),
        ("animals differ in response", "stress", 48, 0, 0, [responses]),
        ("all three, 6 litters", "treatment", 24, 4, 0.15, [litters, responses]),
        ("12 litters differ in response", "treatment:stress", 48, 4, 0, [litters, by_stress]),
        ("12 litters differ in sex effect", "sex:treatment", 48, 4, 0, [litters, by_sex]),
    ):
        animal = np.arange(n)
        litter = animal // (size or 2)
        rows = pd.DataFrame({"litter": litter, "animal": animal}).assign(
            sex=np.where(animal % 2, "male", "female"),
            treatment=np.where(litter % 2, "separated", "control"),
        )
        rows = repeated(rows, stress=["before", "after"], session=range(3))
        rows = rows[np.random.default_rng(0).random(len(rows)) >= lost]
        draw = normal(rows, (1,), (1, "animal"), *sources)
        rows = rows if size else rows.drop(columns="litter")
        yield Scenario(name, rows, "sex * treatment * stress", term, draw)


def designs():
    for sizes, ratio in (((6, 18), 3), ((6, 18), 1), ((8, 12), 1), ((6, 6, 18), 3), ((8, 8, 8), 1)):
        rows = animals(*sizes)
        draw = normal(rows, (np.where(rows["group"] == "a", ratio, 1),))
        yield Scenario(f"animals {sizes}, SD × {ratio}", rows, "group", "group", draw)
    for unit in ("cage", "litter_id"):
        rows = animals(4, 4, per=3, unit=unit)
        yield Scenario(
            f"treated by {unit}", rows, "group", "group", normal(rows, (1,), (0.7, unit))
        )
    rows = animals(6, 6, per=4).assign(
        cage=lambda t: t["animal"] // 24 * 6 + t["animal"] * 5 % 24 // 4
    )
    draw = normal(rows, (1,), (0.7, "litter"), (0.7, "cage"))
    yield Scenario("litters mixed in cages", rows, "group", "group", draw)
    for sizes, ratio in (((6, 6), 1), ((3, 3), 1), ((4, 8), 2)):
        rows = repeated(animals(*sizes, per=4), time=["pre", "post"])
        sd = np.where(rows["group"] == "a", ratio, 1)
        draw = normal(
            rows, (sd,), (sd, "animal"), (0.8 * sd, "litter"), (0.3 * sd, "litter", "time")
        )
        yield Scenario(f"litters {sizes}, SD × {ratio}", rows, "group * time", "group:time", draw)
    rows = repeated(animals(8, 8), session=range(30))
    for name, formula in (
        ("30 sessions, own speeds", "group * session"),
        ("the same, as a factor", "group * factor(session)"),
        ("the same, with (1 | animal)", "group * session + (1 | animal)"),
    ):
        yield Scenario(name, rows, formula, "group:session", learning_curves(rows))
    rows = repeated(animals(12), dose=list("0123"))
    yield Scenario("4 doses in 12 rats", rows, "dose", "dose", normal(rows, (1,), (1, "animal")))
    draw = normal(rows, (np.where(rows["dose"] == "3", 3, 1),), (1, "animal"))
    yield Scenario("the same, one SD × 3", rows, "dose", "dose", draw)
    rows = animals(6, 6, per=4).assign(weight=np.random.default_rng(0).normal(size=48))
    draw = normal(rows, (1,), (0.7, "litter"))
    yield Scenario("a covariate in 12 litters", rows, "group + weight", "weight", draw)


def learning_curves(rows):
    animal, session = rows["animal"].to_numpy(), rows["session"].to_numpy()

    def draw(rng):
        speed, ceiling = rng.lognormal(-2, 0.7, 16)[animal], rng.normal(4, 0.5, 16)[animal]
        return ceiling * (1 - np.exp(-speed * session)) + rng.normal(0, 0.5, len(rows))

    return draw


def generalised():
    for n in (12, 24):
        rats = animals(n // 2, n // 2)
        rows, formula = repeated(rats, trial=np.linspace(-1, 1, 60)), "group * trial + (1 | animal)"
        name = f"trials, {n} rats, own slopes"
        yield Scenario(name, rows, formula, "group:trial", choices(rows), "binomial")
        rows = repeated(rats, drug=["off", "on"], day=range(3))
        draw = counts(rows, normal(rows, (0.5, "animal"), (0.2, "animal", "drug")))
        name = f"overdispersed counts, {n} rats"
        yield Scenario(name, rows, "group * drug + (1 | animal)", "drug", draw, "poisson")
        name = f"one such count for each of {n}"
        yield Scenario(name, rats, "group", "group", counts(rats, lambda rng: 0), "poisson")


def choices(rows):
    level, slope = normal(rows, (0.7, "animal")), normal(rows, (0.5, "animal"))
    trial = rows["trial"].to_numpy()
    return lambda rng: rng.binomial(1, expit(0.7 + level(rng) + (0.5 + slope(rng)) * trial))


def counts(rows, log_rate):
    """Negative binomial counts about 10, with over four times a Poisson's variance."""
    return lambda rng: rng.poisson(10 * np.exp(log_rate(rng)) * rng.gamma(3, 1 / 3, len(rows)))


def fits_of(scenario, outcomes, df):
    """Each outcome's fit. One that is refused is None, and so is never significant."""
    rows, family = scenario.rows, scenario.family
    clusters, used = cluster_columns(rows, df=df), np.ones(len(rows), bool)
    design, _ = design_for(rows, parse_formula(scenario.formula), used, "design", clusters, family)
    fits = []
    for y in outcomes:
        try:
            fits.append(fit_outcome(design, y.astype(float), df=df, family=family))
        except InputError:
            print("  A fit was refused.")
    return design, fits


def planted(design, fits, term):
    """A change of the term's first coefficient that is `PLANTED_ERRORS` of its true errors."""
    column = np.flatnonzero(np.abs(design.hypotheses[term]).sum(axis=0))[0]
    error = np.std([(design.to_basis @ fit.inference.beta)[column] for fit in fits])
    return PLANTED_ERRORS * error * design.fixed.basis.T @ design.fixed.matrix[:, column]


def shifted(inference, shift):
    moved = replace(inference, beta=inference.beta + shift)
    if inference.method != "robust":
        return moved
    return replace(moved, build_fallback=lambda: shifted(inference.build_fallback(), shift))


def power(fits, term, shift):
    """A linear fit moves exactly with an added fixed effect, so none has to be made again."""
    rows = fits[0].design.hypotheses[term]
    tests = [shifted(fit.inference, shift) for fit in fits]
    return np.mean([fdtrc(len(rows), *test.f_test(rows)[::-1]) < 0.05 for test in tests])


def report(scenario, n_studies, seed):
    """Prints the scenario's row, and returns the default's most false positives in any term."""
    rng, is_linear = np.random.default_rng(seed), scenario.family == "gaussian"
    outcomes = [scenario.draw(rng) for _ in range(n_studies)]
    cells, shift, worst = [], None, 0
    for df in ("robust", "kenward-roger" if is_linear else "asymptotic"):
        design, fits = fits_of(
            scenario, outcomes if is_linear or df == "robust" else outcomes[:300], df
        )
        null = [t for t in design.hypotheses if t not in ("session", "trial")]
        shares = {t: np.mean([f_test(fit, t)[3] < 0.05 for fit in fits]) for t in null}
        least, most = min(shares.values()), max(shares.values())
        cells.append(f"{shares[scenario.term]:6.1%} ({least:5.1%} to {most:5.1%})")
        if is_linear:
            shift = planted(design, fits, scenario.term) if shift is None else shift
            cells.append(f"{power(fits, scenario.term, shift):4.0%}")
        worst = worst or most
    print(f"{scenario.name:33}{scenario.term:17}", *cells, flush=True)
    return worst


def correlations(n_studies, seed):
    """Two unrelated variables in 48 animals, whose litters and cages hold a share of variance."""
    rng, worst = np.random.default_rng(seed), 0
    rows = animals(12, per=4).assign(cage=lambda t: t["animal"] * 5 % 48 // 4)
    for shares in ({"litter": 0}, {"litter": 0.4}, {"litter": 0.7}, {"litter": 0.3, "cage": 0.4}):
        sources = [(share**0.5, name) for name, share in shares.items()]
        draw, p = normal(rows, ((1 - sum(shares.values())) ** 0.5,), *sources), []
        for _ in range(n_studies):
            pair = pd.DataFrame({"x": draw(rng), "y": draw(rng)})
            p.append([correlate(pair, animals=a)["p.value"][0] for a in (rows[[*shares]], None)])
        ours, plain = (np.array(p) < 0.05).mean(axis=0)
        print(f"Correlations, with the shares {shares}: {ours:.1%}; ignoring them {plain:.1%}")
        worst = max(worst, ours)
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = {part.__name__: part for part in (factorial, designs, generalised, correlations)}
    parser.add_argument("parts", nargs="*", choices=[[], *parts])
    parser.add_argument("--only", default="", help="run the scenarios whose names match this")
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="check that it runs")
    asked = parser.parse_args()
    n_studies, worst = 10 if asked.quick else asked.studies, []
    print("False positives of the term (and of all null terms), and power: the default, then")
    print("Kenward-Roger, or for generalised models glmer's z tests in up to 300 studies.")
    for name in asked.parts or parts:
        if name == "correlations":
            worst.append(correlations(n_studies, asked.seed))
        else:
            worst += [
                report(s, n_studies, [asked.seed, i])
                for i, s in enumerate(parts[name]())
                if re.search(asked.only, s.name)
            ]
    return int(max(worst) > MOST_FALSE_POSITIVES and not asked.quick)


if __name__ == "__main__":
    with threadpool_limits(1):
        raise SystemExit(main())
