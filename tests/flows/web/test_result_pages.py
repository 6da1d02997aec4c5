import io
import json
import re
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pandas as pd
import pytest

from flows.stages.run import run_study
from flows.study.files import swap_folder
from flows.web.results import bundle, open_result, write_zip
from tests.flows.studies import add_table, make_study, session_table

LABELS = ["+/+", "-/-", "=1+1", "{=1+1}", "<script>", "http://a.test"]
ANIMALS = "animal,genotype\n" + "".join(f"00{n},{label}\n" for n, label in enumerate(LABELS))


@pytest.fixture
def study(tmp_path):
    study = make_study(tmp_path / "study", 'name = "<script>"', ANIMALS)
    run_study(study.root, "behaviour")
    return study


def test_labels_stay_text_in_every_form(serve, study):
    client = serve(study)("statistician")

    def fetched(name):
        return io.BytesIO(client.get(f"/studies/s/results/{name}").content)

    assert list(pd.read_parquet(fetched("animals.parquet"))["genotype"]) == LABELS
    assert list(pd.read_csv(fetched("animals.csv"))["genotype"])[:3] == ["+/+", "-/-", "'=1+1"]
    workbook = openpyxl.load_workbook(fetched("tables.xlsx"))
    cells = workbook["animals"]["B"][1:]
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [(x, "s", None) for x in LABELS]
    assert workbook["animals"]["A2"].value == "000"
    record = json.loads(zipfile.ZipFile(fetched("all.zip")).read("results/run.json"))
    assert record["run"]["id"] in workbook["about"]["B3"].value
    page = client.get("/studies/s/downloads").text
    assert "<script>" not in page and record["run"]["id"] in page


@pytest.mark.parametrize("name", ["..%2Fanimals.csv", "%2e%2e/study.toml", "none.csv", "%00"])
def test_only_published_files_can_be_fetched(serve, study, name):
    assert serve(study)("admin").get(f"/studies/s/results/{name}").status_code == 404


def test_a_download_is_of_one_run_however_often_the_results_are_swapped(study):
    def publish(number):
        new = shutil.copytree(study.results, study.scratch / "results")
        record = json.loads((new / "run.json").read_text(encoding="utf-8"))
        record["run"]["id"] = str(number)
        (new / "run.json").write_text(json.dumps(record))
        (new / "animals.csv").write_text(str(number))
        swap_folder(new, study.results)

    publish(0)
    seen = set()
    with ThreadPoolExecutor(1) as thread:
        swapping = thread.submit(lambda: [publish(number) for number in range(1, 60)])
        while not swapping.done() or not seen:
            file, record = open_result(study, "animals.csv")
            with file:
                assert file.read().decode() == record.run.id
            file, record = bundle(study, write_zip)
            with file:
                assert zipfile.ZipFile(file).read("results/animals.csv").decode() == record.run.id
            seen.add(record.run.id)
        swapping.result()


def test_the_page_says_when_the_results_lag_behind_the_study(serve, study):
    def page():
        return client.get("/studies/s/downloads").text

    add_table(study, "a.csv", session_table("000", "2026-03-02"))
    client = serve(study)("statistician")
    assert "session files not yet read: 1" in page()
    run_study(study.root)
    assert "out of date" not in page()
    with (study.root / "study.toml").open("a") as settings:
        settings.write("\n[fitting]\ngrid = []\n")
    assert "`fitting` in study.toml was edited" in page()
    marked = re.findall(r"<code>(\w+)</code> <span[^>]*>out of date", page())
    assert "sessions" in marked and "animals" not in marked
