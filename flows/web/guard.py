"""Checks on every request, made before any of its body is read."""

from urllib.parse import urlsplit

from fastapi import Request
from fastapi.responses import PlainTextResponse, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flows.web.config import Config, is_loopback

LARGEST_FORM_BYTES = 64_000
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self' data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    # On a shared PC, the Back button must not bring up the last person's results.
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, config: Config) -> None:
        self._app, self._config = app, config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        # Another site can point a name of its own at 127.0.0.1, and would pass for this one.
        if self._config.is_private and not is_loopback(request.url.hostname or ""):
            return PlainTextResponse("Unknown host name. Behind a proxy, serve with --url.", 400)
        if request.method in ("GET", "HEAD"):
            return None
        if not self._is_from_here(request):
            return PlainTextResponse("Refused: this form was not sent from the lab's pages.", 403)
        length = request.headers.get("content-length", "0")
        if "transfer-encoding" in request.headers or not length.isdecimal():
            return PlainTextResponse("The request must state its length.", 411)
        # An upload has its study's own limit.
        if int(length) > LARGEST_FORM_BYTES and not request.scope["path"].endswith("/upload"):
            return PlainTextResponse("The form is too large.", 413)
        return None

    def _is_from_here(self, request: Request) -> bool:
        source = request.headers.get("origin") or request.headers.get("referer")
        if source is None:
            # A script says nothing of where it comes from. A browser must.
            return "Mozilla" not in request.headers.get("user-agent", "")
        own = (request.headers.get("host"), urlsplit(self._config.web_address).netloc)
        return source.partition("://")[2].partition("/")[0] in own
