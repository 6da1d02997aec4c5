"""CPU time per outcome for a fit, Kenward-Roger F tests, means and contrasts, beside R.

    python benchmarks/mixed_models_speed.py [--quick]

R needs lmerTest, pbkrtest and emmeans. Neither side's start-up or first call is timed, and both
use one thread. "alone" fits each outcome from its table; "shared" is how a study does it, with
one design for all its outcomes, and also makes the coefficients and diagnostics.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from behaviour.statistics.analysis import Analysis, analyse
from behaviour.statistics.formula import parse_formula
from behaviour.statistics.means import contrasts, marginal_means, parse_comparison
from behaviour.statistics.model import fit_model
from behaviour.statistics.tidy import anova

FIXED = "value ~ sex * treatment * stress"
RANDOM_PARTS = {
    "animal": "(1 | animal)",
    "litters": "(1 | litter) + (1 | animal) + (1 | animal:stress)",
}
COMPARISONS = ("sex", "stress | sex:treatment", "treatment | sex:stress", "treatment:stress | sex")
R_SCRIPT = """
suppressMessages({ library(lmerTest); library(emmeans) })
options(contrasts = c("contr.sum", "contr.poly"))
emm_options(msg.interaction = FALSE, pbkrtest.limit = Inf)
arguments <- commandArgs(TRUE)
asked <- lapply(paste("~", arguments[-1]), as.formula)
one <- function(d) suppressMessages({
  fit <- lmer(as.formula(arguments[1]), d)
  cells <- ref_grid(fit, data = d, lmer.df = "kenward-roger")  # once, for all the comparisons
  for (by in asked) { means <- emmeans(cells, by); summary(means); summary(pairs(means)) }
  anova(fit, ddf = "Kenward-Roger")[["Pr(>F)"]]
})
rows <- read.csv("rows.csv", stringsAsFactors = TRUE)
outcomes <- split(rows, rows$outcome)
invisible(one(droplevels(head(outcomes[[1]], 288))))
spent <- system.time(p <- lapply(outcomes, one))
cat(sprintf("%.12g", c((spent[[1]] + spent[[2]]) / length(outcomes), unlist(p))))
"""


def simulate(n_animals, n_outcomes, rng):
    """Litters of four, two time points, three sessions in each."""
    animal = np.repeat(np.arange(n_animals), 6)
    after = np.tile(np.repeat([0, 1], 3), n_animals)
    layout = pd.DataFrame(
        {
            "litter": [f"L{a // 4}" for a in animal],
            "animal": [f"R{a}" for a in animal],
            "sex": np.where(animal % 2, "male", "female"),
            "treatment": np.where(animal // 4 % 2, "separated", "control"),
            "stress": np.where(after, "after", "before"),
        }
    )

    def values():
        sources = (animal // 4, animal, 2 * animal + after, np.arange(len(animal)))
        return sum(rng.normal(size=groups.max() + 1)[groups] for groups in sources)

    return [layout.assign(outcome=f"y{i:03}", value=values()) for i in range(n_outcomes)]


def time_r(outcomes, formula):
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(outcomes).to_csv(Path(folder) / "rows.csv", index=False)
        (Path(folder) / "speed.R").write_text(R_SCRIPT)
        printed = subprocess.check_output(
            ["Rscript", "speed.R", formula, *COMPARISONS],
            cwd=folder,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
    seconds, *p = map(float, printed.split())
    return seconds, np.array(p)


def time_ours(outcomes, formula):
    asked = tuple(map(parse_comparison, COMPARISONS))

    def one(rows):
        fit = fit_model(rows, formula, df="kenward-roger")
        marginal_means(fit, asked)
        contrasts(fit, asked)
        return anova(fit)["p.value"]

    analysis = Analysis(parse_formula(formula), "kenward-roger", comparisons=asked)
    analyse(outcomes[0], analysis)
    table, start = pd.concat(outcomes), time.process_time()
    p = np.concatenate([one(rows) for rows in outcomes])
    middle = time.process_time()
    analyse(table, analysis)
    return (middle - start) / len(outcomes), (time.process_time() - middle) / len(outcomes), p


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="check that it runs")
    # Animals, our outcomes, and how many of those R fits.
    sizes = [(48, 4, 2)] if parser.parse_args().quick else [(48, 40, 20), (480, 20, 2)]
    print("rows  random part      R ms  alone ms  ratio  shared ms  ratio  largest gap in p")
    for n_animals, n_outcomes, n_in_r in sizes:
        outcomes = simulate(n_animals, n_outcomes, np.random.default_rng(5))
        for name, random in RANDOM_PARTS.items():
            theirs, their_p = time_r(outcomes[:n_in_r], f"{FIXED} + {random}")
            alone, shared, p = time_ours(outcomes, f"{FIXED} + {random}")
            print(
                f"{n_animals * 6:<5} {name:<12} {theirs * 1e3:8.0f} {alone * 1e3:9.1f} "
                f"{theirs / alone:6.1f} {shared * 1e3:10.1f} {theirs / shared:6.1f} "
                f"{np.abs(p[: len(their_p)] - their_p).max():17.1e}"
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
