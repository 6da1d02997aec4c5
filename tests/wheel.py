"""Builds the wheel, installs it alone outside the checkout, and uses it.

python -m tests.wheel
"""

import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")
PACKAGES = ("flows", "behaviour", "rodent_mri", "atlases")
# Finds a library that the code imports and pyproject.toml does not declare.
IMPORT_EVERYTHING = f"""
import importlib, pkgutil
for name in {PACKAGES}:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        importlib.import_module(module.name)
"""


def call(*words, **how):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **how).stdout


def build_wheel(folder):
    call(UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(requirement, folder, python, *options):
    """The `bin` folder of a new environment that holds only `requirement` and what it needs."""
    call(UV, "venv", "--quiet", "--python", python, folder)
    call(UV, "pip", "install", "--quiet", "--python", folder / "bin/python", *options, requirement)
    return folder / "bin"


def main():
    with TemporaryDirectory(prefix="données de l'étude ") as name:
        folder = Path(name)
        wheel = build_wheel(folder)
        tracked = set(call("git", "ls-files", *PACKAGES, cwd=ROOT).splitlines())
        missing = tracked - set(zipfile.ZipFile(wheel).namelist())
        assert not missing, f"The wheel lacks {sorted(missing)}"
        programs = install(wheel, folder / "env", sys.executable, "-c", ROOT / "constraints.txt")
        call(programs / "python", "-c", IMPORT_EVERYTHING, cwd=folder)
        for command in ("init", "run", "status"):
            call(programs / "rodent-pheno", command, "étude 1", cwd=folder)
        assert (folder / "étude 1/results/report.html").is_file()
    print(f"{wheel.name} works.")


if __name__ == "__main__":
    main()
