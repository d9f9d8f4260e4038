"""The base classes of typed data, and parsing with errors that name the field and the value."""

from collections.abc import Collection
from contextvars import ContextVar
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from tiltyard.errors import InputError
from tiltyard.schema.hints import displayed, normalize_keys, snake_case, suggest, unknown_field

_SECRET_FIELDS = {"hf_token", "endpoint.api_key", "judge_key", "safety_key", "webhook_url", "engine_args"}
_EXPECTED = {
    "string_type": "text",
    "string_unicode": "valid Unicode text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "tuple_type": "a list",
    "model_type": "a mapping of fields to values",
    "dataclass_type": "a mapping of fields to values",
}
# Not pydantic's validation context, which a validator that builds another model would drop.
_READING_STORE = ContextVar("reading_store", default=False)


class Frozen(BaseModel):
    """Data that crosses a boundary: a process, a job or the database."""

    model_config = ConfigDict(frozen=True, protected_namespaces=(), hide_input_in_errors=True)


class Form(Frozen):
    """Data that a user typed. An unknown field is a mistake, and an empty one takes its default."""

    @classmethod
    def field_names(cls) -> Collection[str]:
        """The names that a hint for an unknown field chooses from."""
        return cls.model_fields

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = normalize_keys(data, cls.model_fields)
        for name in data:
            if name not in cls.model_fields and not is_reading_store():
                hint = cls._where_it_belongs(snake_case(str(name))) or suggest(str(name), cls.field_names())
                raise unknown_field(str(name), hint)
        return {name: value for name, value in data.items() if value is not None}

    @classmethod
    def _where_it_belongs(cls, name: str) -> str | None:
        """A hint for a field of a nested form, which lost indentation has moved one level up."""
        for parent, field in cls.model_fields.items():
            if isinstance(field.default, Form) and name in type(field.default).model_fields:
                return f"It belongs under {parent}."
        return None


FrozenT = TypeVar("FrozenT", bound=Frozen)


def from_store(kind: type[FrozenT], data: Any) -> FrozenT:
    """Stored JSON as a model. Another release may have written it, so no rule for new input applies."""
    token = _READING_STORE.set(True)
    try:
        return kind.model_validate(data)
    finally:
        _READING_STORE.reset(token)


def is_reading_store() -> bool:
    return _READING_STORE.get()


def parse(kind: type[FrozenT], data: Any, where: str) -> FrozenT:
    """A user's data as a model, or an InputError that starts with `where`."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise InputError("\n".join(f"{where}: {_explain(detail)}" for detail in error.errors()[:5])) from None


def _explain(detail: ErrorDetails) -> str:
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in detail["loc"])
    field = field.removeprefix(".")
    context = detail.get("ctx", {})
    match detail["type"]:
        case "unknown_field":
            return f"unknown field {field}{'.' if field else ''}{context['name']}. {context['hint']}"
        case "missing":
            return f"{field} is missing."
        case "value_error" if isinstance(context["error"], InputError):
            return f"{field}{'.' if field else ''}{context['error']}"
        case "value_error":
            rule = str(context["error"])
        case "literal_error":
            rule = "it must be " + context["expected"].replace("'", "")
        case kind if kind in _EXPECTED:
            rule = f"it must be {_EXPECTED[kind]}"
        case _:
            rule = detail["msg"]
    value = "not usable" if field in _SECRET_FIELDS else displayed(detail["input"], whole_file=not field)
    return f"{field or 'the content'} is {value}; {rule}{'' if rule.endswith(('.', '?')) else '.'}"
