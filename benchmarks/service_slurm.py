"""Runs a small study on SLURM, and asks for a job that SLURM must refuse.

    python -m benchmarks.service_slurm PARTITION

The scheduler listens on loopback, so this suits a cluster of one node.
"""

import sys
import tempfile
from pathlib import Path

from flows.stages.run import run_study
from tests.flows.service.lab import ANIMALS, RATS, SMALL_FITS
from tests.flows.studies import add_table, make_study, session_table

CLUSTER = """
[cluster]
dask = "slurm"
slurm_jobs = 1
slurm = {{ queue = "{}", cores = 1, memory = "3GB", walltime = "00:20:00", interface = "lo" }}
"""


def run(folder, cluster=""):
    study = make_study(folder, SMALL_FITS + cluster, ANIMALS)
    add_table(study, "a.csv", *(session_table(r, "2026-03-02", seed=int(r[1:])) for r in RATS))
    problems = run_study(folder).record.problems
    return problems, {path.name: path.read_bytes() for path in study.results.glob("*.csv")}


def main(partition):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        problems, _ = run(folder / "refused", CLUSTER.format("no-such-partition"))
        print("With a partition that is not there:", problems[0].reason)
        _, expected = run(folder / "local")
        problems, tables = run(folder / "slurm", CLUSTER.format(partition))
        assert not problems, problems
        assert tables == expected
        print(f"{len(tables)} tables from SLURM equal those of a local run")


if __name__ == "__main__":
    main(sys.argv[1])
