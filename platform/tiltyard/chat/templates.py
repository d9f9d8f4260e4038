"""Chaiverse's five templates, and the sets of them that have a name."""

import re
import string
from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from tiltyard.errors import InputError
from tiltyard.schema.fields import Text, keyword, number
from tiltyard.schema.hints import shown
from tiltyard.schema.models import Form

CHAT_TEMPLATE: Final = "chat_template"
PAIR: Final = "pair"
_ANYWHERE = ("bot_name", "user_name", "memory", "prompt")
_PLACEHOLDERS = (*_ANYWHERE, "message")
# What may be meant by a word in doubled braces, as Jinja and character cards write their placeholders.
_MEANT = {name: name for name in _PLACEHOLDERS} | {"char": "bot_name", "user": "user_name"}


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


Template = Annotated[Text, _placeholders(*_ANYWHERE)]
MessageTemplate = Annotated[Text, _placeholders(*_PLACEHOLDERS)]
# The share of the window that is dropped at a time. At 0 the window slides, and the field is left out.
TruncationStep = Annotated[float, number(at_least=0, at_most=0.5), Field(exclude_if=lambda step: not step)]


class Templates(Form):
    """One that is left out is Pygmalion's, as on Chaiverse."""

    memory_template: Template = "{bot_name}'s Persona: {memory}\n####\n"
    prompt_template: Template = "{prompt}\n<START>\n"
    bot_template: MessageTemplate = "{bot_name}: {message}\n"
    user_template: MessageTemplate = "{user_name}: {message}\n"
    response_template: Template = "{bot_name}:"
    truncate_by_message: bool = False
    truncation_step: TruncationStep = 0.0


def check_placeholders(templates: Templates, what: str) -> None:
    """For new input. `Templates` does not check this, because it also parses what is stored."""
    for field, template in templates:
        if template and isinstance(template, str) and (mistake := _mistake_in(field, template)):
            raise InputError(f"{what}.{field} is {shown(template)}; {mistake}.")


def _mistake_in(field: str, template: str) -> str | None:
    used = {name for _, name, _, _ in string.Formatter().parse(template)}
    if field in ("bot_template", "user_template") and "message" not in used:
        return "it has no placeholder for the message. Write {message}, in single braces"
    filled = template.format(**dict.fromkeys(_PLACEHOLDERS, "..."))
    for word in re.findall(r"\{\s*(\w+)\s*\}", filled):
        if meant := _MEANT.get(word.lower()):
            return f"doubled braces make {word} plain text. Write {{{meant}}}, in single braces"
    return None


class ChatTemplate(Form):
    """The model's own chat template, with options. Without any, it is the bare name."""

    name: Literal["chat_template"]
    truncation_step: TruncationStep = 0.0
    system_role: bool = Field(default=True, exclude_if=lambda is_used: is_used)


NAMED = {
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


def _choose(given: Any) -> Any:
    if isinstance(given, dict) and isinstance(given.get("name"), str):
        named = _choose(given["name"])
        if isinstance(named, Templates):
            return Templates.model_validate(dict(named) | {k: v for k, v in given.items() if k != "name"})
        given = ChatTemplate.model_validate(given | {"name": named})
    if isinstance(given, ChatTemplate):
        return given if given.truncation_step or not given.system_role else CHAT_TEMPLATE
    if isinstance(given, dict | Templates):
        return Templates.model_validate(given)
    given = keyword(given)
    if given == CHAT_TEMPLATE:
        return given
    if isinstance(given, str) and given in NAMED:
        return NAMED[given]
    raise ValueError(f"it must be {', '.join(NAMED)}, {CHAT_TEMPLATE}, or a mapping of the five templates")


def _choose_for_reward(given: Any) -> Any:
    return PAIR if keyword(given) == PAIR else _choose(given)


FormatterChoice = Annotated[Templates | ChatTemplate | Literal["chat_template"], BeforeValidator(_choose)]
RewardFormatterChoice = Annotated[
    Templates | ChatTemplate | Literal["chat_template", "pair"], BeforeValidator(_choose_for_reward)
]


def default_formatter(has_chat_template: bool) -> FormatterChoice:
    return CHAT_TEMPLATE if has_chat_template else NAMED["pygmalion"]
