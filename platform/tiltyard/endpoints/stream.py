"""Server-sent events, as the one body that they add up to."""

import json
import re
from typing import Any

_STREAM = re.compile(rb"\s*(?:data|event|error|id|retry|):")
REASONING_FIELDS = ("reasoning", "reasoning_content")


def is_stream(content: bytes | bytearray) -> bool:
    """By its start, as servers give streams all kinds of content type."""
    return _STREAM.match(content) is not None


def joined(stream: bytes) -> dict[str, Any]:
    """An error's body if an event is one, or if the stream ends with no finish reason."""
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
    if not (
        ending := next((one["finish_reason"] for one in choices[::-1] if one.get("finish_reason")), None)
    ):
        return {"error": "no finish reason"}
    deltas = [choice.get("delta") or {} for choice in choices]
    message = {
        "content": [part for delta in deltas for part in parts_of(delta.get("content"))],
        **{name: any(delta.get(name) for delta in deltas) for name in ("refusal", *REASONING_FIELDS)},
    }
    usage = next(filter(None, (event.get("usage") for event in reversed(events))), None)
    return {"choices": [{"message": message, "finish_reason": ending}], "usage": usage}


def parts_of(content: Any) -> list[dict[str, Any]]:
    """Content is a text, a list of parts, or nothing."""
    parts = content if isinstance(content, list) else [content or ""]
    return [part if isinstance(part, dict) else {"text": part} for part in parts]
