"""Who is calling. The API takes a key in a header only; the pages also take the cookie of a login."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request

from tiltyard.errors import Forbidden
from tiltyard.service.requests import Caller
from tiltyard.web.dependencies import queue_of

BAD_KEY = "This key is unknown, or has been revoked."


def require_key(request: Request) -> Caller:
    request.state.is_api = True
    if caller := _caller_from_key(request):
        request.state.caller = caller
        return caller
    raise HTTPException(401, "This route needs a key. Send `Authorization: Bearer KEY`.")


def require_key_or_login(request: Request) -> Caller:
    if caller := _page_caller(request):
        return caller
    raise HTTPException(401, "Log in with your key.")


def require_reader(request: Request) -> Caller | None:
    """The caller of a page that only reads. Where the pages are public, an anonymous caller is None."""
    if queue_of(request).service_config().settings.public_pages:
        return _page_caller(request)
    return require_key_or_login(request)


def _page_caller(request: Request) -> Caller | None:
    refuse_other_sites(request)
    caller, cookie = _caller_from_key(request), request.cookies.get(cookie_name(request))
    if not caller and cookie and (key := queue_of(request).store.keys.find_by_login(cookie)):
        caller = Caller(key.name, key.is_admin)
    request.state.caller = caller
    return caller


def refuse_other_sites(request: Request) -> None:
    """Refuses a cross-site POST. SameSite is not enough: it takes every port of a host for one site."""
    if request.method == "GET":
        return
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    is_own_origin = origin is None or origin.partition("://")[2] == request.headers.get("Host")
    if not (site in ("same-origin", "none") if site else is_own_origin):
        raise Forbidden("This request came from another site's page.")


def _caller_from_key(request: Request) -> Caller | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    secret = (secret if scheme.lower() == "bearer" else request.headers.get("developer_key", "")).strip()
    if not secret:
        return None
    if key := queue_of(request).store.keys.find(secret):
        return Caller(key.name, key.is_admin)
    raise HTTPException(401, BAD_KEY)


def cookie_name(request: Request) -> str:
    return f"tiltyard-{queue_of(request).store.id}"  # Two services on one host share a browser's cookies.


Developer = Annotated[Caller, Depends(require_key)]
LoggedIn = Annotated[Caller, Depends(require_key_or_login)]
