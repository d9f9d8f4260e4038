"""The process that renders chat templates: a line of JSON in, a line of JSON out, until its input ends.

It imports only Jinja, and so starts in a tenth of a second. A test compares its dialect with transformers'.
"""

import json
import resource
import signal
import sys
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

_MAX_ERROR_CHARACTERS = 1000


class _GenerationTag(Extension):
    """`{% generation %}` marks a reply for training, and writes nothing itself."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _strftime_now(format: str) -> str:
    return datetime.now().astimezone().strftime(format)


def _to_json(
    data: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Replaces Jinja's `tojson`, which escapes for HTML."""
    return json.dumps(
        data, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def dialect() -> ImmutableSandboxedEnvironment:
    jinja = ImmutableSandboxedEnvironment(
        extensions=["jinja2.ext.loopcontrols", _GenerationTag], lstrip_blocks=True, trim_blocks=True
    )
    jinja.globals.update(raise_exception=_raise_exception, strftime_now=_strftime_now)
    jinja.filters.update(tojson=_to_json)
    is_safe, answers = jinja.is_safe_attribute, dict[tuple[type, str], bool]()

    def is_safe_attribute(owner: Any, name: str, value: Any) -> bool:
        """The sandbox's answer, which depends only on the type and the name, and is slow to work out."""
        if (key := (type(owner), name)) not in answers:
            answers[key] = is_safe(owner, name, value)
        return answers[key]

    jinja.is_safe_attribute = is_safe_attribute  # type: ignore[assignment, method-assign]
    return jinja


@lru_cache(maxsize=32)
def _compiled(template: str) -> Template:
    return dialect().from_string(template)


def _render(template: str, variables: dict[str, object], seconds: float, characters: int) -> tuple[str, Any]:
    # The kernel ends the process when this much processor time is used, even in the middle of a power.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        text = _compiled(template).render(variables)
        return ("text", text) if len(text) <= characters else ("characters", len(text))
    except MemoryError:
        return "memory", None
    except Exception as error:
        kind = "" if isinstance(error, TemplateError) else f"{type(error).__name__}: "
        return "error", kind + str(error)[:_MAX_ERROR_CHARACTERS]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _serve(max_bytes: int) -> None:
    with suppress(ValueError):  # A lower limit already holds.
        resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))
    for fatal_signal in (signal.SIGPROF, signal.SIGPIPE):  # The parent may have ignored or blocked them.
        signal.signal(fatal_signal, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for line in sys.stdin.buffer:
        print(json.dumps(_render(*json.loads(line))), flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
