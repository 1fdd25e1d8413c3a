"""Authenticates every request before it is routed, static files included.

The checks run in this order: the Host header, the Origin header, the rate limit on invalid tokens,
and the bearer token or session cookie.
"""

import logging
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.recording import record_change
from lensfr.device.console.errors import ApiError, create_error_response
from lensfr.device.console.sessions import FailureRateLimiter, SessionStore
from lensfr.device.console.uploads import KIB, read_body
from lensfr.device.storage.home import Home
from lensfr.device.storage.tokens import Holder, Role, hash_token
from lensfr.errors import StorageError

STATIC_DIRECTORY = Path(__file__).parent / "static"
SESSION_COOKIE = "lensfr_session"
MAX_SIGN_IN_BYTES = 4 * KIB
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "style-src 'self' 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_logger = logging.getLogger(__name__)


class Principal(NamedTuple):
    """The authenticated caller, which routes find in `request.auth`."""

    name: str | None  # None for the door's own token.
    role: Role
    is_still_valid: Callable[[], bool]  # Checks the credential again, for a streamed response.

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"


def format_actor(request: Request, holder_name: str | None) -> str:
    """Return how the log names the client of `request`."""
    client = f"console at {request.scope['client'][0]}"
    return f"{holder_name} ({client})" if holder_name else client


class AuthMiddleware:
    """Serves sign-in and sign-out, and passes only authenticated requests to `app`.

    `find_holder` takes a token's hash. It is called for every request, so a token's sessions end
    as soon as it is withdrawn or expires. `home` holds the sessions and the log.
    """

    def __init__(
        self,
        app: ASGIApp,
        home: Home,
        find_holder: Callable[[str], Holder | None],
        extra_hosts: Sequence[str],
    ) -> None:
        self._app = app
        self._home = home
        self._find_holder = find_holder
        hostname = socket.gethostname()
        hosts = (*extra_hosts, "localhost", hostname, f"{hostname}.local")
        self._allowed_hosts = {host.lower() for host in hosts}
        self._sessions = SessionStore(home.sessions)
        self._rate_limiter = FailureRateLimiter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        request = Request(scope, receive)
        try:
            handler = await self._select_handler(request)
        except ApiError as error:
            handler = create_error_response(error)
        await handler(scope, receive, send_with_security_headers)

    async def _select_handler(self, request: Request) -> ASGIApp:
        """Return the application for an authenticated `request`, or else a response of our own."""
        self._check_host(request)
        _check_origin(request)
        path = request.scope["path"]
        if path == "/sign-in":
            return await self._sign_in(request)

        session_id = request.cookies.get(SESSION_COOKIE, "")
        if authorization := request.headers.get("Authorization"):
            scheme, _, token = authorization.encode("latin-1").partition(b" ")
            token_hash = hash_token(token.strip())
            if scheme.lower() == b"bearer" and await self._verify_token(request, token_hash):
                return self._attach_principal(request, lambda: self._find_holder(token_hash))
        elif self._find_session_holder(session_id):
            _require_origin_for_change(request)
            if request.method == "POST" and path == "/sign-out":
                self._sessions.delete_session(session_id)
                response = RedirectResponse("/sign-in", 303)
                response.delete_cookie(SESSION_COOKIE)
                return response
            return self._attach_principal(request, lambda: self._find_session_holder(session_id))

        if path in ("/", "/sign-out"):
            return RedirectResponse("/sign-in", 303)
        raise _create_unauthenticated_error()

    def _attach_principal(
        self, request: Request, find_holder: Callable[[], Holder | None]
    ) -> ASGIApp:
        """Set `request.auth` to the holder of the credential, and return the application."""
        holder = find_holder()
        if holder is None:
            raise _create_unauthenticated_error()
        request.scope["auth"] = Principal(holder.name, holder.role, lambda: find_holder() == holder)
        return self._app

    def _find_session_holder(self, session_id: str) -> Holder | None:
        token_hash = self._sessions.get_token_hash(session_id)
        return None if token_hash is None else self._find_holder(token_hash)

    def _explain_sign_out(self, session_id: str) -> str:
        """Return why a browser with `session_id` must sign in again, or "" if it need not."""
        if not session_id or self._find_session_holder(session_id):
            return ""
        if self._sessions.get_token_hash(session_id):
            return "You were signed out, because your token was withdrawn or has expired."
        return "Your session has ended. Sign in again."

    def _check_host(self, request: Request) -> None:
        """Refuse an unknown Host header, which prevents DNS rebinding."""
        host = request.headers.get("Host", "")
        hostname = None
        with suppress(ValueError):
            hostname = urlsplit(f"//{host}").hostname
        server_address = request.scope["server"][0]
        if "@" in host or hostname not in {*self._allowed_hosts, server_address}:
            message = "The Host header is not a name of this door. Add it to console.hosts."
            raise ApiError(400, "unknown_host", message)

    async def _sign_in(self, request: Request) -> Response:
        if request.method != "POST":
            session_id = request.cookies.get(SESSION_COOKIE, "")
            return _render_sign_in_page(self._explain_sign_out(session_id))
        body = await read_body(request, MAX_SIGN_IN_BYTES)
        form = parse_qs(body.decode(errors="replace"))
        token_hash = hash_token(form.get("token", [""])[0].strip().encode())
        try:
            holder = await self._verify_token(request, token_hash)
        except ApiError as error:
            return _render_sign_in_page(error.detail, error.status_code, error.headers)
        if holder is None:
            return _render_sign_in_page("That token is wrong, withdrawn or expired.", 401)

        await self._log_event(request, Event(EventType.SIGNED_IN, reason=holder.role), holder.name)
        response = RedirectResponse("/", 303)
        response.set_cookie(
            SESSION_COOKIE,
            self._sessions.create_session(token_hash),
            httponly=True,
            samesite="strict",
            secure=request.scope["scheme"] == "https",
        )
        return response

    async def _verify_token(self, request: Request, token_hash: str) -> Holder | None:
        """Return the token's holder, or else count a failure against the client's address.

        A rate-limited address gets status 429 for a valid token too. Otherwise the response would
        still tell it when a guess was right.
        """
        address = request.scope["client"][0]
        if delay_seconds := self._rate_limiter.compute_retry_delay(address):
            message = f"Too many wrong tokens. Try again in {delay_seconds} seconds."
            raise ApiError(429, "rate_limited", message, {"Retry-After": str(delay_seconds)})
        if holder := self._find_holder(token_hash):
            return holder
        self._rate_limiter.record_failure(address)
        if delay_seconds := self._rate_limiter.compute_retry_delay(address):
            reason = f"too many wrong tokens; refused for {delay_seconds} s"
            await self._log_event(request, Event(EventType.SIGN_IN_LOCKED_OUT, reason=reason))
        return None

    async def _log_event(
        self, request: Request, event: Event, holder_name: str | None = None
    ) -> None:
        """Log `event` if possible. A broken log must not keep an administrator from a lockdown."""
        actor = format_actor(request, holder_name)
        try:
            await run_in_threadpool(record_change, self._home, event, by=actor)
        except (StorageError, OSError) as error:
            _logger.warning("%s: %s", event.event, error)


def _check_origin(request: Request) -> None:
    own_origin = f"{request.scope['scheme']}://{request.headers['Host']}"
    if request.headers.get("Origin", own_origin) != own_origin:
        raise ApiError(403, "cross_origin", "Requests from other origins are refused.")


def _require_origin_for_change(request: Request) -> None:
    """Refuse a change that has only a cookie, since a forged request would carry that too."""
    if request.method not in ("GET", "HEAD") and "Origin" not in request.headers:
        message = "A request that makes a change needs an Origin header or a bearer token."
        raise ApiError(403, "cross_origin", message)


def _create_unauthenticated_error() -> ApiError:
    message = "Send the token as a Bearer token, or sign in."
    return ApiError(401, "unauthenticated", message, {"WWW-Authenticate": "Bearer"})


def _render_sign_in_page(
    message: str = "", status_code: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Return the sign-in page. `message` is inserted as HTML, so it must hold no user input."""
    page = (STATIC_DIRECTORY / "sign-in.html").read_text("utf-8")
    return HTMLResponse(page.replace("<!-- message -->", message), status_code, headers)
