import re

import pytest

from flows.cli.app import main
from flows.stages.run import run_study
from flows.web import accounts
from flows.web.accounts import Accounts
from tests.flows.service.lab import PASSWORD, session_file, small_study

PAGES = ("/studies/s/", "/studies/s/downloads", "/studies/s/results/animals.csv", "/admin")
FILE = {"files": session_file("R01", 1)}


@pytest.fixture
def study(tmp_path):
    study = small_study(tmp_path / "study")
    run_study(study.root, "behaviour")
    return study


def statuses(client, **how):
    return [client.get(page, follow_redirects=False, **how).status_code for page in PAGES]


def test_each_role_reaches_its_own_pages(serve, study):
    browser = serve(study)
    assert statuses(browser()) == [200, 401, 401, 401]
    assert statuses(browser("technician")) == [200, 403, 403, 403]
    assert statuses(browser("statistician")) == [303, 200, 200, 403]
    assert statuses(browser("admin")) == [200, 200, 200, 200]
    assert browser("statistician").post("/studies/s/upload", files=FILE).status_code == 403


@pytest.mark.parametrize("options", [{"host": "0.0.0.0"}, {"url": "https://lab.test"}])
def test_beyond_loopback_everything_needs_a_login(serve, study, options):
    client = serve(study, **options)()
    assert statuses(client) == [401] * 4
    assert client.post("/studies/s/upload", files=FILE).status_code == 401


def test_a_proxy_does_not_pass_for_the_lab_pc(serve, study):
    client = serve(study)()
    assert statuses(client, headers={"X-Forwarded-For": "10.0.0.9"}) == [401] * 4
    assert statuses(client, headers={"Host": "other.test:8000"}) == [400] * 4


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:9000"},
        {"Origin": "null"},
        {"Referer": "http://other.test/127.0.0.1:8000"},
        {"User-Agent": "Mozilla/5.0"},
    ],
)
def test_a_form_from_elsewhere_is_refused(serve, study, headers):
    answer = serve(study)("admin").post("/studies/s/upload", files=FILE, headers=headers)
    assert answer.status_code == 403
    assert list(study.raw.iterdir()) == []


def test_failed_logins_are_limited_until_time_has_passed(serve, study, monkeypatch):
    client = serve(study)("admin")

    def log_in(password):
        form = {"name": "Admin ", "password": password, "then": "//other.test"}
        return client.post("/login", data=form, follow_redirects=False)

    assert [log_in("wrong").status_code for _ in range(6)] == [401] * 5 + [429]
    assert log_in(PASSWORD).status_code == 429
    monkeypatch.setattr(accounts, "FAILURE_WINDOW_SECONDS", 0)
    assert log_in(PASSWORD).headers["location"] == "/"


def test_a_token_only_reads_results_and_no_secret_is_stored(serve, study, tmp_path):
    browser = serve(study)
    admin = browser("admin")
    token = re.search(r"token=([\w-]+)", admin.post("/studies/s/downloads").text)[1]
    assert statuses(browser(), params={"token": token}) == [200, 401, 200, 401]
    assert statuses(browser(), headers={"Authorization": f"Bearer {token}"})[2] == 200
    stored = (tmp_path / "home" / "accounts.db").read_bytes()
    assert not any(s.encode() in stored for s in (token, PASSWORD, *admin.cookies.values()))
    admin.post("/studies/s/downloads")
    assert statuses(browser(), params={"token": token})[2] == 401


def test_an_admin_adds_and_removes_a_user_who_changes_their_password(serve, study):
    browser = serve(study)
    admin, user = browser("admin"), browser()
    page = admin.post("/admin", data={"name": "new", "role": "statistician"}).text
    password = re.search(r'id="password">(.*?)<', page)[1]
    user.post("/login", data={"name": "new", "password": password})
    assert user.post("/password", data={"old": password, "new": "short"}).status_code == 400
    assert user.post("/password", data={"old": password, "new": PASSWORD}).status_code == 200
    assert browser().post("/login", data={"name": "new", "password": password}).status_code == 401
    admin.post("/admin", data={"name": "new", "action": "remove"})
    assert statuses(user)[1] == 401


def test_logging_out_ends_the_login_on_the_server(serve, study):
    client = serve(study)("statistician")
    cookies = dict(client.cookies)
    client.post("/logout")
    client.cookies.update(cookies)
    assert statuses(client)[1] == 401


def test_a_folder_that_holds_other_things_is_not_taken_over(tmp_path):
    (tmp_path / "notes.txt").touch()
    assert main(["account", "new", "--role", "admin", "--home", str(tmp_path)]) == 1


def test_the_account_command_prints_a_password_that_works(tmp_path, capsys):
    assert main(["account", "new", "--home", str(tmp_path)]) == 1
    assert main(["account", "new", "--role", "admin", "--home", str(tmp_path)]) == 0
    password = capsys.readouterr().out.strip()
    assert Accounts(tmp_path).check_password("new", password, "here").role == "admin"
