"""One process of the service. It ends when its standard input closes."""

import logging
import os
import signal
import sys
import threading

from flows.console import console
from flows.web.config import Config


def main(part: str) -> None:
    config = Config.from_environment()
    if part == "prefect":
        from flows.pipelines.server import serve

        return serve(config.host, config.prefect_port, ephemeral=False)
    # Progress bars are for a person at a terminal.
    console.quiet = True
    threading.Thread(target=_stop_when_input_closes, args=[os.dup(0)], daemon=True).start()
    log = logging.getLogger("rodent-pheno")
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    if part == "runner":
        # A run's failures are in the UI. Prefect would also print each as a traceback.
        os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
        from flows.service.deployments import run_deployments

        return run_deployments(config)
    import uvicorn

    from flows.web.app import create_app

    # No access log: a download's address can hold a token.
    uvicorn.run(
        create_app(config),
        host=config.host,
        port=config.port,
        log_level="warning",
        timeout_graceful_shutdown=10,
    )
    return None


def _stop_when_input_closes(descriptor: int) -> None:
    os.read(descriptor, 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    main(sys.argv[1])
