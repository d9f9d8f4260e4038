"""The OpenAPI document, and a page made from it."""

import json
from collections import defaultdict
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel

from tiltyard.web.rendering import page

router = APIRouter()

_SCHEMAS = "#/components/schemas/"
_EXAMPLES: dict[str, Any] = {
    "Upload": {"name": "my-model", "files": {"config.json": {"size": 861, "sha256": "..."}}},
    "ServedModel": {"model_repo": "HuggingFaceTB/SmolLM2-135M-Instruct"},
    "Conversation": {"chat_history": [{"sender": "user", "message": "Hello!"}]},
    "ChatCompletion": {"model": "ID", "messages": [{"role": "user", "content": "Hello!"}]},
}
_REFUSAL = {
    "description": "A refusal or a fault. Under /v1, `error` is an object with a `message`.",
    "content": {"application/json": {"schema": {"type": "object", "required": ["error"]}}},
}


def body_of(kind: type[BaseModel]) -> dict[str, Any]:
    """For a route that reads its body itself."""
    schema = kind.model_json_schema(ref_template=_SCHEMAS + "{model}")
    content = {"schema": schema, "example": _EXAMPLES[kind.__name__]}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def document(app: FastAPI) -> dict[str, Any]:
    found = get_openapi(title=app.title, version=app.version, routes=app.routes)
    schemas: dict[str, Any] = {}
    for path, operations in found["paths"].items():
        for operation in operations.values():
            operation["responses"] = {"200": operation["responses"]["200"], "default": _REFUSAL}
            operation["security"] = [] if path == "/health" else [{"key": []}]
            if content := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                own = content["schema"]
                schemas |= own.pop("$defs", {}) | {own["title"]: own}
                content["schema"] = {"$ref": _SCHEMAS + own["title"]}
    bearer = {"key": {"type": "http", "scheme": "bearer"}}
    return found | {"components": {"schemas": schemas, "securitySchemes": bearer}}


@router.get("/openapi.json")
def openapi(request: Request) -> dict[str, Any]:
    return document(request.app)


@router.get("/docs")
def docs(request: Request) -> Response:
    found, groups = document(request.app), defaultdict(list)
    for path, operations in found["paths"].items():
        for method, operation in operations.items():
            content = operation.get("requestBody", {}).get("content", {}).get("application/json")
            groups[operation["tags"][0]].append(
                {
                    "method": method.upper(),
                    "path": path,
                    "description": operation["description"],
                    "query": [one for one in operation.get("parameters", []) if one["in"] == "query"],
                    "body": content and _type(content["schema"]),
                    "example": content and json.dumps(content["example"]),
                }
            )
    schemas = {name: _fields(schema) for name, schema in found["components"]["schemas"].items()}
    return page(request, "reference", groups=groups, schemas=schemas)


def _fields(schema: dict[str, Any]) -> list[tuple[str, str, str]]:
    rows = []
    for name, field in schema["properties"].items():
        default = field.get("default")
        shown = "" if default is None or isinstance(default, dict) else json.dumps(default)
        rows.append((name, _type(field), "required" if name in schema.get("required", ()) else shown))
    return rows


def _type(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return str(schema["$ref"].removeprefix(_SCHEMAS))
    if "anyOf" in schema:
        return " or ".join(_type(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return " or ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    return f"list of {_type(schema['items'])}" if schema["type"] == "array" else str(schema["type"])
