"""The two kinds of server that take load: what each is sent, and what counts as its reply."""

import json
import re
import uuid
from typing import Any, Literal, NamedTuple

from pydantic import Field, ValidationError

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import Reply
from tiltyard.endpoints.completion import read_completion
from tiltyard.endpoints.request import Renamed, adapted, chat_body
from tiltyard.reading.fields import Frozen
from tiltyard.serving.http import server_was_lost
from tiltyard.submissions.generation import GenerationParams

Streaming = Literal["with usage", "plain", "off"]

_LONGEST_ERROR = 500
_SALT = uuid.uuid4().hex
_STREAMING: dict[Streaming, dict[str, Any]] = {
    "with usage": {"stream": True, "stream_options": {"include_usage": True}},
    "plain": {"stream": True},
    "off": {},
}
_COUNTS = {"input_tokens", "output_tokens", "cached_tokens", "input_cut", "reply_capped"}
# The first event often holds only the role.
FIRST_TOKEN = re.compile(rb'"(content|reasoning|reasoning_content)":\s*"[^"]')


class Request(NamedTuple):
    """Encoded before the clock starts."""

    pieces: tuple[bytes, ...]  # The salt goes between them.
    last_message: str


class OpenAiModel(Frozen):
    name: str
    params: GenerationParams
    renamed: Renamed = {}  # noqa: RUF012 - pydantic copies it.
    streaming: Streaming = "with usage"


class Target(Frozen):
    url: str
    timeout: float
    key: str | None = Field(default=None, repr=False)
    openai: OpenAiModel | None = None  # Without it, the URL takes Chaiverse's chat requests.

    def request(self, prompt: Conversation) -> Request:
        last_message = prompt.chat_history[-1].message
        if not (model := self.openai):
            return Request((prompt.model_dump_json().encode(),), last_message)
        body = chat_body(prompt, model.params) | _STREAMING[model.streaming]
        # Few servers take a cache salt, but none can reuse a prompt that starts differently.
        body["messages"][0]["content"] = f"[{_SALT}] {body['messages'][0]['content']}"
        encoded = json.dumps(adapted(body, model.name, model.renamed)).encode()
        return Request(tuple(encoded.split(_SALT.encode())), last_message)

    def outcome(self, status: int, content: bytes, is_stream: bool) -> dict[str, Any]:
        """The fields of a `Timing` that the answer decides."""
        if status != 200:
            # Somebody else's server that fails under load is a finding, not a fault to wait out.
            lost = server_was_lost(status, content) and not self.openai
            return {"error": f"HTTP {status}: {self._hidden(content)[:_LONGEST_ERROR]}", "server_lost": lost}
        if (reply := self._reply(_joined(content) if is_stream else content)) is None:
            text = self._hidden(content).strip()
            shown = text[-_LONGEST_ERROR:] if is_stream else text[:_LONGEST_ERROR]
            return {"error": f"HTTP 200, but not a {'whole ' * is_stream}reply: {shown}"}
        return {
            "reply": reply.model_output,
            "reward": next((c.reward for c in reply.candidates if c.text == reply.model_output), None),
            **{name: getattr(reply, name) for name in _COUNTS},
        }

    def _reply(self, content: bytes) -> Reply | None:
        if self.openai:
            completion = read_completion(content)
            return completion.as_reply(self.openai.name) if completion else None
        try:
            return Reply.model_validate_json(content)
        except ValidationError:
            return None

    def _hidden(self, content: bytes) -> str:
        text = content.decode(errors="replace")
        return text.replace(self.key, "[key]") if self.key else text


def _joined(stream: bytes) -> bytes:
    """The completion that a stream's events add up to. Nothing if one is an error, or they break off."""
    lines = [line[5:].strip() for line in stream.splitlines() if line.startswith(b"data:")]
    try:
        events = [json.loads(line) for line in lines if line not in (b"[DONE]", b"")]
        choices = [choice for event in events for choice in event.get("choices") or []]
        text = "".join((choice.get("delta") or {}).get("content") or "" for choice in choices)
        ending = next(filter(None, (choice.get("finish_reason") for choice in choices)), None)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return b""
    is_whole = choices and (ending or b"[DONE]" in lines)
    if not is_whole or ending in ("error", "abort") or any(event.get("error") for event in events):
        return b""
    usage = next(filter(None, (event.get("usage") for event in reversed(events))), None)
    choice = {"message": {"content": text}, "finish_reason": ending}
    return json.dumps({"choices": [choice], "usage": usage}).encode()
