"""Hierarchical `ql4` in NumPyro and CmdStan. It uses none of our code.

    <python with numpyro and cmdstanpy> hierarchical_peers.py numpyro|stan TASK.json DRAWS.npz

CMDSTAN must name CmdStan's folder. The CPU time that is saved leaves out compilation.
"""

import json
import resource
import shutil
import sys
import time
from pathlib import Path

import numpy as np


def numpyro_model(data):
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    left = (np.array(data["choice"]).T == 1).astype(float)  # (trials, animals)
    reward, sd = np.array(data["reward"], float).T, np.array(data["prior_sd"])
    previous = np.vstack([np.zeros(data["N"]), 2 * left[:-1] - 1])

    def model():
        mu = numpyro.sample("mu", dist.Normal(np.array(data["prior_mean"]), sd))
        sigma = numpyro.sample("sigma", dist.HalfNormal(sd))
        z = numpyro.sample("z", dist.Normal().expand([4, data["N"]]))
        x = mu[:, None] + sigma[:, None] * z
        rate = reward * jax.nn.sigmoid(x[0]) + (1 - reward) * jax.nn.sigmoid(x[1])

        def learn(q, trial):
            rate, left, reward = trial
            moved = rate * left * (reward - q[0]), rate * (1 - left) * (reward - q[1])
            return (q[0] + moved[0], q[1] + moved[1]), q[0] - q[1]

        start = (jnp.zeros(data["N"]), jnp.zeros(data["N"]))
        difference = jax.lax.scan(learn, start, (rate, left, reward))[1]
        log_odds = difference * jnp.exp(-x[2]) + x[3] * previous
        numpyro.sample("left", dist.Bernoulli(logits=log_odds), obs=left)

    return model


def run_numpyro(data, chains, tune, draws, _folder):
    import jax
    import numpyro
    from numpyro.infer import NUTS

    numpyro.enable_x64()
    kernel = NUTS(numpyro_model(data))
    states = [kernel.init(jax.random.PRNGKey(c), tune, None, (), {}) for c in range(chains)]

    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, (state.z, state.diverging, state.num_steps)

    whole = jax.jit(lambda state: jax.lax.scan(step, state, length=tune + draws)[1])
    compiled, started = whole.lower(states[0]).compile(), time.process_time()
    runs = jax.block_until_ready([compiled(state) for state in states])
    seconds = time.process_time() - started
    mu, log_sigma, z = (np.array([r[0][k][tune:] for r in runs]) for k in ("mu", "sigma", "z"))
    return {
        "mu": mu,
        "sigma": np.exp(log_sigma),
        "x": mu[..., None] + np.exp(log_sigma)[..., None] * z,
        "divergences": sum(int(run[1][tune:].sum()) for run in runs),
        "gradients": sum(int(run[2].sum()) for run in runs),
        "seconds": seconds,
    }


def run_stan(data, chains, tune, draws, folder):
    from cmdstanpy import CmdStanModel

    source, copy = Path(__file__).with_name("hierarchical_ql4.stan"), folder / "ql4.stan"
    if not copy.exists() or copy.read_text() != source.read_text():
        shutil.copy(source, copy)
    model = CmdStanModel(
        stan_file=copy, stanc_options={"O1": True}, cpp_options={"STAN_NO_RANGE_CHECKS": True}
    )
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    fit = model.sample(
        data, chains=chains, parallel_chains=1, iter_warmup=tune, iter_sampling=draws, seed=1,
        save_warmup=True, show_progress=False,
    )  # fmt: skip
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    every = fit.draws(inc_warmup=True)
    return {
        name: value.reshape(chains, draws, *value.shape[1:])
        for name in ("mu", "sigma", "x")
        for value in [fit.stan_variable(name)]
    } | {
        "divergences": int(sum(fit.divergences)),
        "gradients": int(every[..., fit.column_names.index("n_leapfrog__")].sum()),
        "seconds": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
    }


if __name__ == "__main__":
    peer, task, out = sys.argv[1], json.loads(Path(sys.argv[2]).read_text()), Path(sys.argv[3])
    run = {"numpyro": run_numpyro, "stan": run_stan}[peer]
    np.savez(out, **run(task["data"], task["chains"], task["tune"], task["draws"], out.parent))
