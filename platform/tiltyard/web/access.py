"""Who is calling. The API takes a key in a header only; the pages also take the cookie of a login."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response

from tiltyard.errors import Forbidden
from tiltyard.service.requests import Caller
from tiltyard.store.keys import Key
from tiltyard.web.dependencies import queue_of

_LOGIN_SECONDS = 7 * 86_400
BAD_KEY = "This key is unknown, or has been revoked."


def by_key(request: Request) -> Caller:
    request.state.is_api = True
    if caller := _holder_of_key(request):
        request.state.caller = caller
        return caller
    raise HTTPException(401, "This takes a key, as `Authorization: Bearer KEY`.")


def is_api(request: Request) -> bool:
    return getattr(request.state, "is_api", False)


def by_key_or_login(request: Request) -> Caller:
    if caller := visitor(request):
        return caller
    raise HTTPException(401, "Log in with your key.")


def reader(request: Request) -> Caller | None:
    """None for a stranger, where the pages are public."""
    if queue_of(request).service_config().settings.public_pages:
        return visitor(request)
    return by_key_or_login(request)


def visitor(request: Request) -> Caller | None:
    refuse_other_sites(request)
    request.state.caller = caller = _holder_of_key(request) or _holder_of_login(request)
    return caller


def refuse_other_sites(request: Request) -> None:
    """SameSite is not enough: to a browser, every port of a host is the same site."""
    if request.method == "GET":
        return
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    is_own_origin = origin is None or origin.partition("://")[2] == request.headers.get("Host")
    if not (site in ("same-origin", "none") if site else is_own_origin):
        raise Forbidden("This request came from another site's page.")


def _holder_of_key(request: Request) -> Caller | None:
    scheme, _, key = request.headers.get("Authorization", "").partition(" ")
    key = (key if scheme.lower() == "bearer" else request.headers.get("developer_key", "")).strip()
    if not key:
        return None
    if found := queue_of(request).store.keys.find(key):
        return Caller(found.name, found.is_admin)
    raise HTTPException(401, BAD_KEY)


def _holder_of_login(request: Request) -> Caller | None:
    cookie = request.cookies.get(_cookie(request))
    key = queue_of(request).store.keys.find_by_login(cookie) if cookie else None
    return Caller(key.name, key.is_admin) if key else None


def log_in(request: Request, response: Response, key: Key) -> None:
    """The cookie is not the key, so it opens no API route."""
    _end_login(request)  # The browser is about to forget that cookie, and could never log it out.
    cookie = queue_of(request).store.keys.log_in(key, _LOGIN_SECONDS)
    is_https = request.url.scheme == "https" or request.headers.get("Origin", "").startswith("https:")
    response.set_cookie(
        _cookie(request), cookie, _LOGIN_SECONDS, secure=is_https, httponly=True, samesite="lax"
    )


def log_out(request: Request, response: Response) -> None:
    _end_login(request)
    response.delete_cookie(_cookie(request))


def _end_login(request: Request) -> None:
    if cookie := request.cookies.get(_cookie(request)):
        queue_of(request).store.keys.log_out(cookie)


def _cookie(request: Request) -> str:
    return f"tiltyard-{queue_of(request).store.id}"  # Two services on one host share a browser's cookies.


Developer = Annotated[Caller, Depends(by_key)]
LoggedIn = Annotated[Caller, Depends(by_key_or_login)]
