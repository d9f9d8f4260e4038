"""Chaiverse's five templates, and the sets of them that have a name."""

import string
from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, BeforeValidator

from tiltyard.reading.fields import Form, Text, keyword

CHAT_TEMPLATE: Final = "chat_template"
_ANYWHERE = ("bot_name", "user_name", "memory", "prompt")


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
            if name is not None and (name not in allowed or format_spec or conversion):
                raise ValueError(rule)
        return with_real_newlines(template)

    return AfterValidator(check)


Template = Annotated[Text, _placeholders(*_ANYWHERE)]
MessageTemplate = Annotated[Text, _placeholders(*_ANYWHERE, "message")]


class Templates(Form):
    """One that is left out is Pygmalion's, as on Chaiverse."""

    memory_template: Template = "{bot_name}'s Persona: {memory}\n####\n"
    prompt_template: Template = "{prompt}\n<START>\n"
    bot_template: MessageTemplate = "{bot_name}: {message}\n"
    user_template: MessageTemplate = "{user_name}: {message}\n"
    response_template: Template = "{bot_name}:"
    truncate_by_message: bool = False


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
    if isinstance(given, dict | Templates):
        return Templates.model_validate(given)
    given = keyword(given)
    if given == CHAT_TEMPLATE:
        return given
    if isinstance(given, str) and given in NAMED:
        return NAMED[given]
    raise ValueError(f"it must be {', '.join(NAMED)}, {CHAT_TEMPLATE}, or a mapping of the five templates")


FormatterChoice = Annotated[Templates | Literal["chat_template"], BeforeValidator(_choose)]


def default_formatter(has_chat_template: bool) -> FormatterChoice:
    return CHAT_TEMPLATE if has_chat_template else NAMED["pygmalion"]
