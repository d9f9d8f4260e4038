"""What an endpoint's response means: a completion, or one of a few kinds of failure."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.redaction import redact_error, redact_reply
from tiltyard.endpoints.stream import REASONING_FIELDS, content_parts, is_stream, merge_events
from tiltyard.submissions.generation import SAMPLING

FailureKind = Literal[
    "transient",  # The same request may succeed later.
    "filtered",  # A content filter, or the model, declines this prompt.
    "invalid",  # Something in the request is not accepted, which may be true of every request.
    "forbidden",  # The key may not use this model, or a firewall dislikes this prompt.
    "no reply",  # A chat completion without a message, as Gemini gives for a prompt that it blocks.
    "no credit",
    "fatal",
]

_NO_CREDIT = "The account is out of credit. Add some, or raise its limit."
_CHECK_URL = "Check the URL."
_NOT_A_CHAT = f"That is not a chat completion. {_CHECK_URL}"
_MAX_EXCERPT, _MAX_REDACTED = 500, 20_000  # Characters.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_ABORTED_FINISH_REASONS = ("error", "abort", "insufficient_system_resource")
# In a finish reason, or in an error's code.
_FILTER = re.compile(
    r"(?i)content_(filter|policy)|safety|prohibited|recitation|blocklist|refusal|guardrail|data_inspection"
)
_CREDIT = re.compile(
    r"(?i)insufficient.(quota|balance|credit)|billing_|budget.(limit.)?exceeded|credit balance"
)
# How an error names a part of the request.
_FIELD_PATTERNS = {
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
class EndpointFailure:
    kind: FailureKind
    text: str  # Short, and without the key.
    advice: str = ""
    status: int | None = None  # For a 200 that holds an error, the error's own.
    named_in_error: frozenset[str] = frozenset()  # The parts of the request that the error names.
    input_tokens: int | None = None  # An answer that a filter stopped may report these two.
    output_tokens: int | None = None


def read_response(
    status: int, content: bytes, key: str | None, has_retry_after: bool = False
) -> Completion | EndpointFailure:
    """The completion in a response, or else the kind of failure that the response stands for."""
    body: Any = None
    with suppress(*_MALFORMED):
        body = merge_events(content) if is_stream(content) else json.loads(content)
    error = _error_in(body)
    if status == 200 and error is None:
        with suppress(*_MALFORMED):
            outcome = _read_choice(body, key)
            if isinstance(outcome, Completion):
                return outcome
            usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
            return EndpointFailure(
                outcome,
                describe_response(status, content, key),
                _NOT_A_CHAT if outcome == "fatal" else "",
                input_tokens=_first_count(usage.get("prompt_tokens")),
                output_tokens=_first_count(usage.get("completion_tokens")),
            )
        if not is_stream(content):
            return EndpointFailure("fatal", describe_response(status, content, key), _NOT_A_CHAT)
    code = _inner_status(error or {}) if status == 200 else status
    kind = _failure_kind(code, error or {}, has_retry_after)
    advice = _NO_CREDIT if kind == "no credit" else _ADVICE.get(code, _CHECK_URL if kind == "fatal" else "")
    excerpt = _excerpt(content, None)  # Not redacted: a key of `x` would hide a part of `max_tokens`.
    blamed = frozenset(name for name, pattern in _FIELD_PATTERNS.items() if pattern.search(excerpt))
    return EndpointFailure(kind, describe_response(status, content, key), advice, code, blamed)


def describe_response(status: int, content: bytes, key: str | None) -> str:
    expected = "a whole reply" if is_stream(content) else "a reply"
    heading = f"HTTP 200, but not {expected}" if status == 200 else f"HTTP {status}"
    return f"{heading}: {_excerpt(content, key)}"


def _excerpt(content: bytes, key: str | None) -> str:
    """The start of a response that is not a reply, or the end of a stream, which is where it went wrong."""

    def cut(text: str, length: int) -> str:
        return text[-length:] if is_stream(content) else text[:length]

    text = redact_error(cut(" ".join(content.decode(errors="replace").split()), _MAX_REDACTED), key)
    return cut(text, _MAX_EXCERPT)


def _read_choice(body: Any, key: str | None) -> Completion | FailureKind:
    if body["choices"] == []:
        return "no reply"
    choice = body["choices"][0]
    message, finish_reason = choice.get("message") or {}, str(choice.get("finish_reason") or "").lower()
    if _FILTER.search(finish_reason) or message.get("refusal"):
        return "filtered"
    if finish_reason in _ABORTED_FINISH_REASONS:
        return "transient"
    if not message and (not finish_reason or "text" in choice or "delta" in choice):  # Another API's answer.
        return "fatal"
    if message or finish_reason in ("length", "stop"):
        return _completion(message, finish_reason, body.get("usage") or {}, key)
    return "no reply"


def _completion(
    message: dict[str, Any], finish_reason: str, usage: dict[str, Any], key: str | None
) -> Completion:
    parts = content_parts(message.get("content"))
    visible = [part for part in parts if part.get("type") not in ("thinking", "reasoning")]
    text = "".join(part.get("text") or "" for part in visible)
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return Completion(
        text=redact_reply(text.encode(errors="replace").decode().strip(), key),
        input_tokens=_first_count(usage.get("prompt_tokens")),
        output_tokens=_first_count(usage.get("completion_tokens")),
        was_capped=finish_reason == "length",
        cached_tokens=_first_count(cached, usage.get("prompt_cache_hit_tokens"), usage.get("cached_tokens")),
        has_reasoning=len(visible) < len(parts) or any(map(message.get, REASONING_FIELDS)),
    )


def _first_count(*candidates: object) -> int | None:
    """The first that can be a count of tokens. A wilder one would overflow the store's sums."""
    return next((count for count in candidates if isinstance(count, int) and 0 <= count < 2**31), None)


def _error_in(body: Any) -> dict[str, Any] | None:
    """A body's error object, which Gemini puts in a list, OpenRouter in the choice, and old vLLM bare."""
    with suppress(*_MALFORMED):
        body = body[0] if isinstance(body, list) else body
        error = body if body.get("object") == "error" else body.get("error") or body["choices"][0]["error"]
        if error:
            return error if isinstance(error, dict) else {"message": error}
    return None


def _inner_status(error: dict[str, Any]) -> int:
    """The status inside the error of a gateway that had already answered 200. With none, 502."""
    code = str(error.get("code"))
    return int(code) if re.fullmatch(r"[45]\d\d", code) else 502


def _failure_kind(status: int, error: dict[str, Any], has_retry_after: bool) -> FailureKind:
    code, message = f"{error.get('code')} {error.get('type')}", str(error.get("message"))
    metadata = error.get("metadata")
    if _FILTER.search(code) or (status == 403 and isinstance(metadata, dict) and metadata.get("reasons")):
        return "filtered"
    if status == 402:
        return "transient" if has_retry_after else "no credit"
    if _CREDIT.search(code) or _CREDIT.search(message[:100]):  # Further on, it may be quoting the prompt.
        return "no credit"
    # llama.cpp answers a wrong order of roles with a 500.
    if status in (400, 413, 422) or (status == 500 and _FIELD_PATTERNS["roles"].search(message)):
        return "invalid"
    if status in (408, 409, 425, 429) or status >= 500:
        return "transient"
    return "forbidden" if status == 403 else "fatal"
