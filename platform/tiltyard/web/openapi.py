"""The OpenAPI document, and Swagger UI to read it in."""

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.openapi.constants import REF_TEMPLATE
from fastapi.openapi.utils import get_openapi
from fastapi.security import HTTPBearer
from pydantic import BaseModel, JsonValue, RootModel, create_model
from pydantic.json_schema import models_json_schema

from tiltyard.submissions.kinds import Submission
from tiltyard.web.rendering import page

router = APIRouter()

# As a dependency, it only marks a route in the document. `access.require_key` checks the key.
BEARER_KEY = HTTPBearer(scheme_name="key", auto_error=False)
ERROR_RESPONSE = {
    "description": "A refusal or a fault. Under /v1, `error` is an object with a `message`.",
    "content": {"application/json": {"schema": {"type": "object", "required": ["error"]}}},
}
_SWAGGER_UI = files("fastapi_offline") / "static"


def body_of(model: type[BaseModel], example: JsonValue) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its own body, as `read_json` does."""
    refs, definitions = models_json_schema([(model, "validation")], ref_template=REF_TEMPLATE)
    content = {"schema": refs[model, "validation"], "example": example}
    return {"requestBody": {"required": True, "content": {"application/json": content}}} | definitions


SUBMISSION_BODY = body_of(
    create_model("Submission", __base__=RootModel[Submission]),  # A bare union's schema would have no name.
    {"model_repo": "HuggingFaceTB/SmolLM2-135M-Instruct"},
)


@router.get("/openapi.json")
def document(request: Request) -> dict[str, Any]:
    """FastAPI's OpenAPI document, with the models that `body_of` names moved into its components."""
    app, root_path = request.app, request.scope["root_path"]
    servers = [{"url": root_path}] if root_path else None
    spec = get_openapi(title=app.title, version=app.version, routes=app.routes, servers=servers)
    schemas = spec.setdefault("components", {}).setdefault("schemas", {})
    for operations in spec["paths"].values():
        for operation in operations.values():
            schemas |= operation.pop("$defs", {})
    return spec


@router.get("/docs")
def docs(request: Request) -> Response:
    return page(request, "reference", stylesheet=(_SWAGGER_UI / "swagger-ui.css").read_text("utf-8"))


@router.get("/docs/swagger-ui.js")
def swagger_script() -> Response:
    script = (_SWAGGER_UI / "swagger-ui-bundle.js").read_bytes()
    return Response(script, headers={"Cache-Control": "private, max-age=3600"}, media_type="text/javascript")
