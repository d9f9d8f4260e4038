"""The FastAPI application: its routes, who may use which, and the form that an error takes."""

from collections import defaultdict
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request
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


def health(queue: Queue) -> JSONResponse:
    """Needs no key. 200 while a driver is running, and otherwise 503."""
    if queue.has_driver():
        return JSONResponse({"status": "ok"})
    return ErrorResponse(503, "No driver is running. Start `tiltyard up`.").as_json()


def create_app(queue: SubmissionQueue, ask_model: AskModel) -> FastAPI:
    app = FastAPI(
        title="Tiltyard",
        version=version("tiltyard"),
        responses={"default": openapi.ERROR_RESPONSE},
        openapi_url=None,  # FastAPI's own page loads its scripts from other hosts, and would need no key.
        redirect_slashes=False,
    )
    app.state.queue, app.state.ask_model, app.state.pending = queue, ask_model, defaultdict(PendingRequests)
    for router in (chaiverse_routes.router, openai_routes.router, tiltyard_routes.router):
        checks = [Depends(openapi.BEARER_KEY), Depends(access.require_key), Depends(refuse_nul)]
        app.include_router(router, dependencies=checks)
    app.add_api_route("/health", health, tags=["Tiltyard"])
    for router, guard in (
        (login.router, access.refuse_other_sites),
        (pages.readable, access.require_reader),
        (pages.private, access.require_key_or_login),
        (openapi.router, access.require_reader),
    ):
        checks = [Depends(guard), Depends(refuse_nul)]
        app.include_router(router, dependencies=checks, include_in_schema=False)
    for kind in (InputError, Fault, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _handle_error)
    return app


def _handle_error(request: Request, error: Exception) -> Response:
    """The error in the form that the route's clients read: OpenAI's JSON, a page, or our JSON."""
    failure = _describe(error)
    response: Response
    if request.url.path.removeprefix(request.scope["root_path"]).startswith("/v1/"):
        response = openai_routes.error_response(failure)
    elif "text/html" in request.headers.get("Accept", "") and not hasattr(request.state, "is_api"):
        response = error_page(request, failure.status, failure.message)
    else:
        response = failure.as_json()
    response.headers.update(failure.headers)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})  # A 405 has `Allow`.
    return response


def _describe(error: Exception) -> ErrorResponse:
    match error:
        case InputError() | Fault():
            return ErrorResponse.of(error)
        case HTTPException():
            return ErrorResponse(error.status_code, error.detail)
        case RequestValidationError():
            causes = (f"{detail['loc'][-1]}: {detail['msg']}." for detail in error.errors())
            return ErrorResponse(422, " ".join(causes))
        case _:  # Its message could hold anything. The traceback is in the replica's log.
            return ErrorResponse(500, f"The service met an error of its own: {type(error).__name__}.")
