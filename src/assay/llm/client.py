"""An HTTP client for one provider, with the proxy and certificates that its official SDK would use."""

import ipaddress
import ssl
import urllib.request
from contextlib import suppress

import aiohttp
from yarl import URL

from assay.errors import UsageError

_CONNECT_SECONDS = 20
_IDLE_SECONDS = 4  # Many servers hang up after 5, and a request that meets that counts as maybe billed.


def open_client(address: URL, silence_seconds: float) -> aiohttp.ClientSession:
    """It holds no key, as it shows its own headers to a proxy too. Limiting connections is the throttle's job."""
    tls = _system_trust() if address.scheme == "https" else True
    proxy = _proxy_for(address)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=tls),
        headers={"accept": "application/json", "user-agent": "assay"},
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence_seconds),
        cookie_jar=aiohttp.DummyCookieJar(),
        proxy=proxy,
    )


def _system_trust() -> ssl.SSLContext:
    """Python's own default finds no certificates on some systems."""
    from httpx2 import create_ssl_context

    return create_ssl_context()


def _proxy_for(address: URL) -> str | None:
    """Looked up once. aiohttp's `trust_env` would do it for each request, in a thread, and read `.netrc` too."""
    if _is_loopback(address.host or "") or urllib.request.proxy_bypass(f"{address.host}:{address.port}"):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if proxy and proxy.lower().startswith("socks"):
        raise UsageError(
            f"The proxy for {address.host} is a SOCKS proxy, and assay speaks only to HTTP ones. "
            f"Set {address.scheme.upper()}_PROXY to an HTTP proxy, or add {address.host} to NO_PROXY."
        )
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
