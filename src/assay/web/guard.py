"""Who may ask the server what.

Any page in a browser can send requests to a loopback port, so the Host must be ours, which stops
DNS rebinding, and so must any Origin. Whatever spends or writes also needs the token.
"""

import ipaddress
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from assay import limits
from assay.web.rendering import locked_page

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_HOW = "Open the address that `assay ui` printed, which has the token, or send it as `Authorization: Bearer …`."


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Guard:
    token: str
    exposed: bool
    """It listens beyond loopback, where its names are not known, so reading needs the token too."""

    async def __call__(self, request: Request, serve: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._refusal(request) or self._sign_in(request) or await serve(request)
        response.headers.update(_HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            name, origin_host = urlsplit(f"//{host}").hostname, origin and urlsplit(origin).netloc
        except ValueError:
            return _refused(403, "The Host or Origin header is malformed.")
        if not (self.exposed or is_loopback(name)):
            return _refused(403, "This server answers only to localhost and loopback addresses.")
        if origin is not None and origin_host != host:
            return _refused(403, "Requests from other sites are refused.")
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        offered = (bearer, request.cookies.get(self._cookie, ""), request.query_params.get("token", ""))
        request.state.has_token = any(map(self._matches, offered))
        writes = request.method not in {"GET", "HEAD"}
        if (writes or self.exposed) and not (request.state.has_token or _is_static(request)):
            if not (writes or request.url.path.startswith("/api/")):
                return locked_page(request)
            return _refused(401, f"This needs the token. {_HOW}")
        length = request.headers.get("content-length", "")
        if writes and not (length.isdigit() and int(length) <= limits.REQUEST_BYTES):
            return _refused(413, f"A request needs a Content-Length of at most {limits.REQUEST_BYTES // 10**6} MB.")
        return None

    def _sign_in(self, request: Request) -> Response | None:
        """Moves the token from the address, where it would be copied along with a link, to a cookie."""
        if request.method != "GET" or not self._matches(request.query_params.get("token", "")):
            return None
        address = request.url.remove_query_params("token")
        path = f"/{address.path.lstrip('/')}"  # Two slashes would lead to another host.
        response = RedirectResponse(f"{path}?{address.query}" if address.query else path, 303)
        response.set_cookie(self._cookie, self.token, max_age=365 * 86_400, httponly=True, samesite="strict")
        return response

    def _matches(self, offered: str) -> bool:
        return secrets.compare_digest(offered.encode(), self.token.encode())

    @property
    def _cookie(self) -> str:
        # Cookies ignore ports, so each project needs a name of its own.
        return f"assay_{self.token[:6]}"


def _is_static(request: Request) -> bool:
    """These files hold nothing of the project's, and the page that asks for the token needs them."""
    return request.method == "GET" and request.scope["path"].startswith("/static/")


def _refused(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)
