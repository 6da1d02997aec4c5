"""Runs the demo on this machine and on a separately started Dask scheduler with two workers,
and compares every table byte for byte.

    python -m benchmarks.service_dask [--no-scans]
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from distributed import Client

from flows.demo.study import ensure_demo
from flows.pipelines.server import free_port

BIN = Path(sys.executable).parent


def start_cluster(stack, folder):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", *local, "--local-directory", folder]
    log = stack.enter_context((folder / "dask.log").open("w"))
    for command in (["scheduler", "--port", str(port), *local], worker, worker):
        process = stack.enter_context(subprocess.Popen([BIN / "dask", *command], stderr=log))
        stack.callback(process.terminate)
    client = stack.enter_context(Client(address, timeout=120))
    client.wait_for_workers(2)
    return address, client


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-scans", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        local, remote = folder / "local", folder / "dask"
        ensure_demo(local, scans=not options.no_scans)
        shutil.copytree(local, remote)
        address, client = start_cluster(stack, folder)
        with (remote / "study.toml").open("a") as settings:
            settings.write(f'\n[cluster]\ndask = "{address}"\n')
        for study in (remote, local):
            subprocess.run([BIN / "rodent-pheno", "run", study], check=True)
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
        tables = sorted({path.name for path in folder.glob("*/results/*.csv")})
        differing = [
            name
            for name in tables
            if (local / "results" / name).read_bytes() != (remote / "results" / name).read_bytes()
        ]
    print(f"Batches done by each Dask worker: {list(done.values())}")
    print(f"{len(tables)} tables; those that differ: {differing}")
    return bool(differing)


if __name__ == "__main__":
    raise SystemExit(main())
