"""Whole studies, through `rodent-pheno run` and its Prefect flow."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.everything.measure import command

MAKE_STUDY = Path(__file__).parents[1] / "imaging_study.py"
THESIS_SCANS, TEMPLATE_SCANS = 92, 16


def touch(study):
    """So that the next run checks every step, as a scheduled run always does."""
    (study / "study.toml").touch()


def run(inputs):
    *earlier, last = inputs.files
    inputs.new_study()
    command("run", inputs.study)
    touch(inputs.study)
    yield "run, empty study (Prefect's start)", command("run", inputs.study)
    yield "add", command("add", inputs.study, *earlier)
    yield "run", command("run", inputs.study)
    yield "run, nothing changed", command("run", inputs.study)
    touch(inputs.study)
    yield "run, a file saved unchanged", command("run", inputs.study)
    shutil.copy(last, inputs.study / "inbox")
    yield "run, one new session", command("run", inputs.study)
    yield "status", command("status", inputs.study)


def run_imaging(folder, *, quick):
    """Eight scans with their template, then two more that find it frozen."""
    study, n_scans = folder / "scans", 2 if quick else 8
    shutil.rmtree(study, ignore_errors=True)
    making = [sys.executable, MAKE_STUDY, study, "--scans", str(n_scans + 2)]
    subprocess.run([*making, *["--quick"] * quick], check=True)
    (study / "study.toml").write_text("format = 1\n[imaging]\nfreeze_template = true\n")
    later = [path.rename(study / path.name) for path in sorted(study.glob("bids/sub-*"))[-2:]]
    first = command("run", study)
    touch(study)
    again = command("run", study)
    for path in later:
        path.rename(study / "bids" / path.name)
    more = command("run", study)
    print(f"\n{n_scans} scans: {first}\na file saved unchanged: {again}\ntwo more: {more}")
    # The first sixteen also make the template.
    each = (more.seconds - again.seconds) / 2
    seconds = first.seconds * TEMPLATE_SCANS / n_scans + (THESIS_SCANS - TEMPLATE_SCANS) * each
    print(f"A further scan adds {each:.0f} s, so {THESIS_SCANS} take about {seconds / 60:.0f} min.")
