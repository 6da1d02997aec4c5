"""Whole studies, through `rodent-pheno run` and its Prefect flow."""

import shutil

from benchmarks.everything.measure import command

THESIS_SCANS = 92


def run(inputs):
    *earlier, last = inputs.files
    inputs.new_study()
    command("run", inputs.study)
    yield "run, empty study (Prefect's start)", command("run", inputs.study)
    yield "add", command("add", inputs.study, *earlier)
    yield "run", command("run", inputs.study)
    yield "run, nothing changed", command("run", inputs.study)
    shutil.copy(last, inputs.study / "inbox")
    yield "run, one new session", command("run", inputs.study)
    yield "status", command("status", inputs.study)


def run_imaging(folder, *, quick):
    """Two sizes tell the cost of a scan from that of the template and the start."""
    from benchmarks.imaging_study import make_study

    few, many = (2, 3) if quick else (4, 8)
    seconds = {}
    for n_scans in (few, many):
        study = folder / f"{n_scans}-scans"
        shutil.rmtree(study, ignore_errors=True)
        make_study(study, n_scans, quick=quick)
        cost = command("run", study)
        seconds[n_scans] = cost.seconds
        print(f"{n_scans} scans: {cost}; nothing changed: {command('run', study)}", flush=True)
    each = (seconds[many] - seconds[few]) / (many - few)
    minutes = (seconds[many] + (THESIS_SCANS - many) * each) / 60
    print(f"A further scan adds {each:.0f} s, so {THESIS_SCANS} would take {minutes:.0f} minutes.")
