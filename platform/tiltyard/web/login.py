"""Logging in to the pages, and out."""

import re

from fastapi import APIRouter, Depends, Request, Response

from tiltyard.web.access import BAD_KEY, cookie_name, require_key_or_login
from tiltyard.web.dependencies import FormBody, Queue
from tiltyard.web.rendering import page, redirect

router = APIRouter()

_LOGIN_SECONDS = 7 * 86_400
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
def login_page(request: Request, next: str = "/") -> Response:
    return page(request, "login", next=next, error=None)


@router.post("/login")
def log_in(request: Request, queue: Queue, form: FormBody) -> Response:
    """Sets a login's cookie. The cookie is not the key, so it opens no API route."""
    target = form.get("next", "/")
    if not (key := queue.store.keys.find(form.get("key", "").strip())):
        return page(request, "login", 401, next=target, error=BAD_KEY)
    name = cookie_name(request)
    if replaced := request.cookies.get(name):  # The browser will forget it, and could never log it out.
        queue.store.keys.log_out(replaced)
    cookie = queue.store.keys.log_in(key, _LOGIN_SECONDS)
    is_https = request.url.scheme == "https" or request.headers.get("Origin", "").startswith("https:")
    response = redirect(request, target if _LOCAL_PATH.fullmatch(target) else "/")
    response.set_cookie(name, cookie, _LOGIN_SECONDS, secure=is_https, httponly=True, samesite="lax")
    return response


@router.post("/logout", dependencies=[Depends(require_key_or_login)])
def log_out(request: Request, queue: Queue) -> Response:
    if cookie := request.cookies.get(cookie_name(request)):
        queue.store.keys.log_out(cookie)
    response = redirect(request, "/login")
    response.delete_cookie(cookie_name(request))
    return response
