"""What `rodent-pheno serve` was asked to do, as each of its processes sees it."""

import ipaddress
import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel

from flows.errors import USER_ERRORS, StudyError
from flows.study.files import write_text
from flows.study.folder import open_study, study_root

VARIABLE = "RODENT_PHENO_SERVICE"
PREFECT_LOGIN_FILE = "prefect-login"
Part = Literal["prefect", "runner", "web"]


class Config(BaseModel, frozen=True):
    studies: dict[str, Path]
    """Each study's folder, by the short name that addresses and deployments use."""
    home: Path
    host: str = "127.0.0.1"
    port: int = 8000
    url: str | None = None
    """The address of the web pages behind a reverse proxy."""
    prefect_port: int = 4200
    prefect_api: str | None = None
    """Set if the Prefect server is not the service's own."""
    prefect_url: str | None = None

    @classmethod
    def from_environment(cls) -> Self:
        return cls.model_validate_json(os.environ[VARIABLE])

    @property
    def is_private(self) -> bool:
        """Whether only this computer can reach the pages."""
        return is_loopback(self.host) and self.url is None

    @property
    def web_address(self) -> str:
        return (self.url or self.local_address(self.port)).rstrip("/")

    @property
    def api_address(self) -> str:
        return (self.prefect_api or f"{self.local_address(self.prefect_port)}/api").rstrip("/")

    @property
    def prefect_address(self) -> str:
        return (self.prefect_url or self.api_address.removesuffix("/api")).rstrip("/")

    @property
    def local_host(self) -> str:
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)

    def local_address(self, port: int) -> str:
        host = self.local_host
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @property
    def makes_prefect_login(self) -> bool:
        """Whether Prefect's password is the service's to choose, and so to change."""
        return not (os.environ.get("PREFECT_API_AUTH_STRING") or self.prefect_api)

    def prefect_login(self) -> str | None:
        """The `user:password` of the Prefect server. One is made for the service's own."""
        if not self.makes_prefect_login:
            return os.environ.get("PREFECT_API_AUTH_STRING")
        if not (self.home / PREFECT_LOGIN_FILE).exists():
            renew_prefect_login(self.home)
        return (self.home / PREFECT_LOGIN_FILE).read_text(encoding="utf-8").strip()

    def faults(self) -> dict[str, str]:
        """Why each study that cannot be opened just now cannot."""
        faults = {}
        for key, folder in self.studies.items():
            try:
                open_study(folder)
            except USER_ERRORS as error:
                faults[key] = str(error)
        return faults


def renew_prefect_login(home: Path) -> None:
    """A running service notices the new password, and starts Prefect again with it."""
    write_text(home / PREFECT_LOGIN_FILE, f"admin:{secrets.token_urlsafe(18)}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def name_studies(folders: Sequence[Path]) -> dict[str, Path]:
    studies: dict[str, Path] = {}
    for root in map(study_root, folders):
        key = re.sub(r"[\W_]+", "-", root.name.casefold()).strip("-") or "study"
        if studies.setdefault(key, root) != root:
            raise StudyError(
                f"{studies[key]} and {root} would both be served as {key!r}. Rename one folder."
            )
    return studies


def check_address(option: str, address: str | None, *, with_path: bool = False) -> None:
    parts = urlsplit(address or "http://unset")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise StudyError(f"{option} must begin with http:// or https:// (found {address!r}).")
    if parts.path.strip("/") and not with_path:
        raise StudyError(f"{option} must have no path: give the pages a host name of their own.")


def open_home(home: Path | None) -> Path:
    """The service's own folder, which only its user may read."""
    home = (home or Path.home() / ".rodent-pheno").resolve()
    home.mkdir(parents=True, exist_ok=True)
    if any(home.iterdir()) and not (home / "prefect").is_dir():
        raise StudyError(f"{home} holds something else. Give --home a new or empty folder.")
    home.chmod(0o700)
    (home / "prefect").mkdir(exist_ok=True)
    return home
