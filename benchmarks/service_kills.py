"""Kills a served study at random moments while files are being uploaded, then compares its
tables with those of an undisturbed run on the same files.

    python -m benchmarks.service_kills [--kills 20] [--database postgresql+asyncpg://...]

Every other kill takes the whole service, and the rest take the run and its workers.
"""

import argparse
import itertools
import random
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from flows.stages.run import run_study
from flows.study.folder import is_running
from flows.study.intake import add_paths
from tests.flows.service.lab import RATS, Lab, session_file, small_study, wait_for


def keep_uploading(lab, acknowledged, stop):
    """As a technician would: a file that got no verdict is sent again."""
    for day, rat in itertools.product(range(1, 29), RATS):
        name, content = session_file(rat, day)
        while name not in acknowledged:
            with suppress(httpx.HTTPError):
                if any(outcome != "refused" for _, outcome in lab.upload((name, content))):
                    acknowledged[name] = content
            time.sleep(1)
        if stop.wait(6):
            return


def the_run(lab):
    for process in lab.processes():
        with suppress(psutil.Error):
            if any(word.startswith("prefect.") and "engine" in word for word in process.cmdline()):
                return [process, *process.children(recursive=True)]
    return []


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def disturb(lab, kills, acknowledged):
    chance = random.Random(8)
    wait_for(lambda: the_run(lab))
    began = time.monotonic()
    wait_for(lambda: not the_run(lab))
    # The first run may also have compiled the models.
    run_seconds = min(time.monotonic() - began, 40)
    done = locked = 0
    while done < kills:
        wait_for(lambda: the_run(lab))
        time.sleep(chance.uniform(0, run_seconds))
        victims = lab.processes() if done % 2 else the_run(lab)
        if not victims:
            run_seconds *= 0.8
            continue
        locked += is_running(lab.study)
        kill(victims)
        promised = set(acknowledged.values())
        on_disk = {path.read_bytes() for path in lab.study.raw.glob("*/*.csv")}
        lost = len(promised - on_disk)
        print(f"kill {done + 1}: {len(victims)} processes, {lost} files lost", flush=True)
        if done % 2:
            lab.process.wait()
            lab.start()
        done += 1
    print(f"{locked} of {kills} kills came while the run held the study")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--database")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study, calm = small_study(folder / "study"), small_study(folder / "calm")
        lab = Lab(
            study, folder / "home", *(["--database", options.database] * bool(options.database))
        )
        acknowledged, stop = {}, threading.Event()
        uploader = threading.Thread(
            target=keep_uploading, args=[lab, acknowledged, stop], daemon=True
        )
        lab.start()
        try:
            uploader.start()
            disturb(lab, options.kills, acknowledged)
            stop.set()
            uploader.join()
            wait_for(
                lambda: lab.is_idle() and len(study.result_table("files")) >= len(acknowledged)
            )
            print("Runs in Prefect:", ", ".join(run["state_name"] for run in lab.runs()))
        finally:
            lab.stop()
        for file, content in acknowledged.items():
            (folder / file).write_bytes(content)
        list(add_paths(calm, [folder / file for file in acknowledged]))
        run_study(calm.root)
        tables = sorted(path.name for path in calm.results.glob("*.csv"))
        differing = [
            t for t in tables if (calm.results / t).read_bytes() != (study.results / t).read_bytes()
        ]
        print(
            f"{len(acknowledged)} acknowledged, {len(study.result_table('sessions'))} in sessions"
        )
        print(f"{len(tables)} tables; those that differ from an undisturbed run's: {differing}")
        return bool(differing)


if __name__ == "__main__":
    raise SystemExit(main())
