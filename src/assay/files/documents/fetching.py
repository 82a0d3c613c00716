"""Fetches one URL, with a limit on its size and, if a model chose it, on where it may lead."""

import ipaddress
import socket
import time
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx2

from assay import limits
from assay.errors import UsageError

_SILENCE_SECONDS = 30
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


@dataclass(frozen=True)
class Fetched:
    url: str
    """As it was asked for, without any login."""
    data: bytes
    media_type: str
    encoding: str | None


def fetch(url: str, *, public_only: bool = False) -> Fetched:
    shown, data = url, bytearray()
    deadline = time.monotonic() + limits.FETCH_SECONDS
    try:
        address = urlsplit(url)
        shown = address._replace(netloc=address.netloc.rpartition("@")[2], fragment="").geturl()
        client = httpx2.Client(
            transport=_PublicOnly() if public_only else None,
            timeout=_SILENCE_SECONDS,
            headers={"User-Agent": "assay"},
        )
        with client, closing(_final_response(client, url, shown)) as response:
            if response.is_error:
                raise UsageError(f"Cannot fetch {shown}: HTTP {response.status_code}.")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > limits.FILE_BYTES:
                    raise UsageError(f"{shown} is larger than the limit of {limits.FILE_BYTES // 10**6} MB.")
                if time.monotonic() > deadline:
                    raise UsageError(f"{shown} took over {limits.FETCH_SECONDS} seconds to arrive.")
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise UsageError(f"Cannot fetch {shown}: {str(error).rstrip('.') or type(error).__name__}.") from error
    media_type = response.headers.get("content-type", "text/html").partition(";")[0].strip().lower()
    return Fetched(shown, bytes(data), media_type, response.charset_encoding)


def _final_response(client: httpx2.Client, url: str, shown: str) -> httpx2.Response:
    """The client would follow redirects itself, but only after reading each one's body, however long."""
    request = client.build_request("GET", url)
    for _ in range(limits.REDIRECTS + 1):
        response = client.send(request, stream=True)
        if not response.has_redirect_location:
            return response
        response.close()
        if response.next_request is None:
            raise UsageError(f"Cannot fetch {shown}: it redirects to a malformed address.")
        request = response.next_request
    raise UsageError(f"{shown} redirects more often than the limit of {limits.REDIRECTS} times.")


def is_public(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(parsed) % 2**32) if parsed in _NAT64 else None
        if inner := parsed.ipv4_mapped or parsed.sixtofour or translated:
            return is_public(str(inner))
        if parsed.is_site_local:
            return False
    return parsed.is_global and not (parsed.is_multicast or parsed.is_reserved)


class _PublicOnly(httpx2.HTTPTransport):
    """Checks each hop of a redirect, and connects to the address that it checked, so a second lookup cannot differ."""

    def __init__(self) -> None:
        # Two names at one address must not share a connection, whose certificate was checked for only one.
        super().__init__(limits=httpx2.Limits(max_keepalive_connections=0))

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        host = request.url.raw_host.decode("ascii")
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except OSError as error:
            raise httpx2.ConnectError(f"the name {host} does not resolve") from error
        addresses = [str(entry[4][0]) for entry in sorted(found, key=lambda entry: entry[0] != socket.AF_INET)]
        if not all(map(is_public, addresses)):
            raise httpx2.ConnectError(
                f"{host} is a private address, which needs allow_private_addresses = true under [research]"
            )
        url, extensions = request.url.copy_with(host=addresses[0]), {**request.extensions, "sni_hostname": host}
        return super().handle_request(
            httpx2.Request(request.method, url, headers=request.headers, extensions=extensions)
        )
