"""Binomial and Poisson mixed models beside lme4's glmer: the estimates, and the time taken.

    python benchmarks/generalised_models.py [--quick]

Both get the same simulated rows and formula, and glmer runs with its defaults. Our time covers
the design, the fit and the default tests; glmer's covers its fit alone. Neither covers start-up.
It fails if an estimate is more than 1% of a standard error from glmer's.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from behaviour.statistics.model import fit_model
from behaviour.statistics.tidy import anova, coefficients

GLMER = """
suppressMessages(library(lme4))
options(contrasts = c("contr.sum", "contr.poly"))
jobs <- read.csv("jobs.csv")
for (i in seq_len(nrow(jobs))) {
  d <- read.csv(paste0(i, ".csv"), stringsAsFactors = TRUE)
  used <- system.time(fit <- glmer(as.formula(jobs$formula[i]), d, jobs$family[i]))
  write.csv(cbind(coef(summary(fit)), seconds = sum(used[1:2]), logLik = c(logLik(fit))),
            paste0(i, "-glmer.csv"))
}
"""
# Animals, rows for each, family and formula.
CASES = (
    (24, 200, "binomial", "correct ~ drug * trial + (1 | animal)"),
    (24, 200, "binomial", "correct ~ drug * trial + (1 + trial | animal)"),
    (48, 100, "binomial", "correct ~ drug + trial + (1 | litter / animal) + (1 | stimulus)"),
    (24, 20, "binomial", "cbind(hits, misses) ~ drug * trial + (1 | animal) + (1 | row)"),
    (24, 20, "poisson", "presses ~ drug * trial + offset(log(minutes)) + (1 | animal)"),
    (40, 2500, "binomial", "correct ~ drug * trial + (1 | animal)"),
)


def simulate(n_animals, n_rows, rng):
    animal, n = np.repeat(np.arange(n_animals), n_rows), n_animals * n_rows
    trial, stimulus = np.tile(np.linspace(0, 2, n_rows), n_animals), rng.integers(0, 10, n)
    level, slope, litter = rng.normal(0, 0.5, (3, n_animals))
    eta = level[animal] + litter[animal // 4] + rng.normal(0, 0.3, 10)[stimulus]
    eta += (0.3 + 0.2 * (animal % 2) + 0.5 * slope[animal]) * trial
    hits, minutes = rng.binomial(30, expit(eta + rng.normal(0, 0.5, n))), rng.uniform(5, 15, n)
    ids = {"animal": animal, "litter": animal // 4, "stimulus": stimulus, "row": np.arange(n)}
    return pd.DataFrame({name: np.char.add("n", v.astype(str)) for name, v in ids.items()}).assign(
        drug=np.where(animal % 2, "drug", "control"),
        trial=trial,
        correct=rng.binomial(1, expit(eta)),
        hits=hits,
        misses=30 - hits,
        minutes=minutes,
        presses=rng.poisson(minutes * np.exp(eta)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="check that it runs")
    cases = CASES[4:5] if parser.parse_args().quick else CASES
    tables = [simulate(*case[:2], np.random.default_rng(i)) for i, case in enumerate(cases)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pd.DataFrame(cases, columns=["n", "rows", "family", "formula"]).to_csv(folder / "jobs.csv")
        for i, table in enumerate(tables, 1):
            table.to_csv(folder / f"{i}.csv", index=False)
        (folder / "run.R").write_text(GLMER)
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True)
        answers = [pd.read_csv(folder / f"{i + 1}-glmer.csv") for i in range(len(cases))]
    fit_model(tables[0], cases[0][3], family=cases[0][2])  # It imports what it needs.
    print("   rows  gap in SEs  logLik gained  seconds   glmer  ratio")
    gaps = []
    for (*_, family, formula), table, theirs in zip(cases, tables, answers, strict=True):
        start = time.process_time()
        fit = fit_model(table, formula, family=family)
        anova(fit)
        seconds, peer = time.process_time() - start, theirs["seconds"][0]
        ours = coefficients(fit)["estimate"][: len(theirs)]
        gaps.append(((ours - theirs["Estimate"]) / theirs["Std. Error"]).abs().max())
        print(
            f"{len(table):7} {gaps[-1]:11.2%} {fit.log_likelihood - theirs['logLik'][0]:14.4f} "
            f"{seconds:8.2f} {peer:7.2f} {peer / seconds:5.1f}×  {formula}"
        )
    return int(max(gaps) > 0.01)


if __name__ == "__main__":
    with threadpool_limits(1):
        raise SystemExit(main())
