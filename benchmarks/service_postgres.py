"""Runs the compose file's three commands by hand against PostgreSQL, and uploads a file.

    python -m benchmarks.service_postgres postgresql+asyncpg://USER:PASSWORD@HOST/NAME

With --small-disk FOLDER, the study is put there, and that file system is filled up for a while.
Give it a tmpfs of a few MB that holds nothing else.
"""

import argparse
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from flows.engine.record import read_record
from flows.pipelines.server import free_port
from flows.stages.run import run_study
from flows.study.intake import add_paths
from flows.web.accounts import Accounts
from tests.flows.service.lab import (
    COMMAND,
    PASSWORD,
    RATS,
    outcomes,
    session_file,
    small_study,
    wait_for,
)

LARGEST_DISK_BYTES = 100e6


def is_up(address):
    with suppress(httpx.HTTPError):
        return httpx.get(address).status_code == 200
    return False


def start_parts(stack, study, home, database):
    """The address of the pages."""
    port, prefect_port = free_port(), free_port()
    api = f"http://127.0.0.1:{prefect_port}/api"
    environment = os.environ | {
        "PREFECT_API_AUTH_STRING": f"admin:{secrets.token_hex()}",
        "RODENT_PHENO_HOME": str(home),
        "RODENT_PHENO_DATABASE": database,
    }
    web = f"http://127.0.0.1:{port}"
    parts = {
        "prefect": (["--prefect-port", str(prefect_port)], lambda: is_up(f"{api}/ready")),
        "runner": (["--prefect-api", api], (home / "runner.heartbeat").exists),
        "web": (["--prefect-api", api, "--port", str(port)], lambda: is_up(f"{web}/health")),
    }
    for part, (options, is_healthy) in parts.items():
        command = [COMMAND, "serve", study.root, "--only", part, *options]
        stack.callback(stack.enter_context(subprocess.Popen(command, env=environment)).terminate)
        wait_for(is_healthy)
        print(f"{part} is healthy")
    return web


def fill_disk(disk, upload):
    """One file arrives just before the disk is full, so that its run fails, and one after."""
    print("Before the disk is full:", upload(session_file("R01", 2)))
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))
    print("While it is full:", upload(session_file("R02", 2)))
    time.sleep(60)
    (disk / "filler").unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database")
    parser.add_argument("--small-disk", type=Path)
    options = parser.parse_args()
    disk = options.small_disk
    if disk and shutil.disk_usage(disk).total > LARGEST_DISK_BYTES:
        parser.error("--small-disk is filled up, so it must be a small file system of its own.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        study, calm = small_study((disk or folder) / "study"), small_study(folder / "calm")
        web = start_parts(stack, study, folder / "home", options.database)
        Accounts(folder / "home").set_user("tester", "admin", PASSWORD)
        client = stack.enter_context(httpx.Client(base_url=web, timeout=300, follow_redirects=True))
        client.post("/login", data={"name": "tester", "password": PASSWORD})

        def upload(*files):
            answer = client.post("/studies/study/upload", files=[("files", f) for f in files])
            return answer.status_code, outcomes(answer.text)

        print(upload(*(session_file(rat, 1) for rat in RATS[:6])))
        wait_for(lambda: read_record(study))
        if disk:
            fill_disk(disk, upload)
        list(add_paths(calm, [study.raw]))
        run_study(calm.root)
        expected = {path.name: path.read_bytes() for path in calm.results.glob("*.csv")}

        def is_the_same():
            return all(
                client.get(f"/studies/study/results/{n}").content == expected[n] for n in expected
            )

        wait_for(is_the_same)
        print(f"{len(expected)} downloaded tables equal those of a run without the service")


if __name__ == "__main__":
    main()
