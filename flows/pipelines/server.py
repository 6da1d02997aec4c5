"""A Prefect server in a child process, which never outlives the process that started it."""

import gc
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flows.errors import StudyError

HOST = "127.0.0.1"
START_SECONDS = 180
STOP_SECONDS = 10


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def prefect_server(port: int, log: Path) -> Iterator[Callable[[], None]]:
    """Starts the server and gives a function that waits for it, so other work can overlap."""

    def wait_until_ready() -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
                return
            time.sleep(0.05)
        raise StudyError(
            f"Prefect did not start; {log} says why. Deleting {log.parent} loses only the "
            "history of runs, and may mend it."
        )

    # -P keeps files in the working folder from being imported in place of libraries. In a session
    # of its own, the server is spared Ctrl-C and can still record that the run was interrupted.
    command = [sys.executable, "-P", "-m", __name__, str(port)]
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield wait_until_ready
    finally:
        try:
            process.communicate(timeout=STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def serve(host: str, port: int, *, ephemeral: bool) -> None:
    """Serve until standard input closes. An ephemeral server has no UI and no schedules."""
    # Prefect's import makes a great many objects and no garbage.
    gc.disable()
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=ephemeral, final=True)
    server = uvicorn.Server(uvicorn.Config(app, host, port, log_level="warning"))
    gc.freeze()
    gc.enable()

    def stop_when_input_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True

    threading.Thread(target=stop_when_input_closes, daemon=True).start()
    server.run()


if __name__ == "__main__":
    serve(HOST, int(sys.argv[1]), ephemeral=True)
