"""The web app alone on the loopback address, and one Chromium for all the tests of a module."""

import shutil
import socket
import threading
import time
from dataclasses import dataclass
from functools import partial

import pytest
import uvicorn
from playwright.sync_api import sync_playwright

from flows.engine.runner import Runner
from flows.web.app import create_app
from flows.web.config import Config
from tests.flows.service.lab import PASSWORD
from tests.flows.stages.fits.in_process import dispatch_here


@pytest.fixture
def in_process(monkeypatch):
    """The pages read files in this process, since a worker takes longer to start than a test."""
    monkeypatch.setattr("flows.web.live_sessions.Runner", partial(Runner, dispatch=dispatch_here))


@pytest.fixture(scope="module")
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@dataclass
class Served:
    address: str
    accounts: object
    browser: object

    def page(self, role="technician", name=None, width=360):
        """A new window, as wide as a phone, that is logged in and shows the first page."""
        context = self.browser.new_context(
            base_url=self.address, viewport={"width": width, "height": 740}
        )
        context.set_default_timeout(30_000)
        if not self.accounts.find(name or role):
            self.accounts.set_user(name or role, role, PASSWORD)
        login = {"name": name or role, "password": PASSWORD}
        context.request.post(
            "/login", form=login, headers={"Origin": self.address}, max_redirects=0
        )
        page = context.new_page()
        page.goto("/")
        return page


@pytest.fixture
def on_loopback(chromium, in_process, tmp_path):
    """Gives a function that serves a study as `s`, and returns a `Served`."""
    running = []

    def start(study):
        home = tmp_path / f"home-{len(running)}"
        home.mkdir()
        listener = socket.create_server(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        app = create_app(Config(studies={"s": study.root}, home=home, port=port))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        running.append((server, thread))
        while thread.is_alive() and not server.started:
            time.sleep(0.02)
        return Served(f"http://127.0.0.1:{port}", app.state.site.accounts, chromium)

    yield start
    for context in chromium.contexts:
        context.close()
    for server, thread in running:
        server.should_exit = True
        thread.join()
