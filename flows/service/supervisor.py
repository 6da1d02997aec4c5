"""Starts the service's processes, and stops them all when told to or when one of them ends."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import psutil
from filelock import FileLock, Timeout

from flows.console import console
from flows.errors import StudyError
from flows.pipelines.environment import service_environment
from flows.web.accounts import Accounts
from flows.web.config import VARIABLE, Config, Part

START_SECONDS = 180
STOP_SECONDS = 20
# Long enough for the processes of a service that was just killed to notice and end.
HANDOVER_SECONDS = 15


def supervise(config: Config, parts: Collection[Part], database: str | None = None) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:  # nohup
            signal.signal(number, lambda *_: stop.set())
    ports: dict[Part, int] = {"prefect": config.prefect_port, "web": config.port}
    children: dict[Part, subprocess.Popen[bytes]] = {}

    def wait_until(is_done: Callable[[], bool], seconds: float = float("inf")) -> None:
        deadline = time.monotonic() + seconds
        while not is_done() and not stop.wait(0.2):
            for part, child in children.items():
                if child.poll() is not None:
                    raise StudyError(f"The {part} process ended, so the service has stopped.")
            if time.monotonic() > deadline:
                raise StudyError(f"The service did not start within {seconds:g} seconds.")

    with ExitStack() as stack:
        for part in parts:
            stack.enter_context(_only_one(config, part))
            if part in ports:
                _check_port(config.host, ports[part])
        shared = {VARIABLE: config.model_dump_json()}
        if "web" in parts:
            children["web"] = stack.enter_context(_child("web", os.environ | shared))
        is_first = True
        # Prefect reads its password as it starts, so it starts again when that changes.
        while not stop.is_set():
            with ExitStack() as until_new_login:
                login, heartbeat = config.prefect_login(), config.home / "runner.heartbeat"
                addresses = config.api_address, login, config.prefect_address, database
                environment = service_environment(config.home / "prefect", *addresses) | shared
                if "runner" in parts:
                    heartbeat.unlink(missing_ok=True)
                # Stopped in the reverse order, so that Prefect can record how the runs ended.
                for part in (part for part in parts if part != "web"):
                    children[part] = until_new_login.enter_context(_child(part, environment))
                for part in ports.keys() & parts:
                    wait_until(partial(_answers, config, ports[part]), START_SECONDS)
                if "runner" in parts:
                    wait_until(heartbeat.exists, START_SECONDS)
                if is_first and not stop.is_set():
                    _announce(config, parts)
                is_first = False
                wait_until(partial(_has_new_login, config, login))
        console.print("Stopping")


def _has_new_login(config: Config, login: str | None) -> bool:
    return config.prefect_login() != login


def _announce(config: Config, parts: Collection[Part]) -> None:
    console.print(f"Serving {', '.join(config.studies)}. Ctrl-C stops it.")
    if "web" in parts:
        console.print(f"Lab pages:  {config.web_address}")
    hint = "" if config.prefect_api else " (the Admin page has its password)"
    console.print(f"Prefect UI: {config.prefect_address}{hint}")
    if "web" in parts and not (accounts := Accounts(config.home)).users():
        password = accounts.set_user("admin", "admin")
        console.print(f"Log in as admin with the password {password}")
        console.print("It is shown only this once. `rodent-pheno account admin` makes a new one.")
    if "web" in parts and not config.is_private and not config.web_address.startswith("https:"):
        console.print("Passwords cross the network unencrypted: put a TLS proxy in front.")


@contextmanager
def _only_one(config: Config, part: Part) -> Iterator[None]:
    try:
        held = FileLock(config.home / f"{part}.lock").acquire(timeout=1)
    except Timeout:
        raise StudyError(
            f"Another service is using {config.home}. Name all the studies in one "
            "`rodent-pheno serve`, or give this one its own --home and ports."
        ) from None
    with held:
        yield


def _check_port(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    deadline = time.monotonic() + HANDOVER_SECONDS
    while True:
        try:
            return socket.create_server((host, port), family=family).close()
        except OSError as error:
            if time.monotonic() > deadline or isinstance(error, socket.gaierror):
                raise StudyError(
                    f"Cannot listen on {host}, port {port}: {error.strerror}. "
                    "Choose another with --host, --port or --prefect-port."
                ) from None
            time.sleep(0.5)


def _answers(config: Config, port: int) -> bool:
    with suppress(OSError), socket.create_connection((config.local_host, port), timeout=1):
        return True
    return False


@contextmanager
def _child(part: Part, environment: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """A process that ends when its input closes, as it also does if this one is killed."""
    command = [sys.executable, "-P", "-m", "flows.service.child", part]
    child = subprocess.Popen(
        command, stdin=subprocess.PIPE, env=environment, start_new_session=True
    )
    try:
        yield child
    finally:
        family = []
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(child.pid).children(recursive=True)
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=STOP_SECONDS)
        child.kill()
        child.wait()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
