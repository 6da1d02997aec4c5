"""One real service, in the order of a day: the schedule, a rush of uploads, then a browser."""

import io
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from flows.engine.record import read_record
from flows.study.folder import is_running, run_lock
from flows.web.config import renew_prefect_login
from tests.flows.service.lab import PASSWORD, RATS, Lab, session_file, small_study, wait_for


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    lab = Lab(small_study(folder / "study", 'schedule = "0 2 29 2 *"'), folder / "home")
    lab.start()
    yield lab
    if lab.process.poll() is None:
        lab.stop()


def sessions_once_idle(lab, count):
    wait_for(lambda: lab.is_idle() and len(lab.study.result_table("sessions")) >= count)
    return lab.study.result_table("sessions")


def test_a_scheduled_run_fires_and_twenty_uploaders_during_it_lose_and_repeat_nothing(lab):
    def upload(rat):
        own, common = session_file(rat, 2), session_file("R01", 1)[1]
        return lab.upload(own, (f"from-{rat}.csv", common))

    # The scheduled run waits its turn, and then has files to work on.
    with run_lock(lab.study):
        lab.upload(*(session_file(rat, 4) for rat in RATS[:4]))
        whole = wait_for(lambda: (d := lab.deployments()["study whole study"])["schedules"] and d)
        (schedule,) = whole["schedules"]
        assert schedule["schedule"]["cron"] == "0 2 29 2 *"
        # No cron line comes round soon enough.
        often = [{"schedule": {"interval": 10}}]
        lab.ask(f"/deployments/{whole['id']}", "PATCH", schedules=often).raise_for_status()
        (run, *_) = wait_for(lambda: [r for r in lab.runs() if r["state_type"] == "RUNNING"])
        lab.ask(f"/deployments/{run['deployment_id']}/pause_deployment").raise_for_status()
    wait_for(lambda: is_running(lab.study))
    with ThreadPoolExecutor(20) as uploaders:
        own, common = zip(*uploaders.map(upload, RATS), strict=True)
    assert run["auto_scheduled"]
    assert [outcome for _, outcome in own + common].count("accepted") == 21
    assert [outcome for _, outcome in own + common].count("already here") == 19
    sessions = sessions_once_idle(lab, 25)
    assert sorted(sessions["animal"]) == sorted(["R01", *RATS[:4], *RATS])
    assert len(list(lab.study.raw.glob("*/*"))) == 25
    assert len(pd.read_csv(lab.study.root / "uploads.csv")) == 44
    assert {run["state_type"] for run in lab.runs()} == {"COMPLETED"}
    assert sum(not run["auto_scheduled"] for run in lab.runs()) <= 2
    assert not is_running(lab.study)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_a_technician_uploads_in_chromium_and_a_statistician_gets_the_rows(lab):
    files = [session_file("R02", 3), session_file("R02", 2), ("broken.csv", b"animal,cho")]
    lab.add_user("statistician")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.set_default_timeout(120_000)

        def log_in(name):
            page.goto(f"{lab.web}/login")
            page.fill("[name=name]", name)
            page.fill("[name=password]", PASSWORD)
            page.click("button:text('Log in')")
            page.wait_for_selector("text=Log out")

        log_in("technician")
        page.set_input_files(
            "#files", [{"name": n, "mimeType": "text/csv", "buffer": b} for n, b in files]
        )
        page.wait_for_selector(".verdict")
        expect(page.locator(".verdict h2")).to_have_text(
            ["broken.csv: refused", "R02-3.csv: accepted", "R02-2.csv: already here"]
        )
        expect(page.locator(".accepted .session")).to_contain_text(
            "R02 · 2026-03-03 10:00 · 40 trials"
        )
        sessions_once_idle(lab, 26)
        for address in ("downloads", "results/trials.csv", "results/report.html"):
            assert page.goto(f"{lab.pages}/{address}").status == 403
        log_in("statistician")
        with page.expect_download() as download:
            page.click("a[href='results/trials.csv']")
        trials = pd.read_csv(download.value.path())
        page.click("text=Make my token")
        address = page.inner_text("#python-line").split('"')[1]
    sent = pd.read_csv(io.BytesIO(files[0][1]))
    new = trials[trials["session_id"] == "R02_2026-03-03T1000"]
    assert list(new["choice"]) == list(sent["choice"])
    assert set(pd.read_parquet(address)["animal"]) == set(RATS)
    run, record = lab.runs()[-1], read_record(lab.study)
    assert (run["state_type"], run["name"]) == ("COMPLETED", "study: quick update")
    assert (record.run.id, record.run.quick) == (run["id"], True)
    assert len(lab.study.result_table("anova")) == 1
    artifacts = lab.ask("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})
    assert {each["key"] for each in artifacts.json()} == {"progress", "summary", "report"}


def test_a_run_that_refuses_a_file_is_no_plain_success(lab):
    settings = lab.study.root / "study.toml"
    settings.write_text(settings.read_text() + "\ninbox_wait_seconds = 1")
    (lab.study.inbox / "junk.csv").write_text("not a session")
    (run,) = wait_for(lambda: [run for run in lab.runs() if run["state_name"] == "NeedsAttention"])
    assert run["state_type"] == "COMPLETED"
    table = lab.ask("/artifacts/filter", artifacts={"type": {"any_": ["table"]}}).json()
    assert "inbox/junk.csv" in table[0]["data"]


def test_prefect_needs_its_password_and_runs_served_studies_only(lab):
    deployments = lab.deployments()
    kinds = {"whole study", "behaviour", "imaging", "statistics", "after uploads"}
    assert set(deployments) == {f"study {kind}" for kind in kinds}
    chosen = deployments["study behaviour"]
    assert all(p["description"] for p in chosen["parameter_openapi_schema"]["properties"].values())
    start = f"/deployments/{chosen['id']}/create_flow_run"
    assert lab.ask(start, parameters={"study": str(lab.home)}).status_code == 409
    answer = httpx.get(f"{lab.prefect}/api/admin/settings", headers={"Origin": "http://other.test"})
    assert answer.status_code == 401
    assert "access-control-allow-origin" not in answer.headers


def test_a_run_keeps_its_typed_name_and_stays_cancelled(lab):
    start = f"/deployments/{lab.deployments()['study statistics']['id']}/create_flow_run"

    def state():
        return next((r["name"], r["state_type"]) for r in lab.runs() if r["id"] == run["id"])

    with run_lock(lab.study):
        run = lab.ask(start, name="for {the} paper").json()
        wait_for(lambda: state()[1] == "RUNNING")
        lab.ask(f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
        wait_for(lambda: state()[1] not in ("RUNNING", "CANCELLING"))
    assert state() == ("for {the} paper", "CANCELLED")


def test_after_a_new_password_prefect_has_its_schedules_and_makes_up_one_missed_run(lab):
    def schedules():
        return {
            name: (each["paused"], [one["schedule"].get("cron") for one in each["schedules"]])
            for name, each in lab.deployments().items()
        }

    def is_back():
        assert lab.process.poll() is None, lab.log.read_text()
        with suppress(httpx.HTTPError, KeyError):
            lab.connect()
            return True

    wait_for(lambda: schedules()["study whole study"][1])
    whole, imaging = (lab.deployments()[f"study {name}"] for name in ("whole study", "imaging"))
    edited = f"/deployments/{whole['id']}/schedules/{whole['schedules'][0]['id']}"
    lab.ask(edited, "PATCH", schedule={"cron": "5 4 * * *"}).raise_for_status()
    own = [{"schedule": {"cron": "0 3 1 1 *"}}]
    lab.ask(f"/deployments/{imaging['id']}/schedules", body=own).raise_for_status()
    lab.ask(f"/deployments/{whole['id']}/pause_deployment").raise_for_status()
    before, old_login = schedules(), tuple((lab.home / "prefect-login").read_text().split(":"))
    assert before["study whole study"] == (True, ["5 4 * * *"])

    for day in (1, 2, 3):
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": f"2099-01-0{day}T03:00Z"}}
        start = f"/deployments/{imaging['id']}/create_flow_run"
        lab.ask(start, name="missed", state=state).raise_for_status()
    renew_prefect_login(lab.home)
    wait_for(lambda: not (lab.home / "runner.heartbeat").exists())
    make_overdue(lab.home)
    wait_for(is_back)
    wait_for(lambda: is_back() and any(run["name"] == "study: imaging" for run in lab.runs()))
    wait_for(lab.is_idle)
    assert schedules() == before
    assert httpx.get(f"{lab.prefect}/api/admin/settings", auth=old_login).status_code == 401
    states = [run["state_name"] for run in lab.runs() if run["name"] == "missed"]
    assert states == ["Missed", "Missed"]
    assert sum(run["name"] == "study: imaging" for run in lab.runs()) == 1


def make_overdue(home):
    """Turn the runs planned for 2099 into those that a schedule leaves while the service is off."""
    with closing(sqlite3.connect(home / "prefect/prefect.db", timeout=60)) as database, database:
        database.execute(
            "update flow_run set auto_scheduled = 1, "
            "expected_start_time = replace(expected_start_time, '2099', '2020'), "
            "next_scheduled_start_time = replace(next_scheduled_start_time, '2099', '2020') "
            "where name = 'missed'"
        )
        database.execute(
            "update flow_run_state set state_details = replace(state_details, '2099-01', '2020-01')"
        )


def test_the_first_start_prints_a_way_in_and_stopping_leaves_no_process(lab):
    password = lab.log.read_text().split("with the password ")[1].split()[0]
    assert httpx.post(f"{lab.web}/login", data={"name": "admin", "password": password}).cookies
    processes = lab.processes()
    assert lab.stop() == 0
    _, alive = psutil.wait_procs(processes, timeout=5)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert "Traceback" not in lab.log.read_text()
