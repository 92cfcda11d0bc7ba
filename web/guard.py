"""Who may see the pages, and what a browser may do with them."""

import hmac
import ipaddress
import secrets
from urllib.parse import quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracegrade.collector.refusals import UnauthenticatedError
from tracegrade.web.settings import Settings

SIGN_IN = "/sign-in"
MOST_BODY_BYTES = 256 * 2**20

_COOKIE = "tracegrade_session"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Doorkeeper:
    """Checks tokens. A browser shows one once, and gets a cookie that ends with this process."""

    def __init__(self, settings: Settings) -> None:
        self._tokens = settings.tokens
        self._session = secrets.token_urlsafe(32)

    def accepts(self, authorization: str) -> bool:
        try:
            if self._tokens is not None:
                self._tokens.check(authorization.encode())
        except UnauthenticatedError:
            return False
        return True

    def knows(self, request: Request) -> bool:
        cookie = request.cookies.get(_COOKIE, "").encode()
        return hmac.compare_digest(cookie, self._session.encode()) or self.accepts(
            request.headers.get("authorization", "")
        )

    def let_in(self, request: Request, response: Response) -> None:
        is_tls = request.headers.get("origin", request.url.scheme).startswith("https")
        response.set_cookie(_COOKIE, self._session, httponly=True, samesite="lax", secure=is_tls)


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, doorkeeper: Doorkeeper) -> None:
        self._app, self._settings, self._doorkeeper = app, settings, doorkeeper

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_static = scope["path"].startswith("/static/")

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # Pages hold prompts, which must not outlive `store:delete` in a browser's cache.
                headers["Cache-Control"] = "no-cache" if is_static else "no-store"
            await send(message)

        refusal = self._refusal(Request(scope), is_public=is_static or scope["path"] == SIGN_IN)
        await (refusal or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request, *, is_public: bool) -> Response | None:
        headers = request.headers
        if not self._is_ours(headers.get("host", "")):
            advice = "To reach it by that name, start it with --allow-host NAME."
            return PlainTextResponse(f"This server does not answer to that Host. {advice}", 403)
        is_reading = request.method in ("GET", "HEAD")
        if not is_reading and is_cross_site(request):
            return PlainTextResponse("Another site cannot post here.", 403)
        if not is_public and not self._doorkeeper.knows(request):
            if is_reading and "text/html" in headers.get("accept", ""):
                wanted = f"{request.url.path}?{request.url.query}".rstrip("?")
                return RedirectResponse(f"{SIGN_IN}?next={quote(wanted)}", 303)
            needed = "A token is needed. Reload the page, or send `Authorization: Bearer TOKEN`."
            return PlainTextResponse(needed, 401, {"WWW-Authenticate": "Bearer"})
        if "transfer-encoding" in headers:
            return PlainTextResponse("A Content-Length is needed.", 411)
        if int(headers.get("content-length", 0)) > (2**12 if is_public else MOST_BODY_BYTES):
            return PlainTextResponse(f"Send at most {MOST_BODY_BYTES // 2**20} MiB.", 413)
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but never an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name == "localhost" or name in self._settings.host_names:
                return "@" not in host
            is_loopback = ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False
        return is_loopback or self._settings.tokens is not None


def is_cross_site(request: Request) -> bool:
    """Whether a page of another origin made the request. Only a browser sends these headers."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
