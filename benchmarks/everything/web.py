"""The lab's pages, on a real `rodent-pheno serve`. Memory is that of the whole service."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil

from benchmarks.everything.measure import command, measure
from flows.study.folder import open_study
from tests.flows.service.lab import PASSWORD, Lab


def run(inputs):
    if not (inputs.study / "results").exists():
        inputs.new_study()
        command("add", inputs.study, *inputs.files)
        command("run", inputs.study)
    with TemporaryDirectory() as home:
        lab = Lab(open_study(inputs.study), Path(home) / "home")
        lab.start()
        try:
            costs = list(_visits(lab, inputs))
        finally:
            lab.stop()
    yield from costs


def _visits(lab, inputs):
    lab.add_user("admin")
    browser = httpx.Client(base_url=lab.pages, timeout=600)
    browser.post(f"{lab.web}/login", data={"name": "admin", "password": PASSWORD})
    cost_of = partial(measure, process=psutil.Process(lab.process.pid))
    rat = inputs.files[0].stem.split("_")[1]
    pages = {
        "grid, first visit": "/",
        "grid": "/",
        "a rat's page": f"/rat?animal={rat}",
        "downloads page": "/downloads",
        **{name: f"/results/{name}" for name in ("report.html", "trials.csv", "all.zip")},
        "tables.xlsx": "/results/tables.xlsx",
        "tables.xlsx again": "/results/tables.xlsx",
    }
    for name, path in pages.items():
        yield name, cost_of(lambda path=path: browser.get(path).raise_for_status())
    # A session that is already there under another name goes through every check.
    files = [("files", ("again.csv", inputs.files[0].read_bytes() + b"\r\n"))]
    yield "upload", cost_of(lambda: browser.post("/upload", files=files).raise_for_status())
