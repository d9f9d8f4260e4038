"""Sending an HTTP request: the session, the proxy, the headers for a key, and what to say when it fails."""

import io
import json
import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp

from tiltyard.endpoints.redaction import redact_error
from tiltyard.errors import Fault
from tiltyard.files.locations import split_url
from tiltyard.schema.hints import without_secrets

UNTRUSTED_CERTIFICATE = (
    "Its certificate cannot be trusted. If it is a private one, set SSL_CERT_FILE to its CA's file."
)
CONNECTION_ERRORS = (aiohttp.ClientError, TimeoutError)


class HttpResponse(NamedTuple):
    status: int
    content: bytes
    retry_after: str  # The Retry-After header, or "".


def open_session(
    seconds: float | None, proxy: str | None = None, connect_seconds: float | None = None
) -> aiohttp.ClientSession:
    """A session with no cap on connections, in which each whole request may take `seconds`."""
    timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=connect_seconds)
    return aiohttp.ClientSession(timeout=timeout, connector=aiohttp.TCPConnector(limit=0), proxy=proxy)


async def send(
    session: aiohttp.ClientSession, url: str, body: object, key: str | None = None
) -> HttpResponse:
    """Makes a GET if `body` is None, and otherwise a POST: of bytes as they are, of anything else as JSON."""
    method, headers, data = "GET", key_headers(url, key), None
    if isinstance(body, bytes):
        method, data = "POST", io.BytesIO(body)
    elif body is not None:
        method, data = "POST", io.BytesIO(json.dumps(body).encode())
        headers["Content-Type"] = "application/json"
    # A redirect could take the key or the conversation to a host that the user never named.
    async with session.request(method, url, data=data, headers=headers, allow_redirects=False) as response:
        return HttpResponse(response.status, await response.read(), response.headers.get("Retry-After", ""))


def completions_url(base_url: str) -> str:
    path, mark, query = base_url.partition("?")
    return f"{path}/chat/completions{mark}{query}"


def key_headers(url: str, key: str | None) -> dict[str, str]:
    """The headers that carry a key. Pass them with each request: aiohttp shows a session's to the proxy."""
    if not key:
        return {}
    # Azure's versioned routes take a key in a header of their own, and only Entra's JWTs as a bearer.
    is_azure_key = "api-version=" in urlsplit(url).query and not key.startswith("eyJ")
    return {"Authorization": f"Bearer {key}"} | ({"api-key": key} if is_azure_key else {})


def proxy_for(url: str, use_all_proxy: bool = True) -> str | None:
    """The proxy that the environment names for a URL. aiohttp's `trust_env` would also read ~/.netrc."""
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or (proxies.get("all") if use_all_proxy else None)
    if not proxy or _is_in_no_proxy(parts.hostname or "", parts.port):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        split_url(proxy, "http://proxy.example.com:3128")
    except ValueError as error:
        raise Fault(f"The proxy for {parts.hostname} is not usable; {error}. Or set NO_PROXY.") from None
    return proxy


def _is_in_no_proxy(host: str, port: int | None) -> bool:
    no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    for entry in no_proxy.split(","):
        with suppress(ValueError):  # The standard library matches names and ports, but no CIDR ranges.
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
    return bool(proxy_bypass_environment(f"{host}:{port or ''}", {"no": no_proxy}))


def is_permanent(error: Exception) -> bool:
    """Whether no retry can fix a connection error: a proxy's refusal, a bad certificate or a bad URL."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return error.status in (403, 407)
    return isinstance(error, aiohttp.ClientConnectorCertificateError | aiohttp.InvalidURL)


def describe_connection_error(error: Exception, key: str | None) -> str:
    """The cause of a connection error, without the key or the proxy's password, which it may quote."""
    message = without_secrets(redact_error(str(error), key))
    cause = f"{type(error).__name__}: {message}".strip().removesuffix(":")
    return (
        f"{cause}. {UNTRUSTED_CERTIFICATE}"
        if isinstance(error, aiohttp.ClientConnectorCertificateError)
        else cause
    )
