"""Run the exported analysis.R of every analysis, and compare each p with ours.

    python benchmarks/agreement_with_r.py [STUDY ...] [--designs 60] [--seed 0] [--keep FOLDER]

Each STUDY is a folder that has been run, such as a demo. Random designs follow: with litters and
cages, lost rows, empty cells, covariates and awkward names, by every family and df method. It
needs R with lmerTest, pbkrtest and emmeans, and fails if any p differs by more than 1e-4.
"""

import argparse
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from behaviour.statistics.analysis import Analysis
from behaviour.statistics.formula import parse_formula
from behaviour.statistics.r_script import r_name
from flows.stages.statistics.steps import SCRIPT_FILE, run_correlations, run_models

TOLERANCE = 1e-4
KINDS = ("anova", "contrasts", "rank_tests", "correlations")
# One R session runs all the scripts, each as it is and in an environment of its own.
RUN_SCRIPTS = """
jobs <- read.csv("jobs.csv")
for (i in seq_len(nrow(jobs))) try({
  made <- new.env()
  script <- function() source(jobs$script[i], made, chdir = TRUE, encoding = "UTF-8")
  invisible(capture.output(suppressWarnings(suppressMessages(script()))))
  stacked <- function(found) do.call(rbind, lapply(names(found), function(outcome) {
    tables <- lapply(found[[outcome]], `[`, c("unadjusted", "p.value"))
    if (length(tables)) cbind(outcome, do.call(rbind, tables))
  }))
  made$anova <- made$anova_table
  made$contrasts <- stacked(made$contrast_tables)
  made$rank_tests <- stacked(made$rank_tables)
  for (name in c("anova", "contrasts", "rank_tests", "correlations")) {
    if (is.data.frame(made[[name]])) write.csv(made[[name]], paste0(i - 1, "-", name, ".csv"))
  }
})
"""
METHODS = (
    *[("gaussian", "robust")] * 4,
    *[("gaussian", df) for df in ("kenward-roger", "satterthwaite", "containment")],
    *[(family, df) for family in ("binomial", "poisson") for df in ("robust", "asymptotic")],
)
FORMULAS = (
    *("group", "group * sex", "group * phase", "group * sex * phase", "group + sex + weight"),
    *("0 + group", "group * batch", "sex / group", "group * scale(weight)", "group * day"),
    *("`drug (mg)` * phase", "factor(day) * group + (1 | animal)", "group * phase + log(weight)"),
)


def study_analyses(study):
    """Each analysis's name, script and tables."""
    results = study / "results"
    files = [results / f"{name}.csv" for name in KINDS]
    text = dict.fromkeys(["analysis", "outcome", "x", "y"], str)
    tables = {file.stem: pd.read_csv(file, dtype=text) for file in files if file.exists()}
    for script in sorted(results.glob(f"analyses/*/{SCRIPT_FILE}")):
        name = script.parent.name
        own = {kind: table[table["analysis"] == name] for kind, table in tables.items()}
        yield f"{study.name}: {name}", script, own


def random_animals(rng):
    n = rng.choice([12, 18, 24, 32, 40])
    size = rng.choice([2, 4])
    unit = np.arange(n) // size if rng.random() < 0.6 else np.arange(n)
    animals = pd.DataFrame(
        {
            "animal": [f"R{i}" for i in range(n)],
            "group": np.array(["control", "low", "high"])[unit % rng.choice([2, 3])],
            "sex": rng.permutation(np.resize(["female", "male"], n)),
            "drug (mg)": rng.permutation(np.resize(["none", "some", "some"], n)),
            "batch": rng.permutation(np.resize([0, 1, 1], n)),
            "weight": rng.normal(300, 30, n),
            "own": rng.normal(size=n) + rng.normal(size=n)[np.arange(n) // size],
        }
    )
    if rng.random() < 0.5:
        animals[rng.choice(["litter", "litter_id"])] = [f"L{i // size}" for i in range(n)]
    if rng.random() < 0.3:
        animals["cage"] = [f"C{(i + shift) // 2}" for shift in [rng.integers(2)] for i in range(n)]
    if rng.random() < 0.25:
        animals = animals.query("group != 'control' or sex != 'male'")
    return animals


def random_model(rng, folder):
    family, df = METHODS[rng.integers(len(METHODS))]
    text = rng.choice(FORMULAS)
    days = 4 if "phase" in text or "day" in text else rng.choice([1, 4])
    rows = random_animals(rng).merge(pd.DataFrame({"day": range(days)}), how="cross")
    rows = rows.assign(phase=np.where(rows["day"] < 2, "pre", "post"), scale="identity")
    rows = rows[rng.random(len(rows)) > rng.choice([0, 0.15])]
    if family != "gaussian" and "phase" in text:  # glmer takes minutes over a dozen random terms.
        rows = rows.drop(columns=["cage", "litter", "litter_id"], errors="ignore")
    spread = np.where(rows["group"] == "control", 1, 2)
    eta = rows["own"] + spread * rng.normal(size=len(rows)) + 0.3 * rows["day"]
    if family == "binomial":
        rows["value"] = rng.binomial(20, expit(0.4 * eta))
        rows["errors"], text = 20 - rows["value"], f"cbind(value, errors) ~ {text}"
    elif family == "poisson":
        rows["minutes"], text = rng.uniform(5, 15, len(rows)), f"{text} + offset(log(minutes))"
        rows["value"] = rng.poisson(rows["minutes"] * np.exp(0.3 * eta))
    else:
        rows["value"] = eta
    formula = replace(parse_formula(text), response=None)
    analysis = Analysis(formula, df, adjust=rng.choice(["tukey", "holm"]), family=family)
    analysis = replace(analysis, rank_tests=family == "gaussian")
    found = run_models(rows.assign(outcome="y").reset_index(drop=True), analysis, folder)
    return f"{family}, {df}: {found.formulas.get('y', text)}", found.tables


def random_correlations(rng, folder):
    animals = random_animals(rng).set_index("animal")
    values = pd.DataFrame(rng.normal(size=(len(animals), 4)), animals.index, list("abcd"))
    values = values.add(animals["own"], axis="index").mask(rng.random(values.shape) < 0.05)
    clusters = list(animals.columns.intersection(["litter", "litter_id", "cage"]))
    control = parse_formula(rng.choice(["1", "group", "sex + weight"]))
    table = run_correlations(values, None, "auto", control, animals, clusters, folder)
    return f"correlations given {control}, by {clusters}", {"correlations": table}


def random_analyses(n_designs, seed, folder):
    for index in range(n_designs):
        own = folder / f"design-{index}"
        own.mkdir(exist_ok=True)
        make = random_model if index % 8 else random_correlations
        name, tables = make(np.random.default_rng([seed, index]), own)
        if (own / SCRIPT_FILE).exists():
            yield f"{index}. {name}", own / SCRIPT_FILE, tables
        else:
            print(f"{index}. {name}\n   was refused: {tables['models']['reason'][0]}")


def term_key(term, as_in_r=str):
    """R orders an interaction's factors in its own way, and has its own spelling of odd names."""
    plain = (
        part if part.endswith(")") and " " not in part else as_in_r(part)
        for part in term.split(":")
    )
    return ":".join(sorted(plain))


def keyed(kind, table, *, is_ours):
    """Each test's unadjusted and adjusted p, under a key that is the same on both sides."""
    if kind == "anova":
        keys = [
            table["outcome"],
            table["term"].map(lambda t: term_key(t, r_name if is_ours else str)),
        ]
    elif kind != "correlations":
        keys = [table["outcome"], table.groupby("outcome").cumcount()]
    else:
        keys = [table[side] if is_ours else table[side].str[3:] for side in "xy"]
    columns = ["p.value", "adj.p.value"] if "adj.p.value" in table else ["unadjusted", "p.value"]
    return table.set_index(keys)[columns].set_axis(["p", "adjusted"], axis="columns")


def gaps(tables, prefix):
    """How far R is from each of our p-values. One that R lacks is infinitely far."""
    found = [np.empty(0)]
    for kind in KINDS:
        if len(tables.get(kind, ())):
            ours = keyed(kind, tables[kind], is_ours=True).dropna()
            theirs, path = ours * np.nan, Path(f"{prefix}-{kind}.csv")
            if path.exists():
                theirs = keyed(kind, pd.read_csv(path, dtype={"outcome": str}), is_ours=False)
            gap = (ours - theirs.reindex(ours.index)).abs().fillna(np.inf)
            found.append(gap.max(axis="columns").to_numpy())
    return np.concatenate(found)


def compare(analyses, folder):
    """A row for each analysis, with its number of tests and its largest difference in p."""
    scripts = pd.DataFrame({"script": [script.resolve() for _, script, _ in analyses]})
    scripts.to_csv(folder / "jobs.csv")
    (folder / "run.R").write_text(RUN_SCRIPTS)
    subprocess.run(["Rscript", "run.R"], cwd=folder, check=True)
    found = [gaps(tables, folder / str(i)) for i, (_, _, tables) in enumerate(analyses)]
    return pd.DataFrame(
        {"tests": map(len, found), "gap": [gap.max(initial=0) for gap in found]},
        [name for name, _, _ in analyses],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", type=Path)
    parser.add_argument("--designs", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--keep", type=Path, help="a new folder to leave the scripts and results in"
    )
    parser.add_argument("--quick", action="store_true", help="check that it runs")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = asked.keep or Path(temporary)
        folder.mkdir(exist_ok=not asked.keep)
        analyses = [analysis for study in asked.studies for analysis in study_analyses(study)]
        analyses += random_analyses(4 if asked.quick else asked.designs, asked.seed, folder)
        table = compare(analyses, folder)
    for name, row in table.iterrows():
        print(
            f"{'DIFFERS' if row.gap > TOLERANCE else '':7} {row.gap:7.0e} {row.tests:5.0f}  {name}"
        )
    agrees = table["gap"] <= TOLERANCE
    print(
        f"{agrees.sum()} of {len(table)} analyses agree, with {table['tests'].sum()} tests in all."
    )
    return int(not agrees.all())


if __name__ == "__main__":
    with threadpool_limits(1):
        raise SystemExit(main())
