"""Logging in to the pages, and out."""

import re

from fastapi import APIRouter, Depends, Request, Response

from tiltyard.web import access
from tiltyard.web.dependencies import FormBody, Queue
from tiltyard.web.rendering import page, redirect

router = APIRouter()

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
def form(request: Request, next: str = "/") -> Response:
    return page(request, "login", next=next, error=None)


@router.post("/login")
def log_in(request: Request, queue: Queue, given: FormBody) -> Response:
    wanted = given.get("next", "/")
    if not (key := queue.store.keys.find(given.get("key", "").strip())):
        return page(request, "login", 401, next=wanted, error=access.BAD_KEY)
    response = redirect(request, wanted if _OWN_PATH.fullmatch(wanted) else "/")
    access.log_in(request, response, key)
    return response


@router.post("/logout", dependencies=[Depends(access.by_key_or_login)])
def log_out(request: Request) -> Response:
    response = redirect(request, "/login")
    access.log_out(request, response)
    return response
