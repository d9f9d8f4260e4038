"""The OpenAPI document, and Swagger UI to read it in."""

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from fastapi.security import HTTPBearer
from pydantic import JsonValue, TypeAdapter

from tiltyard.web.rendering import page

router = APIRouter()

# As a dependency, it only marks a route in the document. `access.by_key` checks the key.
BEARER_KEY = HTTPBearer(scheme_name="key", auto_error=False)
ERROR_RESPONSE = {
    "description": "A refusal or a fault. Under /v1, `error` is an object with a `message`.",
    "content": {"application/json": {"schema": {"type": "object", "required": ["error"]}}},
}
SUBMISSION_EXAMPLE: JsonValue = {"model_repo": "HuggingFaceTB/SmolLM2-135M-Instruct"}
UPLOAD_EXAMPLE: JsonValue = {"name": "my-model", "files": {"config.json": {"size": 861, "sha256": "..."}}}
CHAT_EXAMPLE: JsonValue = {"chat_history": [{"sender": "user", "message": "Hello!"}]}
COMPLETION_EXAMPLE: JsonValue = {"model": "ID", "messages": [{"role": "user", "content": "Hello!"}]}
_SWAGGER_UI = files("fastapi_offline") / "static"


def body_of(body_type: Any, example: JsonValue) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its own body, as `read_json` does. Any type will do."""
    schemas, definitions = TypeAdapter.json_schemas(
        [("body", "validation", TypeAdapter(body_type))], ref_template="#/components/schemas/{model}"
    )
    content = {"schema": schemas["body", "validation"], "example": example}
    return {"requestBody": {"required": True, "content": {"application/json": content}}} | definitions


def document(app: FastAPI, root_path: str = "") -> dict[str, Any]:
    """FastAPI's OpenAPI document, with the models that `body_of` names moved into its components."""
    servers = [{"url": root_path}] if root_path else None
    spec = get_openapi(title=app.title, version=app.version, routes=app.routes, servers=servers)
    schemas = spec.setdefault("components", {}).setdefault("schemas", {})
    for operations in spec["paths"].values():
        for operation in operations.values():
            schemas |= operation.pop("$defs", {})
    return spec


@router.get("/openapi.json")
def openapi(request: Request) -> dict[str, Any]:
    return document(request.app, request.scope["root_path"])


@router.get("/docs")
def docs(request: Request) -> Response:
    return page(request, "reference", stylesheet=(_SWAGGER_UI / "swagger-ui.css").read_text("utf-8"))


@router.get("/docs/swagger-ui.js")
def swagger_script() -> Response:
    script = (_SWAGGER_UI / "swagger-ui-bundle.js").read_bytes()
    return Response(script, headers={"Cache-Control": "private, max-age=3600"}, media_type="text/javascript")
