"""Prefect's settings, for a run and for the service. Prefect reads them when it is imported."""

import os
import secrets
from pathlib import Path

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
# With its defaults, a short-lived server records task runs too slowly and loses most of them.
PROMPT_RECORDER = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


def use_private_server(home: Path, api_url: str) -> None:
    """Point this process and its children at a server that keeps its history in `home`."""
    # A server or cloud account set up for other work must not receive a study's details.
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    home.mkdir(parents=True, exist_ok=True)
    # Prefect's server is open by default, and the other users of a lab PC can reach its port.
    login = f"run:{secrets.token_hex(16)}"
    os.environ.update(
        NO_TELEMETRY,
        **PROMPT_RECORDER,
        PREFECT_HOME=str(home),
        PREFECT_API_URL=api_url,
        PREFECT_SERVER_UI_ENABLED="false",
        PREFECT_SERVER_API_AUTH_STRING=login,
        PREFECT_API_AUTH_STRING=login,
        # The command prints progress and failures itself, without tracebacks.
        PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
    )


def service_environment(
    home: Path, api_url: str, login: str | None, origin: str, database: str | None
) -> dict[str, str]:
    """The environment of a standing server, whose UI is at `origin`, and of its runner."""
    own = {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": api_url,
        "PREFECT_API_AUTH_STRING": login,
        "PREFECT_RUNNER_POLL_FREQUENCY": "2",
        "PREFECT_SERVER_API_AUTH_STRING": login,
        "PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED": "true",
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": database,
        # Relative, so that the UI works under any name of this machine and behind a proxy.
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        # The runner starts `python -m`, which would import files from the working folder.
        "PYTHONSAFEPATH": "1",
    }
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    return inherited | NO_TELEMETRY | PROMPT_RECORDER | {k: v for k, v in own.items() if v}
