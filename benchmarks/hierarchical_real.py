"""Hierarchical fits of public data.

    RODENT_PHENO_SHARED=<folder of public data> python -m benchmarks.hierarchical_real hddm
    ... izquierdo --model ql4 [--pool-all] [--draws N]

`hddm` sets our group means beside those of HDDM's tutorials. `izquierdo` prints the sampler's
checks on 24 rats, with parameters for each phase or, with --pool-all, for each rat.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from behaviour.fitting.choices import by_session, from_arrays
from behaviour.fitting.hierarchical.analysis import prepare
from behaviour.fitting.hierarchical.request import Sampling, Structure
from behaviour.fitting.hierarchical.summaries import posterior_tables
from behaviour.fitting.map import to_natural
from behaviour.fitting.units import make_units
from behaviour.models.catalogue import get_model
from behaviour.protocols.load import load_protocol
from behaviour.readers.sessions import read_files
from tests.behaviour.reference.reversal_animals import REAL, as_units

TUTORIALS = {
    ("cavanagh_theta_nn.csv", "ddm(start_point=0.5,contaminant=0)"): {"boundary": 2.06},
    ("cavanagh_theta_nn.csv", "ddm(start_point=0.5)"): {"boundary": 2.06},
    ("rlddm_data.csv", "rlddm(start_point=0.5)"): {
        "boundary": 1.75,
        "drift_scale": 4.16,
        "non_decision_time": 0.435,
        "alpha": 1 / (1 + np.exp(2.48)),
    },
}


def report(analysis, sampling=None):
    posterior = analysis.sample(sampling, progress=lambda news: print(" ", news, flush=True))
    tables = posterior_tables(analysis, posterior)
    print(tables["posterior_fits"].T.to_string(header=False))
    print(f"{posterior.chains.n_gradients:,} gradient evaluations")
    return posterior, tables


def hddm(folder):
    for (file, name), published in TUTORIALS.items():
        table = pd.read_csv(folder / "hddm" / file)
        learns = "feedback" in table
        model = get_model(name)
        choices = []
        for _, rows in table.groupby("subj_idx"):
            rows = rows.sort_values("split_by", kind="stable") if learns else rows
            zeros = np.zeros(len(rows), int)
            outcome = (rows["feedback"], rows["split_by"]) if learns else (zeros,)
            fields = {"response_time": rows["rt"], "instructed": zeros}
            choices.append(from_arrays(1 - rows["response"].astype(int), *outcome, **fields))
        analysis = prepare(model.configured(start_value=0.5), as_units(choices))
        posterior, tables = report(analysis)
        means = tables["posterior_means"].set_index("parameter")[
            ["estimate", "conf.low", "conf.high"]
        ]
        people = pd.DataFrame(
            to_natural(model, posterior.draws.x).mean(axis=(0, 1)), columns=model.names
        )
        means = means.assign(mean_of_people=people.mean(), tutorial=pd.Series(published))
        print(means.round(3), people.head(2).round(3), sep="\n", end="\n\n", flush=True)


def izquierdo(folder, name, pool_all, draws):
    model = get_model(name)
    found = read_files([folder / REAL["izquierdo"]], [load_protocol("izquierdo")])
    choices, conditions = by_session(found.trials, model.layout), [] if pool_all else None
    units = make_units(
        found.sessions, choices, "timepoint", factors=found.factors, conditions=conditions
    )
    _, tables = report(prepare(model, units, Structure("sex")), Sampling(draws=draws))
    numbers = ["estimate", "conf.low", "conf.high", "r_hat", "ess_bulk"]
    for table, label in (("means", "level"), ("contrasts", "contrast"), ("spreads", "level")):
        print(tables[f"posterior_{table}"][["parameter", label, *numbers]].round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["hddm", "izquierdo"])
    parser.add_argument("--model", default="ql4")
    parser.add_argument("--pool-all", action="store_true")
    parser.add_argument("--draws", type=int, default=Sampling.draws)
    asked, root = parser.parse_args(), Path(os.environ["RODENT_PHENO_SHARED"]) / "data/behaviour"
    with threadpool_limits(1):
        hddm(root) if asked.data == "hddm" else izquierdo(
            root, asked.model, asked.pool_all, asked.draws
        )
