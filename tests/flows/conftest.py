import pytest
from argon2 import PasswordHasher
from fastapi.testclient import TestClient

from flows.web.app import create_app
from flows.web.config import Config
from tests.flows.service.lab import PASSWORD


@pytest.fixture(autouse=True)
def cheap_hashes(monkeypatch):
    monkeypatch.setattr("flows.web.accounts.HASHER", PasswordHasher(1, 64, 1))


@pytest.fixture
def serve(tmp_path):
    """Gives a function that serves a study, and returns one that opens a browser on it."""
    sites = []

    def start(study, **options):
        (tmp_path / "home").mkdir(exist_ok=True)
        app = create_app(Config(studies={"s": study.root}, home=tmp_path / "home", **options))
        sites.append(app.state.site)

        def browser(role=None):
            client = TestClient(app, "http://127.0.0.1:8000", client=("127.0.0.1", 50000))
            if role:
                app.state.site.accounts.set_user(role, role, PASSWORD)
                client.post(
                    "/login", data={"name": role, "password": PASSWORD}, follow_redirects=False
                )
            return client

        return browser

    yield start
    for site in sites:
        site.live_sessions["s"].close()
