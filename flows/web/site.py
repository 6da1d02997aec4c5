"""What every page needs: the service's state, who is asking, and the templates."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from flows.study.folder import Study, open_study
from flows.web.accounts import Accounts, Role, User
from flows.web.config import Config, is_loopback
from flows.web.live_sessions import LiveSessions

# Whoever sits at the computer that runs the service, and has not logged in.
AT_THE_PC = User("lab PC", "technician")
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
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

    def require(self, *roles: Role) -> User:
        if self.user is not None and self.user.role in (*roles, "admin"):
            return self.user
        if self.user in (None, AT_THE_PC):
            raise HTTPException(401, "Log in to see this.")
        raise HTTPException(403, f"This is for the role {' or '.join((*roles, 'admin'))}.")

    def page(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        common = {
            "user": self.user,
            "role": self.user.role if self.user else None,
            "logged_in": self.user not in (None, AT_THE_PC),
            "key": None,
            "error": None,
        }
        return HTMLResponse(TEMPLATES.get_template(template).render(common | values), status)


def visit_of(request: Request) -> Visit:
    site: Site = request.app.state.site
    user = site.accounts.holder_of(request.cookies.get(site.cookie, ""), "login")
    is_local = (
        site.config.is_private
        and request.client is not None
        and is_loopback(request.client.host)
        and not any(header in request.headers for header in PROXY_HEADERS)
    )
    return Visit(request, site, user or (AT_THE_PC if is_local else None))


Visitor = Annotated[Visit, Depends(visit_of)]
