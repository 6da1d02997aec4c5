"""The manual's commands and Python, run page by page among files with the names that it uses."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import behaviour
from atlases.atlas import save_atlas
from atlases.phantom import phantom_atlas
from behaviour.models.catalogue import get_model
from behaviour.protocols.load import protocol_path
from behaviour.readers.klimbic_writer import write_klimbic
from behaviour.tasks.registry import get_task
from flows.cli.app import app, main
from flows.stages.run import run_study
from rodent_mri.simulation.files import write_anatomical
from tests.flows.service.lab import SMALL_FITS
from tests.flows.stages.fits.in_process import dispatch_here

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These never end, take minutes or need the internet. Here only their options are checked: each
# is run by the tests of its own feature.
TESTED_ELSEWHERE = r"^(demo|serve|atlas fetch) |--method mcmc"
RATS = [f"R{number:02}" for number in range(1, 17)]


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith("rodent-pheno ")]


def python_blocks_of(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    # A download needs a running service, and test_serve.py makes it.
    return [block for block in blocks if "https://lab.example.org" not in block]


def has_examples(page):
    return commands_of(page) or python_blocks_of(page)


def run_cells(cells, source):
    names = {"__name__": "example"}
    for number, cell in enumerate(cells, start=1):
        exec(compile(cell, f"{source.name}, block {number}", "exec"), names)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    animals = pd.DataFrame({"animal": RATS, "sex": ["F", "M"] * 8, "litter": np.arange(16) // 4})
    animals["genotype"] = animals["treatment"] = np.where(animals["litter"] % 2, "a", "b")
    animals["rearing"] = animals["group"] = ["control", "control", "separated", "separated"] * 4
    simulated = animals[:8].assign(animal=[f"sim{n}" for n in range(1, 9)], litter=range(10, 18))
    pd.concat([animals, simulated]).to_csv(folder / "animals.csv", index=False)
    write_crossover(folder)
    write_outcomes(folder, animals)
    write_sessions(folder)
    write_other_tasks(folder)
    atlas = phantom_atlas(0.6)
    save_atlas(atlas, folder)
    write_anatomical(folder / "scans", "R01", None, atlas.template)
    (folder / "template.nii.gz").rename(folder / "T2w.nii.gz")
    (folder / "labels.tsv").rename(folder / "labels.txt")
    for name in ("ours.toml", "my-lab.toml"):
        shutil.copy(protocol_path("klimbic-reversal"), folder / name)
    return folder


def write_outcomes(folder, animals):
    random = np.random.default_rng(0)
    rows = animals.merge(pd.DataFrame({"stress": ["pre", "post"]}), how="cross")
    rows = rows.assign(kappa=random.normal(size=32), beta=random.lognormal(size=32))
    rows.to_csv(folder / "outcomes.csv", index=False)
    rows.query("stress == 'pre'").to_csv(folder / "pilot.csv", index=False)
    measures = rows.rename(columns={"stress": "timepoint"}).assign(block="NA")
    measures = measures.melt(["animal", "timepoint", "block"], ["kappa", "beta"], "measure")
    (folder / "results").mkdir()
    measures.to_csv(folder / "results/measures.csv", index=False)
    shutil.copy(folder / "animals.csv", folder / "results")


def write_sessions(folder):
    starts = ["2026-03-02 10:15", "2026-03-03 11:05"]
    listed = [("R07", start) for start in starts] + [("R12", starts[0]), ("R08", starts[0])]
    values = {"alpha": 0.5, "beta": 0.2, "kappa": 0.3}
    played = get_task("reversal").simulate("ql3", values, n_sessions=len(listed), seed=0)
    trials = pd.DataFrame(listed, columns=["animal", "started"]).reset_index(names="record")
    trials = trials.merge(played.assign(record=played["session"] - 1).drop(columns="session"))
    trials.drop(columns="record").to_csv(folder / "sessions.csv", index=False)
    sessions = trials.drop_duplicates("record").astype({"started": "datetime64[s]"})
    (folder / "exports").mkdir()
    for name in ("exports/day3.csv", "01-Mar-2024_Combined.csv", "day1.csv", "day2.csv"):
        write_klimbic(folder / name, sessions[["record", "animal", "started"]], trials)


def write_crossover(folder):
    values = {"alpha": 0.5, "beta": 0.2, "kappa": 0.3}
    trials = behaviour.simulate("ql3", values, animals=8, sessions=2, trials=60)
    trials.to_csv(folder / "rats.csv", index=False)
    trials["date"] = "2026-03-0" + trials["session"].astype("str")
    trials["drug"] = np.where(pd.factorize(trials["animal"])[0] % 2, "a", "b")
    trials.drop(columns="session").to_csv(folder / "trials.csv", index=False)
    counts = trials.groupby(["animal", "drug", "session"], as_index=False)["correct"].agg(
        hits="sum"
    )
    counts = counts.assign(misses=60 - counts["hits"], presses=counts["hits"], minutes=30)
    counts.assign(sex=np.repeat(["F", "M"], 8)).to_csv(folder / "counts.csv", index=False)
    days = trials[["animal", "date"]].drop_duplicates()
    days.assign(dose=["drug", "vehicle", "vehicle", "drug"] * 4).to_csv(
        folder / "doses.csv", index=False
    )


def write_other_tasks(folder):
    for file, task in (
        ("reward.csv", get_task("reward")),
        ("pavlovian.csv", get_task("pavlovian")),
    ):
        model = get_model(task.models.main)
        values = {each.name: each.grid[len(each.grid) // 2] for each in model.parameters}
        played = [task.simulate(model, values, n_sessions=1, seed=seed) for seed in range(8)]
        tables = [trials.assign(animal=rat) for trials, rat in zip(played, RATS, strict=False)]
        pd.concat(tables).to_csv(folder / file, index=False)


def fill_in(study):
    """What the reader is told to do after `init`."""
    shutil.copy("animals.csv", study)
    Path(study, "study.toml").write_text(SMALL_FITS.split("[statistics]")[0])


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_commands_and_python_blocks_of_a_page_run_in_order(
    page, examples, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "lab"))
    # Prefect can start only once in a process, and scans take minutes.
    quick_run = lambda study, only: run_study(study, only or "behaviour", dispatch=dispatch_here)  # noqa: E731
    monkeypatch.setattr("flows.pipelines.embedded.run_embedded", quick_run)
    text = page.read_text(encoding="utf-8")
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(code, encoding="utf-8")
    if "rodent-pheno init" not in text:
        main(["init", "my-study"])
        fill_in("my-study")
    for line in commands_of(page):
        words, saved = shlex.split(line, comments=True)[1:], "printed.txt"
        if ">" in words:
            *words, _, saved = words
        if re.search(TESTED_ELSEWHERE, " ".join(words)):
            app.parse_args(words, exit_on_error=False)
            continue
        with Path(saved).open("w", encoding="utf-8") as file, redirect_stdout(file):
            assert main(words) == 0, f"{line}\n{capsys.readouterr().err}"
        if words[0] == "init":
            fill_in(words[1])
    run_cells(python_blocks_of(page), page)


@pytest.mark.parametrize("name", ["behaviour", "imaging"])
def test_a_tutorial_runs_in_an_empty_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook = ROOT / "docs/tutorials" / f"{name}.ipynb"
    cells = json.loads(notebook.read_bytes())["cells"]
    run_cells(["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"], notebook)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_manuals_own_model_is_fitted_again_by_a_later_process(examples, tmp_path):
    text = (ROOT / "docs/models.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n# my_models\.py\n(.*?)```", text, re.DOTALL)[1]
    (tmp_path / "mine.py").write_text(code, encoding="utf-8")
    command = Path(sys.executable).with_name("rodent-pheno")
    words = [command, "fit", examples / "sessions.csv", "--model", f"{tmp_path}/mine.py:LEAKY"]
    first, again = (subprocess.check_output(words) for _ in range(2))
    assert b"LEAKY" in first
    assert again == first
