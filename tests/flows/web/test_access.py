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
    assert statuses(browser()) == [401] * 4
    assert statuses(browser("technician")) == [200, 403, 403, 403]
    assert statuses(browser("statistician")) == [303, 200, 200, 403]
    assert statuses(browser("admin")) == [200, 200, 200, 200]
    assert browser("statistician").post("/studies/s/upload", files=FILE).status_code == 403


@pytest.mark.parametrize("options", [{}, {"host": "0.0.0.0"}, {"url": "https://lab.test"}])
def test_everything_needs_a_login(serve, study, options):
    client = serve(study, **options)()
    assert statuses(client) == [401] * 4
    assert client.post("/studies/s/upload", files=FILE).status_code == 401


def test_another_sites_name_for_this_computer_is_refused(serve, study):
    client = serve(study)()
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
    assert statuses(browser(), params={"token": token}) == [401, 401, 200, 401]
    assert statuses(browser(), headers={"Authorization": f"Bearer {token}"})[2] == 200
    stored = (tmp_path / "home" / "accounts.db").read_bytes()
    assert not any(s.encode() in stored for s in (token, PASSWORD, *admin.cookies.values()))
    admin.post("/studies/s/downloads")
    assert statuses(browser(), params={"token": token})[2] == 200
    admin.post("/studies/s/downloads", data={"end": "yes"})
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
    admin.post("/admin", data={"name": "new", "action": "remove", "confirmed": "yes"})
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


def test_a_reset_from_the_shell_lifts_a_lockout(serve, study, tmp_path):
    client = serve(study)("technician")
    for _ in range(6):
        answer = client.post("/login", data={"name": "technician", "password": "wrong"})
    assert answer.status_code == 429
    form = {
        "name": "technician",
        "password": Accounts(tmp_path / "home").set_user("technician", "technician"),
    }
    assert client.post("/login", data=form, follow_redirects=False).status_code == 303


@pytest.mark.parametrize(
    ("role", "action", "changes"),
    [("admin", "remove", True), ("admin", "role", True), ("statistician", "remove", False)],
)
def test_prefects_password_changes_when_an_admin_goes(
    serve, study, tmp_path, role, action, changes
):
    admin = serve(study)("admin")
    admin.post("/admin", data={"name": "other", "role": role})
    before = (tmp_path / "home/prefect-login").read_text()
    page = admin.post("/admin", data={"name": "other", "action": action, "confirmed": "yes"}).text
    assert (before not in page) == ("Prefect has a new password" in page) == changes


def test_one_login_cannot_see_anothers_answer(serve, study):
    browser = serve(study)
    made = browser("admin").post("/studies/s/downloads")
    assert "token=TOKEN" not in made.text
    assert "token=TOKEN" in browser("statistician").get(str(made.url)).text


def test_a_misspelt_setting_leaves_the_results_in_reach_and_is_named(serve, study):
    browser = serve(study)
    (study.root / "study.toml").write_text("nmae = 'x'")
    client = browser("statistician")
    assert statuses(client)[1:3] == [200, 200]
    assert client.get("/studies/s/results/all.zip").status_code == 200
    assert "`nmae` is not a setting" in client.get("/").text
    assert re.search("The study s takes no uploads.*`nmae`", browser("admin").get("/admin").text)


def test_someone_who_has_seen_the_groups_never_counts_as_blind(tmp_path):
    accounts = Accounts(tmp_path)
    for name, role in (("blind", "technician"), ("moved", "statistician"), ("back", "admin")):
        accounts.set_user(name, role)
    accounts.set_role("moved", "technician")
    accounts.remove_user("back")
    accounts.set_user("back", "technician")
    assert accounts.blind_names() == {"blind"}
