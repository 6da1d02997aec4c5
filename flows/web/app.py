"""The web application."""

import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from threading import Thread
from urllib.parse import quote

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from flows.errors import USER_ERRORS
from flows.study.folder import open_study
from flows.web import account_pages, lab_pages, result_pages
from flows.web.accounts import Accounts
from flows.web.config import Config
from flows.web.guard import Guard
from flows.web.live_sessions import LiveSessions
from flows.web.site import Site, Visitor, visit_of

NEEDS_MENDING = "Something in the study's own files needs mending. Tell the scientist."
DISK_FULL = "The disk is full, so this was not saved. Tell the admin, then try again."

log = logging.getLogger("rodent-pheno")


def create_app(config: Config) -> FastAPI:
    site = Site(config, Accounts(config.home), {key: LiveSessions() for key in config.studies})

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        warming = Thread(target=_warm_up, args=[site], daemon=True)
        warming.start()
        yield
        warming.join(5)
        for sessions in site.live_sessions.values():
            sessions.close()

    app = FastAPI(openapi_url=None, lifespan=lifespan)
    app.state.site = site
    app.add_middleware(Guard, config=config)
    for pages in (account_pages, lab_pages, result_pages):
        app.include_router(pages.router)
    app.get("/")(_studies_page)
    app.get("/health")(lambda: PlainTextResponse("ok"))
    app.mount("/static", StaticFiles(packages=[("flows.web", "static")]))
    for kind in (HTTPException, RequestValidationError, *USER_ERRORS):
        app.add_exception_handler(kind, _explain)
    return app


def _warm_up(site: Site) -> None:
    """Read the studies at the start, so that the day's first verdict is as quick as the rest."""
    for key, folder in site.config.studies.items():
        with suppress(Exception):  # The pages report it.
            site.live_sessions[key].snapshot(open_study(folder))


def _studies_page(visit: Visitor) -> Response:
    visit.require("technician", "statistician")
    keys = list(visit.site.config.studies)
    if len(keys) == 1:
        return RedirectResponse(f"/studies/{quote(keys[0])}/", 303)
    return visit.page("studies.html", keys=keys)


def _explain(request: Request, error: Exception) -> Response:
    visit = visit_of(request)
    if isinstance(error, HTTPException):
        status, message = error.status_code, str(error.detail)
    elif isinstance(error, RequestValidationError):
        status, message = 400, f"`{error.errors()[0]['loc'][-1]}` is missing or is not valid."
    elif getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        status, message = 507, DISK_FULL
    else:
        log.warning("%s", error)
        # A fault in animals.csv or the factor table quotes their labels.
        is_blind = visit.user is None or visit.user.role == "technician"
        status, message = 503, NEEDS_MENDING if is_blind else str(error)
    if status == 401:
        then = f"{quote(request.url.path)}?{request.url.query}".rstrip("?")
        return visit.page("login.html", 401, then=then if request.method == "GET" else "/")
    return visit.page("error.html", status, error=message)
