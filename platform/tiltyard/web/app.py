"""The FastAPI application: its routes, who may use which, and the form that an error takes."""

from collections import defaultdict
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException

from tiltyard.errors import Fault, InputError
from tiltyard.service.requests import SubmissionQueue
from tiltyard.serving.http import ErrorResponse
from tiltyard.serving.pending import PendingRequests
from tiltyard.web import access, chaiverse_routes, login, openai_routes, openapi, pages, tiltyard_routes
from tiltyard.web.dependencies import AskModel, Queue, refuse_nul
from tiltyard.web.rendering import error_page

_health = APIRouter(tags=["Tiltyard"])


@_health.get("/health")
def health(queue: Queue) -> JSONResponse:
    """Needs no key. 200 while a driver is at work, and otherwise 503."""
    if queue.has_driver():
        return JSONResponse({"status": "ok"})
    return ErrorResponse(503, "No driver is running. Start `tiltyard up`.").as_json()


def create_app(queue: SubmissionQueue, ask: AskModel) -> FastAPI:
    app = FastAPI(
        title="Tiltyard",
        version=version("tiltyard"),
        responses={"default": openapi.ERROR_RESPONSE},
        openapi_url=None,  # FastAPI's own page loads its scripts from other hosts, and would need no key.
        redirect_slashes=False,
    )
    app.state.queue, app.state.ask, app.state.waiting = queue, ask, defaultdict(PendingRequests)
    for router in (chaiverse_routes.router, openai_routes.router, tiltyard_routes.router):
        checks = [Depends(openapi.BEARER_KEY), Depends(access.by_key), Depends(refuse_nul)]
        app.include_router(router, dependencies=checks)
    app.include_router(_health)
    for router, guard in (
        (login.router, access.refuse_other_sites),
        (pages.readable, access.reader),
        (pages.private, access.by_key_or_login),
        (openapi.router, access.reader),
    ):
        checks = [Depends(guard), Depends(refuse_nul)]
        app.include_router(router, dependencies=checks, include_in_schema=False)
    for kind in (InputError, Fault, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refuse)
    return app


def _refuse(request: Request, error: Exception) -> Response:
    refusal = _explain(error)
    response: Response
    if request.url.path.removeprefix(request.scope["root_path"]).startswith("/v1/"):
        response = openai_routes.error_response(refusal)
    elif "text/html" in request.headers.get("Accept", "") and not access.is_api(request):
        response = error_page(request, refusal.status, refusal.message)
    else:
        response = refusal.as_json()
    response.headers.update(refusal.headers)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})  # A 405 has `Allow`.
    return response


def _explain(error: Exception) -> ErrorResponse:
    match error:
        case InputError() | Fault():
            return ErrorResponse.of(error)
        case HTTPException():
            return ErrorResponse(error.status_code, error.detail)
        case RequestValidationError():
            return ErrorResponse(422, " ".join(f"{one['loc'][-1]}: {one['msg']}." for one in error.errors()))
        case _:  # Its message could hold anything. The traceback is in the replica's log.
            return ErrorResponse(500, f"The service met an error of its own: {type(error).__name__}.")
