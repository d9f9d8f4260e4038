"""What an endpoint's response means: a completion, or one of a few kinds of failure."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.redaction import redact_error, redact_reply
from tiltyard.endpoints.stream import REASONING_FIELDS, is_stream, joined, parts_of
from tiltyard.submissions.generation import SAMPLING

FailureKind = Literal[
    "transient",  # The same request may succeed later.
    "filtered",  # A content filter, or the model, declines this prompt.
    "invalid",  # Something in the request is not taken, which may be true of every request.
    "forbidden",  # The key may not use this model, or a firewall dislikes this prompt.
    "no reply",  # A chat completion without a message, as Gemini gives for a prompt that it blocks.
    "no credit",
    "fatal",
]

_NO_CREDIT = "The account is out of credit. Add some, or raise its limit."
_NOT_A_CHAT = "That is not a chat completion. Check the URL."
_LONGEST_ERROR, _LONGEST_READ = 500, 20_000
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_BROKEN_ENDINGS = ("error", "abort", "insufficient_system_resource")
# In a finish reason, or in an error's code.
_FILTER = re.compile(
    r"(?i)content_(filter|policy)|safety|prohibited|recitation|blocklist|refusal|guardrail|data_inspection"
)
_CREDIT = re.compile(
    r"(?i)insufficient.(quota|balance|credit)|billing_|budget.(limit.)?exceeded|credit balance"
)
# How an error names a part of the request.
_BLAME = {
    "roles": re.compile(r"(?i)roles must alternate|role (is )?not supported"),
    "max_tokens": re.compile(r"(?i)(unsupported|not supported|\buse\b).*max_completion_tokens"),
    "stop": re.compile(r"(?i)\bstop(\b|.?sequences)"),
    **{name: re.compile(name.replace("_", "_?"), re.IGNORECASE) for name in SAMPLING},
}
_ADVICE = {
    401: "Check the key.",
    403: "Check the key.",
    404: "Check the model's name, and the URL's /v1.",
    407: "Check the password in the proxy variables.",
}


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    text: str  # Short, and without the key.
    advice: str = ""
    status: int | None = None  # For a 200 that holds an error, the error's own.
    blamed: frozenset[str] = frozenset()  # Read before the key is hidden, as a key of `x` is in `max_tokens`.


def read_response(
    status: int, content: bytes, key: str | None, asks_to_wait: bool = False
) -> Completion | Failure:
    """`asks_to_wait` is whether it came with Retry-After."""
    body: Any = None
    with suppress(*_MALFORMED):
        body = joined(content) if is_stream(content) else json.loads(content)
    error = _error_in(body)
    if status == 200 and error is None:
        with suppress(*_MALFORMED):
            found = _read_choice(body, key)
            if isinstance(found, Completion):
                return found
            return Failure(found, quoted(status, content, key), _NOT_A_CHAT * (found == "fatal"))
        if not is_stream(content):
            return Failure("fatal", quoted(status, content, key), _NOT_A_CHAT)
    code = _inner_status(error or {}) if status == 200 else status
    kind = _kind(code, error or {}, asks_to_wait)
    advice = _NO_CREDIT if kind == "no credit" else _ADVICE.get(code, "Check the URL." * (kind == "fatal"))
    said = _excerpt(content, None)
    blamed = frozenset(name for name, pattern in _BLAME.items() if pattern.search(said))
    return Failure(kind, quoted(status, content, key), advice, code, blamed)


def quoted(status: int, content: bytes, key: str | None) -> str:
    verdict = f", but not a {'whole ' * is_stream(content)}reply" if status == 200 else ""
    return f"HTTP {status}{verdict}: {_excerpt(content, key)}"


def _excerpt(content: bytes, key: str | None) -> str:
    """The start of a response that is not a reply, or the end of a stream, which is where it went wrong."""

    def cut(text: str, length: int) -> str:
        return text[-length:] if is_stream(content) else text[:length]

    text = redact_error(cut(" ".join(content.decode(errors="replace").split()), _LONGEST_READ), key)
    return cut(text, _LONGEST_ERROR)


def _read_choice(body: Any, key: str | None) -> Completion | FailureKind:
    if body["choices"] == []:
        return "no reply"
    choice = body["choices"][0]
    message, ending = choice.get("message") or {}, str(choice.get("finish_reason") or "").lower()
    if _FILTER.search(ending) or message.get("refusal"):
        return "filtered"
    if ending in _BROKEN_ENDINGS:
        return "transient"
    if not message and (not ending or "text" in choice or "delta" in choice):  # Another API's answer.
        return "fatal"
    if message or ending in ("length", "stop"):
        return _completion(message, ending, body.get("usage") or {}, key)
    return "no reply"


def _completion(message: dict[str, Any], ending: str, usage: dict[str, Any], key: str | None) -> Completion:
    parts = parts_of(message.get("content"))
    said = [part for part in parts if part.get("type") not in ("thinking", "reasoning")]
    text = "".join(part.get("text") or "" for part in said)
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return Completion(
        text=redact_reply(text.encode(errors="replace").decode().strip(), key),
        input_tokens=_count(usage.get("prompt_tokens")),
        output_tokens=_count(usage.get("completion_tokens")),
        was_capped=ending == "length",
        cached_tokens=_count(cached, usage.get("prompt_cache_hit_tokens"), usage.get("cached_tokens")),
        has_reasoning=len(said) < len(parts) or any(map(message.get, REASONING_FIELDS)),
    )


def _count(*given: Any) -> int | None:
    return next((count for count in given if isinstance(count, int)), None)


def _error_in(body: Any) -> dict[str, Any] | None:
    """Gemini puts it in a list, OpenRouter at times in the choice, and vLLM once gave it bare."""
    with suppress(*_MALFORMED):
        body = body[0] if isinstance(body, list) else body
        error = body if body.get("object") == "error" else body.get("error") or body["choices"][0]["error"]
        if error:
            return error if isinstance(error, dict) else {"message": error}
    return None


def _inner_status(error: dict[str, Any]) -> int:
    """A gateway that has already answered 200 gives the real status in the error. With none, an outage."""
    code = str(error.get("code"))
    return int(code) if re.fullmatch(r"[45]\d\d", code) else 502


def _kind(status: int, error: dict[str, Any], asks_to_wait: bool) -> FailureKind:
    code, message = f"{error.get('code')} {error.get('type')}", str(error.get("message"))
    metadata = error.get("metadata")
    if _FILTER.search(code) or (status == 403 and isinstance(metadata, dict) and metadata.get("reasons")):
        return "filtered"
    if status == 402:
        return "transient" if asks_to_wait else "no credit"
    if _CREDIT.search(code) or _CREDIT.search(message[:100]):  # Further on, it may be quoting the prompt.
        return "no credit"
    if status in (400, 413, 422) or (status == 500 and _BLAME["roles"].search(message)):  # As llama.cpp.
        return "invalid"
    if status in (408, 409, 425, 429) or status >= 500:
        return "transient"
    return "forbidden" if status == 403 else "fatal"
