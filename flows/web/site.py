"""What every page needs: the service's state, who is asking, and the templates."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from flows.study.folder import Study, open_study
from flows.study.settings.study import Settings
from flows.web.accounts import Accounts, Role, User
from flows.web.config import Config
from flows.web.live_sessions import LiveSessions

ANSWER_SECONDS = 3600
TEMPLATES = Environment(
    loader=PackageLoader("flows.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Site:
    config: Config
    accounts: Accounts
    live_sessions: dict[str, LiveSessions]
    answers: dict[tuple[str, str], tuple[float, dict[str, Any]]] = field(default_factory=dict)
    """The outcomes of recent forms, with their times, by login and key."""

    @property
    def cookie(self) -> str:
        """Browsers share cookies between the ports of a host."""
        return f"rodent-pheno-{self.config.port}"


@dataclass(frozen=True)
class Visit:
    request: Request
    site: Site
    user: User | None

    def study(self, key: str) -> Study:
        if key not in self.site.config.studies:
            raise HTTPException(404, "No such study is being served.")
        return open_study(self.site.config.studies[key])

    def folder(self, key: str) -> Study:
        """The study with default settings, which reaches its results whatever study.toml says."""
        if key not in self.site.config.studies:
            raise HTTPException(404, "No such study is being served.")
        return Study(self.site.config.studies[key], Settings())

    def show_once(self, address: str, **values: Any) -> RedirectResponse:
        """Answer a form by leading to a page, so that Reload and Back do not send the form again.

        That page gets `values` from `shown`. They are kept in memory, and only for this login.
        """
        key, answers = secrets.token_urlsafe(12), self.site.answers
        for old, (made, _) in list(answers.items()):
            if time.monotonic() - made > ANSWER_SECONDS:
                answers.pop(old, None)
        answers[self._login, key] = time.monotonic(), values
        return RedirectResponse(f"{address}{'&' if '?' in address else '?'}shown={key}", 303)

    def shown(self) -> dict[str, Any]:
        """What `show_once` left for this page, or nothing if that has expired."""
        key = self._login, self.request.query_params.get("shown", "")
        made, values = self.site.answers.get(key, (0.0, {}))
        return values if time.monotonic() - made <= ANSWER_SECONDS else {}

    @property
    def _login(self) -> str:
        return self.request.cookies.get(self.site.cookie, "")

    def require(self, *roles: Role) -> User:
        if self.user is not None and self.user.role in (*roles, "admin"):
            return self.user
        if self.user is None:
            raise HTTPException(401, "Log in to see this.")
        raise HTTPException(403, f"This is for the role {' or '.join((*roles, 'admin'))}.")

    def page(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        common = {
            "user": self.user,
            "role": self.user.role if self.user else None,
            "logged_in": self.user is not None,
            "key": None,
            "error": None,
        }
        return HTMLResponse(TEMPLATES.get_template(template).render(common | values), status)


def visit_of(request: Request) -> Visit:
    site: Site = request.app.state.site
    user = site.accounts.holder_of(request.cookies.get(site.cookie, ""), "login")
    return Visit(request, site, user)


Visitor = Annotated[Visit, Depends(visit_of)]
