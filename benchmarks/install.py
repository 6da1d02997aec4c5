"""Runs `demo` and `serve` from read-only installs, in a folder with spaces and accents.

    python -m benchmarks.install --wheel PYTHON... --git PYTHON... [--user NAME] [--no-scans]

Each Python gets a clean environment with the newest libraries that the package allows, from a
built wheel or from this repository's last commit. As root, name a `--user` who can read those
Pythons: root can write anywhere.
"""

import argparse
import os
import shutil
import signal
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from flows.pipelines.server import free_port
from tests.flows.service.lab import wait_for
from tests.wheel import ROOT, build_wheel, call, install


def try_install(requirement, python, folder, user, demo_options):
    programs = install(
        requirement, folder / "env", python, "--link-mode=copy", "--compile-bytecode"
    )
    call("chmod", "-R", "a+rX,a-w", folder / "env")
    home = folder / "home"
    home.mkdir()
    if user:
        shutil.chown(home, user)
    how = {"cwd": home, "user": user, "env": {"HOME": str(home), "PATH": os.defpath}}
    try:
        call(programs / "rodent-pheno", "demo", "démo 1", *demo_options, **how)
        check_service(programs / "rodent-pheno", "démo 1", folder / "serve.log", how)
    finally:
        call("chmod", "-R", "u+w", folder / "env")
    return call(programs / "python", "--version").strip()


def check_service(command, study, log, how):
    port, prefect_port = free_port(), free_port()
    words = [command, "serve", study, "--port", str(port), "--prefect-port", str(prefect_port)]
    with log.open("w") as said, subprocess.Popen(words, stdout=said, stderr=said, **how) as service:
        try:
            wait_for(lambda: "Prefect UI" in log.read_text() or service.poll() is not None)
            assert service.poll() is None, log.read_text()
            for address, text in ((port, "R48"), (prefect_port, "<html")):
                page = httpx.get(f"http://127.0.0.1:{address}", follow_redirects=True, timeout=120)
                assert text in page.raise_for_status().text
        finally:
            service.send_signal(signal.SIGINT)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for source in ("wheel", "git"):
        parser.add_argument(f"--{source}", nargs="+", default=[], metavar="PYTHON")
    parser.add_argument("--user")
    parser.add_argument("--no-scans", action="store_true", help="a shorter demo")
    asked = parser.parse_args()
    for source in ("wheel", "git"):
        for python in getattr(asked, source):
            with TemporaryDirectory(prefix="données de l'étude ") as name:
                folder = Path(name)
                folder.chmod(0o755)
                requirement = build_wheel(folder) if source == "wheel" else f"git+{ROOT.as_uri()}"
                options = ["--no-scans"] if asked.no_scans else []
                version = try_install(requirement, python, folder, asked.user, options)
            print(f"{version}, from {source}: demo and serve work.", flush=True)


if __name__ == "__main__":
    main()
