"""Chaiverse's five templates, and the sets of them that have a name."""

import re
import string
from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from tiltyard.errors import InputError
from tiltyard.schema.fields import Text, keyword, number
from tiltyard.schema.hints import displayed
from tiltyard.schema.models import Form

CHAT_TEMPLATE: Final = "chat_template"
PAIR: Final = "pair"
_COMMON_PLACEHOLDERS = ("bot_name", "user_name", "memory", "prompt")
_PLACEHOLDERS = (*_COMMON_PLACEHOLDERS, "message")
# What may be meant by a word in doubled braces, as Jinja and character cards write their placeholders.
_INTENDED_PLACEHOLDERS = {name: name for name in _PLACEHOLDERS} | {"char": "bot_name", "user": "user_name"}


def with_real_newlines(text: str) -> str:
    if "\\n" in text:
        raise ValueError(
            r'it holds a backslash and an n, not a newline. In YAML, only "\n" in double quotes is one'
        )
    return text


def _placeholders(*allowed: str) -> AfterValidator:
    choices = ", ".join(f"{{{name}}}" for name in allowed)
    rule = f"it may use {choices}, and doubles any other brace"

    def check(template: str) -> str:
        try:
            pieces = list(string.Formatter().parse(template))
        except ValueError:
            raise ValueError(f"a brace has no partner; {rule}") from None
        for _, name, format_spec, conversion in pieces:
            # An attribute or an index is part of the name, so `{memory.__class__}` is not allowed.
            if name is not None and (name not in allowed or format_spec or conversion):
                raise ValueError(rule)
        return with_real_newlines(template)

    return AfterValidator(check)


Template = Annotated[Text, _placeholders(*_COMMON_PLACEHOLDERS)]
MessageTemplate = Annotated[Text, _placeholders(*_PLACEHOLDERS)]
# The share of the window that is dropped at a time. At 0 the window slides, and the field is left out.
TruncationStep = Annotated[float, number(at_least=0, at_most=0.5), Field(exclude_if=lambda step: not step)]


class Templates(Form):
    """Chaiverse's five templates. A template that is left out is Pygmalion's, as on Chaiverse."""

    memory_template: Template = "{bot_name}'s Persona: {memory}\n####\n"
    prompt_template: Template = "{prompt}\n<START>\n"
    bot_template: MessageTemplate = "{bot_name}: {message}\n"
    user_template: MessageTemplate = "{user_name}: {message}\n"
    response_template: Template = "{bot_name}:"
    truncate_by_message: bool = False
    truncation_step: TruncationStep = 0.0


def check_placeholders(templates: Templates, where: str) -> None:
    """Refuses mistaken placeholders in new input. `Templates` does not, as it also parses stored data."""
    for field, template in templates:
        if template and isinstance(template, str) and (mistake := _mistake_in(field, template)):
            raise InputError(f"{where}.{field} is {displayed(template)}; {mistake}.")


def _mistake_in(field: str, template: str) -> str | None:
    used = {name for _, name, _, _ in string.Formatter().parse(template)}
    if field in ("bot_template", "user_template") and "message" not in used:
        return "it has no placeholder for the message. Write {message}, in single braces"
    filled = template.format(**dict.fromkeys(_PLACEHOLDERS, "..."))
    for word in re.findall(r"\{\s*(\w+)\s*\}", filled):
        if intended := _INTENDED_PLACEHOLDERS.get(word.lower()):
            return f"doubled braces make {word} plain text. Write {{{intended}}}, in single braces"
    return None


class ChatTemplate(Form):
    """The model's own chat template, with options. Without options, a formatter is just `chat_template`."""

    name: Literal["chat_template"]
    truncation_step: TruncationStep = 0.0
    system_role: bool = Field(default=True, exclude_if=lambda is_used: is_used)


PRESETS = {
    "pygmalion": Templates(),
    "vicuna": Templates(
        memory_template="### Instruction:\n{memory}\n",
        prompt_template="### Input:\n{prompt}\n",
        response_template="### Response:\n{bot_name}:",
    ),
    "chatml": Templates(
        memory_template="<|im_start|>system\n{memory}<|im_end|>\n",
        prompt_template="<|im_start|>user\n{prompt}<|im_end|>\n",
        bot_template="<|im_start|>assistant\n{bot_name}: {message}<|im_end|>\n",
        user_template="<|im_start|>user\n{user_name}: {message}<|im_end|>\n",
        response_template="<|im_start|>assistant\n{bot_name}:",
    ),
}


def _resolve(value: Any) -> Any:
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        named = _resolve(value["name"])
        if isinstance(named, Templates):
            return Templates.model_validate(dict(named) | {k: v for k, v in value.items() if k != "name"})
        value = ChatTemplate.model_validate(value | {"name": named})
    if isinstance(value, ChatTemplate):
        return value if value.truncation_step or not value.system_role else CHAT_TEMPLATE
    if isinstance(value, dict | Templates):
        return Templates.model_validate(value)
    value = keyword(value)
    if value == CHAT_TEMPLATE:
        return value
    if isinstance(value, str) and value in PRESETS:
        return PRESETS[value]
    raise ValueError(f"it must be {', '.join(PRESETS)}, {CHAT_TEMPLATE}, or a mapping of the five templates")


def _resolve_for_reward(value: Any) -> Any:
    return PAIR if keyword(value) == PAIR else _resolve(value)


FormatterChoice = Annotated[Templates | ChatTemplate | Literal["chat_template"], BeforeValidator(_resolve)]
RewardFormatterChoice = Annotated[
    Templates | ChatTemplate | Literal["chat_template", "pair"], BeforeValidator(_resolve_for_reward)
]


def default_formatter(has_chat_template: bool) -> FormatterChoice:
    return CHAT_TEMPLATE if has_chat_template else PRESETS["pygmalion"]
