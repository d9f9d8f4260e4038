"""Merging a stream of server-sent events into the body of an ordinary chat completion."""

import json
import re
from typing import Any

_STREAM = re.compile(rb"\s*(?:data|event|error|id|retry|):")
REASONING_FIELDS = ("reasoning", "reasoning_content")


def is_stream(content: bytes | bytearray) -> bool:
    """Whether a body starts as an event stream does. Servers give streams all kinds of content type."""
    return _STREAM.match(content) is not None


def merge_events(stream: bytes) -> dict[str, Any]:
    """The whole completion; or an error body, if an event is an error or no finish reason comes."""
    events: list[Any] = []
    is_error = False
    for line in stream.splitlines():
        field, _, value = (part.strip() for part in line.partition(b":"))
        if field == b"error":  # llama.cpp's.
            return {"error": json.loads(value) or "unknown"}
        if field == b"data" and value not in (b"[DONE]", b""):
            event = json.loads(value)
            events.append({"error": event.get("error") or event or "unknown"} if is_error else event)
        elif (field, value) == (b"event", b"error"):
            is_error = True
    if failed := next((event for event in events if event.get("error")), None):
        return dict(failed)
    if is_error:
        return {"error": "unknown"}
    choices = [choice for event in events for choice in event.get("choices") or []]
    if any("text" in choice for choice in choices) and not any("delta" in choice for choice in choices):
        return {"choices": choices}  # Those of a text completion, which add up to no message.
    finish_reason = next(filter(None, (choice.get("finish_reason") for choice in reversed(choices))), None)
    if not finish_reason:
        return {"error": "no finish reason"}
    deltas = [choice.get("delta") or {} for choice in choices]
    message = {
        "content": [part for delta in deltas for part in content_parts(delta.get("content"))],
        **{name: any(delta.get(name) for delta in deltas) for name in ("refusal", *REASONING_FIELDS)},
    }
    usage = next(filter(None, (event.get("usage") for event in reversed(events))), None)
    return {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


def content_parts(content: Any) -> list[dict[str, Any]]:
    """A message's content as a list of parts, whether it came as a text, a list or null."""
    parts = content if isinstance(content, list) else [content or ""]
    return [part if isinstance(part, dict) else {"text": part} for part in parts]
