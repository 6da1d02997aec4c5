"""A small study and a real `rodent-pheno serve`, for the tests and the benchmarks."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

from flows.pipelines.server import free_port
from flows.web.accounts import Accounts
from tests.flows.studies import make_study, session_table

COMMAND = Path(sys.executable).with_name("rodent-pheno")
PASSWORD = "a-password-for-tests"
RATS = [f"R{number:02}" for number in range(1, 21)]
ANIMALS = "animal,genotype\n" + "".join(
    f"{rat},{('+/+', '-/-')[number % 2]}\n" for number, rat in enumerate(RATS)
)
SMALL_FITS = """
workers = 1
[fitting]
models = ["ql3"]
main_model = "ql3"
grid = []
map = ["timepoint"]
[statistics]
keep_defaults = false
[[statistics.analyses]]
name = "accuracy"
table = "measures"
outcomes = ["proportion_correct"]
formula = "genotype"
"""


def small_study(folder, service=""):
    return make_study(folder, f"{SMALL_FITS}[service]\n{service}", ANIMALS)


def session_file(rat, day):
    """A file's name and content."""
    table = session_table(rat, f"2026-03-{day:02} 10:00", seed=100 * RATS.index(rat) + day)
    return f"{rat}-{day}.csv", table.to_csv(index=False).encode()


def outcomes(page):
    return re.findall(r'class="name">(.*?)</span>: <span class="outcome">(.*?)<', page)


def wait_for(find, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.5)
    return found


class Lab:
    def __init__(self, study, home, *options):
        self.study, self.home, self.log = study, home, home.with_suffix(".log")
        port, prefect_port = free_port(), free_port()
        self.web, self.prefect = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{prefect_port}"
        self.pages = f"{self.web}/studies/{study.root.name}"
        self.command = [COMMAND, "serve", study.root, "--home", home, "--port", str(port)]
        self.command += ["--prefect-port", str(prefect_port), *options]

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        wait_for(lambda: "Prefect UI" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.connect()
        self.add_user("technician")
        self._pages = httpx.Client(timeout=300, follow_redirects=True)
        self._pages.post(f"{self.web}/login", data={"name": "technician", "password": PASSWORD})

    def connect(self):
        """Log in to Prefect with its present password."""
        login = tuple((self.home / "prefect-login").read_text().split(":"))
        self._api = httpx.Client(base_url=f"{self.prefect}/api", auth=login, timeout=60)
        token = self._api.get("/csrf-token", params={"client": "tests"}).json()["token"]
        self._api.headers.update({"Prefect-Csrf-Client": "tests", "Prefect-Csrf-Token": token})

    def processes(self):
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(90)

    def add_user(self, role):
        Accounts(self.home).set_user(role, role, PASSWORD)

    def upload(self, *files):
        sent = [("files", file) for file in files]
        return outcomes(self._pages.post(f"{self.pages}/upload", files=sent).text)

    def ask(self, path, method="POST", body=None, **fields):
        # Prefect answers 503 while its database is busy, and its own client then asks again.
        while (answer := self._api.request(method, path, json=body or fields)).status_code == 503:
            time.sleep(0.2)
        return answer

    def runs(self):
        """The deployments' runs that are due or done, oldest first."""
        found = self.ask("/flow_runs/filter", sort="EXPECTED_START_TIME_ASC").json()
        is_future = lambda run: run["auto_scheduled"] and run["state_type"] == "SCHEDULED"  # noqa: E731
        return [run for run in found if run["deployment_id"] and not is_future(run)]

    def is_idle(self):
        return all(
            run["state_type"] not in ("SCHEDULED", "PENDING", "RUNNING") for run in self.runs()
        )

    def deployments(self):
        return {each["name"]: each for each in self.ask("/deployments/filter").json()}
