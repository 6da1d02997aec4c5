"""The commands of the lab service."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from flows.console import console

Home = Annotated[Path | None, Parameter(env_var="RODENT_PHENO_HOME")]
Port = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=65535))]


def serve(
    study: Path,
    /,
    *more: Path,
    host: str = "127.0.0.1",
    port: Port = 8000,
    url: Annotated[str | None, Parameter(env_var="RODENT_PHENO_URL")] = None,
    prefect_port: Port = 4200,
    prefect_url: Annotated[str | None, Parameter(env_var="RODENT_PHENO_PREFECT_URL")] = None,
    prefect_api: str | None = None,
    database: Annotated[str | None, Parameter(env_var="RODENT_PHENO_DATABASE")] = None,
    home: Home = None,
    only: Literal["prefect", "runner", "web"] | None = None,
) -> None:
    """Start the lab's web pages, the Prefect UI and the scheduled runs, until Ctrl-C.

    Parameters
    ----------
    study
        The study's folder.
    more
        Further studies.
    host
        The address to listen on.
    port
        The port of the lab's pages.
    url
        The pages' address behind a reverse proxy. With https, logins travel only by HTTPS.
    prefect_port
        The port of the Prefect UI.
    prefect_url
        The Prefect UI's address behind a reverse proxy.
    prefect_api
        Use this Prefect server instead of starting one. PREFECT_API_AUTH_STRING is its login.
    database
        Keep Prefect's history in PostgreSQL, as postgresql+asyncpg://user:password@host/name.
    home
        The folder for accounts and Prefect's history, if not ~/.rodent-pheno.
    only
        Start this part alone, as a container does.
    """
    from flows.errors import StudyError
    from flows.service.supervisor import supervise
    from flows.web.config import Config, Part, check_address, name_studies, open_home

    url, prefect_url = url or None, prefect_url or None
    check_address("--url", url)
    check_address("--prefect-url", prefect_url)
    check_address("--prefect-api", prefect_api, with_path=True)
    if prefect_api and only == "prefect":
        raise StudyError("--prefect-api names a server that is running already.")
    if port == prefect_port and not (only or prefect_api):
        raise StudyError("--port and --prefect-port must differ.")
    config = Config(
        studies=name_studies([study, *more]),
        home=open_home(home),
        host=host,
        port=port,
        url=url,
        prefect_port=prefect_port,
        prefect_api=prefect_api,
        prefect_url=prefect_url,
    )
    for key, fault in config.faults().items():
        console.print(
            f"{key} takes no uploads and starts no runs until this is mended. {fault}", style="red"
        )
    parts: list[Part] = ["runner", "web"] if prefect_api else ["prefect", "runner", "web"]
    supervise(config, [only] if only else parts, database)


def account(
    name: str,
    /,
    *,
    role: Literal["technician", "statistician", "admin"] | None = None,
    home: Home = None,
) -> None:
    """Make a login for the lab's pages, or reset one, and print its new password.

    Parameters
    ----------
    name
        The user's name.
    role
        What they may do. An existing account keeps its role unless you give one.
    home
        The service's folder, if not ~/.rodent-pheno.
    """
    from flows.errors import StudyError
    from flows.web.accounts import Accounts
    from flows.web.config import open_home

    accounts = Accounts(open_home(home))
    existing = accounts.find(name)
    role = role or (existing.role if existing else None)
    if role is None:
        raise StudyError(f"There is no account {name!r}. To make one, give its --role.")
    password = accounts.set_user(name, role)
    console.print(f"The new password of {name} ({role}):")
    print(password)


COMMANDS = (serve, account)
