"""How somebody else's server is reached: its route, the headers for its key, and the proxy on the way."""

from urllib.parse import urlsplit

import aiohttp

from tiltyard.endpoints.redaction import redact_error
from tiltyard.errors import Fault
from tiltyard.files.locations import split_url
from tiltyard.schema.hints import without_secrets

UNTRUSTED = "Its certificate cannot be trusted. If it is a private one, set SSL_CERT_FILE to its CA's file."


def completions_url(base_url: str) -> str:
    path, mark, query = base_url.partition("?")
    return f"{path}/chat/completions{mark}{query}"


def key_headers(url: str, key: str | None) -> dict[str, str]:
    """For each request. aiohttp would also show a session's own headers to the proxy."""
    if not key:
        return {}
    # Azure's versioned routes take a key in a header of their own, and only Entra's JWTs as a bearer.
    is_azure_key = "api-version=" in urlsplit(url).query and not key.startswith("eyJ")
    return {"Authorization": f"Bearer {key}"} | ({"api-key": key} if is_azure_key else {})


def proxy_for(url: str) -> str | None:
    """By the proxy variables. aiohttp's `trust_env` would read them, and ~/.netrc, for every request."""
    from requests.utils import get_environ_proxies, select_proxy

    if not (proxy := select_proxy(url, get_environ_proxies(url))):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        split_url(proxy, "http://proxy.example.com:3128")
    except ValueError as error:
        raise Fault(
            f"The proxy for {urlsplit(url).hostname} is not usable; {error}. Or set NO_PROXY."
        ) from None
    return proxy


def describe_connection(error: Exception, key: str | None) -> str:
    """An error may quote what the server sent, or the proxy's URL with its password."""
    said = without_secrets(redact_error(str(error), key))
    cause = f"{type(error).__name__}: {said}".strip().removesuffix(":")
    return f"{cause}. {UNTRUSTED}" if isinstance(error, aiohttp.ClientConnectorCertificateError) else cause
