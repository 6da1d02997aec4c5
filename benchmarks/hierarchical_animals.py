"""What the hierarchical benchmarks share: a run of a peer."""

import json
import subprocess
from pathlib import Path

import numpy as np


def add_peer_options(parser):
    parser.add_argument("--peer-python", required=True, help="a Python with numpyro and cmdstanpy")
    parser.add_argument("--build", type=Path, required=True, help="a folder for Stan's program")


def run_peer(asked, peer, model, choices, *, chains, tune, draws, thesis=False):
    """`hierarchical_peers.py` on animals that have equally many trials, with our priors."""
    data = {
        "N": len(choices),
        "T": len(choices[0]),
        "choice": [(each["choice"] + 1).tolist() for each in choices],
        "reward": [each["reward"].astype(int).tolist() for each in choices],
        "prior_mean": [each.prior[0] for each in model.parameters],
        "prior_sd": [each.prior[1] for each in model.parameters],
        "thesis": int(thesis),
    }
    asked.build.mkdir(parents=True, exist_ok=True)
    task, out = asked.build / "task.json", asked.build / f"{peer}.npz"
    task.write_text(json.dumps({"data": data, "chains": chains, "tune": tune, "draws": draws}))
    script = Path(__file__).with_name("hierarchical_peers.py")
    subprocess.run([asked.peer_python, script, peer, task, out], check=True)
    with np.load(out) as saved:
        return dict(saved)
