from fastapi import FastAPI
from pydantic import BaseModel

from tiltyard.web.openapi import body_of, document


class Cat(BaseModel):
    lives: int


class Dog(BaseModel):
    tricks: list[str]


def test_a_body_that_is_a_union_refers_to_each_of_its_models():
    app = FastAPI()
    app.post("/pets", openapi_extra=body_of(Cat | Dog, {"lives": 9}))(lambda: None)
    spec = document(app)
    references = [{"$ref": f"#/components/schemas/{name}"} for name in ("Cat", "Dog")]
    body = spec["paths"]["/pets"]["post"]["requestBody"]["content"]["application/json"]
    assert body == {"schema": {"anyOf": references}, "example": {"lives": 9}}
    assert set(spec["components"]["schemas"]) == {"Cat", "Dog"}


def test_every_documented_route_but_health_is_marked_as_taking_a_key(api):
    paths = document(api.app)["paths"]
    operations = [(path, operation) for path in paths for operation in paths[path].values()]
    assert [path for path, operation in operations if operation.get("security") != [{"key": []}]] == [
        "/health"
    ]
