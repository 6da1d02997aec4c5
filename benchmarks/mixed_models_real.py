"""Every connection of 94 real rats by sex × stress × alcohol × age, and a sample beside R.

    RODENT_PHENO_SHARED=<folder of public data> python -m benchmarks.mixed_models_real [--quick]

The data are from the SUDMEX alcohol and stress study (github.com/JalilRT/Sudmex_alcohol_stress).
R's numbers come from running the script that a study exports, as it is, for each df method.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from behaviour.statistics.analysis import Analysis, analyse
from flows.stages.statistics.steps import run_models
from tests.behaviour.statistics.sudmex import FORMULA, read_connections

RUN_SCRIPT = """
invisible(capture.output(suppressMessages(source("analysis.R"))))
write.csv(anova_table, "r_anova.csv")
columns <- function(table) as.data.frame(table)[c("estimate", "SE", "df", "p.value")]
write.csv(do.call(rbind, lapply(unlist(contrast_tables, FALSE), columns)), "r_contrasts.csv")
"""


def gaps_from_r(rows, df):
    """The largest differences from R: relative in F, SE and df, in SEs, and absolute in p."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        found = run_models(rows, Analysis(FORMULA, df), folder)
        subprocess.run(
            ["Rscript", "-e", "eval(parse('stdin'))"],
            input=RUN_SCRIPT,
            text=True,
            cwd=folder,
            check=True,
        )
        tests, pairs = found.anova, found.contrasts
        r_tests, r_pairs = (pd.read_csv(folder / f"r_{t}.csv") for t in ("anova", "contrasts"))
    assert list(tests["term"]) == list(r_tests["term"]) and len(pairs) == len(r_pairs)
    gaps = {
        "F": (tests["statistic"] - r_tests["statistic"]) / (0.01 + r_tests["statistic"]),
        "df": tests["den.df"] / r_tests["den.df"] - 1,
        "p": tests["p.value"] - r_tests["p.value"],
        "FDR p": tests["adj.p.value"] - r_tests["adj.p.value"],
        "contrast": (pairs["estimate"] - r_pairs["estimate"]) / r_pairs["SE"],
        "SE": pairs["std.error"] / r_pairs["SE"] - 1,
        "Tukey p": pairs["adj.p.value"] - r_pairs["p.value"],
    }
    largest = {name: gap.abs().max(skipna=False) for name, gap in gaps.items()}
    return {"F tests": len(tests), "contrasts": len(pairs)} | largest


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="check that it runs")
    quick = parser.parse_args().quick
    rows = read_connections(Path(os.environ["RODENT_PHENO_SHARED"]) / "data/mri/rat-fc-sudmex")
    names = np.random.default_rng(5).permutation(rows["outcome"].unique())
    tables = analyse(
        rows[rows["outcome"].isin(names[: 20 if quick else None])], Analysis(FORMULA)
    ).tables
    models, tests = tables["models"], tables["anova"]
    print(
        f"{models['reason'].isna().sum()} of {len(models)} connections fitted, in "
        f"{rows['animal'].nunique()} rats; {models['singular'].sum()} singular; "
        f"{tests['p.value'].isna().sum()} tests missing. Passing FDR 5%:"
    )
    print((tests["adj.p.value"] < 0.05).groupby(tests["term"], sort=False).sum().to_string())
    sample = rows[rows["outcome"].isin(names[: 2 if quick else 20])]
    methods = ("kenward-roger", "satterthwaite", "containment")
    gaps = pd.DataFrame.from_dict({df: gaps_from_r(sample, df) for df in methods}, orient="index")
    print("Largest differences from R:\n" + gaps.to_string(float_format="{:.0e}".format))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
