"""Whether hierarchical fits are right.

    python -m benchmarks.hierarchical_checks coverage [--repeats 50] [--from-prior]
    python -m benchmarks.hierarchical_checks selection [--repeats 2]
    RODENT_PHENO_SHARED=<folder of public data> \\
        python -m benchmarks.hierarchical_checks stan --peer-python PYTHON --build FOLDER

The simulated rats are played by `reversal_animals.play`, which shares no code with the fits.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from behaviour.fitting.choices import from_arrays
from behaviour.fitting.hierarchical.analysis import prepare
from behaviour.fitting.hierarchical.comparison import assess, compare
from behaviour.fitting.hierarchical.libraries import effective_size, highest_density
from behaviour.fitting.hierarchical.request import Sampling, Structure
from behaviour.fitting.hierarchical.summaries import posterior_tables
from behaviour.fitting.tables import stack
from behaviour.models.catalogue import get_model
from benchmarks.hierarchical_animals import add_peer_options, run_peer
from tests.behaviour.reference.reversal_animals import as_units, play

QL4 = get_model("ql4")
# Logit alpha_reward, logit alpha_nonreward, log beta and kappa.
MEANS = np.array([0.0, -1.2, np.log(0.35), 0.5])
TREATMENT = np.array([0.0, 0.0, 0.3, 0.0])
LITTER_SD, ANIMAL_SD = np.array([0.3, 0.3, 0.2, 0.25]), np.array([0.5, 0.5, 0.3, 0.25])


def natural(x):
    return np.array([expit(x[0]), expit(x[1]), np.exp(x[2]), x[3]])


def played(x, rng, n_trials):
    rat = dict(zip(QL4.names, natural(x).tolist(), strict=True)) | {"side_bias": 0, "carry_over": 0}
    rat["beta"] = max(rat["beta"], 0.002)  # as good as certain, and short of an overflow
    return play(rat, rng, n_sessions=1, n_trials=n_trials, last_reversal=0)[0]


def short(seed):
    """Short runs, to afford many. Their intervals are a little noisier than the default's."""
    return Sampling(chains=2, tune=100, draws=400, retries=0, seed=seed)


def drawn_truth(rng):
    """From the documented priors, under which a right posterior covers at exactly its rate."""
    mean, sd = np.array([each.prior for each in QL4.parameters]).T
    overall, difference = rng.normal(mean, sd), rng.normal(0, sd)
    return overall - difference / 2, difference, *np.abs(rng.normal(0, sd, (2, 4)))


def one_study(seed, from_prior):
    """24 rats of 200 trials in 12 litters, half of which are treated."""
    rng, litter = np.random.default_rng(seed), np.arange(24) // 2
    means, treatment, litter_sd, animal_sd = (
        drawn_truth(rng) if from_prior else (MEANS, TREATMENT, LITTER_SD, ANIMAL_SD)
    )
    x = means + np.outer(litter % 2, treatment) + rng.normal(0, litter_sd, (12, 4))[litter]
    x += rng.normal(0, animal_sd, x.shape)
    group = np.where(litter % 2, "treated", "control")
    units = as_units([played(each, rng, 200) for each in x], litter=litter.astype(str), group=group)
    analysis = prepare(QL4, units, Structure("group"))
    posterior = analysis.sample(short(seed))
    tables = posterior_tables(analysis, posterior)

    def holds(rows, truth):
        return ((rows["conf.low"] <= truth) & (truth <= rows["conf.high"])).to_numpy()

    low, high = highest_density(posterior.draws.x)
    cells = np.column_stack([natural(means), natural(means + treatment)]).ravel()
    differences = holds(tables["posterior_contrasts"], -treatment)
    return {
        "group means": holds(tables["posterior_means"].query("term == 'group'"), cells).mean(),
        "differences": differences.mean(),
        "differences that are 0": np.nan if from_prior else differences[treatment == 0].mean(),
        "spreads": holds(tables["posterior_spreads"], np.c_[litter_sd, animal_sd].ravel()).mean(),
        "each rat": ((low <= x) & (x <= high)).mean(),
    }


def coverage(asked):
    shares = pd.DataFrame(one_study(seed, asked.from_prior) for seed in range(asked.repeats))
    print(f"Of 95% intervals in {asked.repeats} studies, the percentage that hold the truth")
    print((100 * shares.agg(["mean", "sem"]).T).dropna().round(1))


def selection(asked):
    """16 rats of 300 trials from each model, and all three models fitted to them."""
    names, rows = ("ql2", "ql3", "ql4"), []
    for seed, truth in enumerate(names * asked.repeats):
        rng = np.random.default_rng(seed)
        x = MEANS + rng.normal(0, ANIMAL_SD, (16, 4))
        x[:, 1] = x[:, 1 if truth == "ql4" else 0]
        x[:, 3] *= truth != "ql2"
        units = as_units([played(each, rng, 300) for each in x])
        analyses = [prepare(get_model(name), units) for name in names]
        tables = stack(assess(each, each.sample(short(seed))) for each in analyses)
        table = compare(tables["posterior_comparison"], tables["posterior_loo"]).set_index("model")
        others = table.drop(index=truth)
        rows.append(
            {
                "truth": truth,
                "bridge": table["probability"].idxmax(),
                "log BF": table.at[truth, "log_bayes_factor"] - others["log_bayes_factor"].max(),
                "error": table["bridge_error"].max(),
                "leave-one-out": table["elpd"].idxmax(),
                "elpd lead": table.at[truth, "elpd"] - others["elpd"].max(),
                "Pareto k": table["max_pareto_k"].max(),
            }
        )
    print(pd.DataFrame(rows).round(2).to_string())


def stan(asked):
    """hBayesDM's example file, under both sets of priors."""
    file = Path(os.environ["RODENT_PHENO_SHARED"]) / "data/behaviour/hbayesdm/prl_exampleData.txt"
    people = pd.read_csv(file, sep="\t").groupby("subjID")
    choices = [from_arrays(rows["choice"] - 1, rows["outcome"] > 0) for _, rows in people]
    for priors in ("weak", "thesis"):
        posterior = prepare(QL4, as_units(choices), Structure(priors=priors)).sample()
        size = {"chains": 4, "tune": 500, "draws": 1000}
        peer = run_peer(asked, "stan", QL4, choices, **size, thesis=priors == "thesis")
        print(priors, posterior.diagnostics, f"Stan's divergences: {peer['divergences']}")
        pairs = {
            "means and spreads": (posterior.group_level, np.dstack([peer["mu"], peer["sigma"]])),
            "each person": (posterior.draws.x, peer["x"].swapaxes(2, 3)),
        }
        for name, pair in pairs.items():
            (mean, sd), (other_mean, other_sd) = ((d.mean((0, 1)), d.std((0, 1))) for d in pair)
            error = np.sqrt(sum(d.var((0, 1)) / effective_size(d, "mean") for d in pair))
            apart, ratio = np.abs(mean - other_mean), sd / other_sd
            print(
                f"  {name}: within {(apart / sd).max():.3f} posterior SD and "
                f"{(apart / error).max():.1f} Monte Carlo errors; SDs {ratio.min():.2f} to "
                f"{ratio.max():.2f} of Stan's"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for check, repeats in ((coverage, 50), (selection, 2), (stan, None)):
        command = commands.add_parser(check.__name__)
        command.set_defaults(check=check)
        if repeats:
            command.add_argument("--repeats", type=int, default=repeats)
        else:
            add_peer_options(command)
        if check is coverage:
            command.add_argument("--from-prior", action="store_true", help="draw each truth anew")
    with threadpool_limits(1):
        arguments = parser.parse_args()
        arguments.check(arguments)
