"""The two kinds of server that take load: what each is sent, and what counts as its reply."""

import json
import re
import uuid
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from pydantic import Field, ValidationError

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.protocol import server_was_lost
from tiltyard.chat.reply import Reply
from tiltyard.endpoints.request import Body, Renamed, Roles, adapted, chat_body, least_tokens, mended
from tiltyard.endpoints.response import Failure, quoted, read_response
from tiltyard.schema.models import Frozen
from tiltyard.submissions.generation import GenerationParams

Streaming = Literal["with usage", "plain", "off"]

_SALT = uuid.uuid4().hex
_STREAMING: dict[Streaming, dict[str, Any]] = {
    "with usage": {"stream": True, "stream_options": {"include_usage": True}},
    "plain": {"stream": True},
    "off": {},
}
_COUNTS = {"input_tokens", "output_tokens", "cached_tokens", "input_cut", "reply_capped"}
# The first event often holds only the role.
FIRST_TOKEN = re.compile(rb'"(content|text|reasoning|reasoning_content)":\s*"[^"]')


class LoadRequest(NamedTuple):
    """Encoded before the clock starts."""

    pieces: tuple[bytes, ...]  # The salt goes between them.
    last_message: str
    least_tokens: int = 0


class OpenAiModel(Frozen):
    name: str
    params: GenerationParams
    renamed: Renamed = {}  # noqa: RUF012 - pydantic copies it.
    streaming: Streaming = "with usage"
    roles: Roles = Roles.ANY

    def body(self, prompt: Conversation) -> Body:
        body = chat_body(prompt, self.params) | _STREAMING[self.streaming]
        return adapted(body | {"messages": mended(body["messages"], self.roles)}, self.name, self.renamed)


class Target(Frozen):
    url: str
    timeout: float
    key: str | None = Field(default=None, repr=False)
    proxy: str | None = Field(default=None, repr=False)
    openai: OpenAiModel | None = None  # Without it, the URL takes Chaiverse's chat requests.

    def request(self, prompt: Conversation) -> LoadRequest:
        last_message = prompt.chat_history[-1].message
        if not (model := self.openai):
            return LoadRequest((prompt.model_dump_json().encode(),), last_message)
        body = model.body(prompt)
        # Few servers take a cache salt, but none can reuse a prompt that starts differently.
        body["messages"][0]["content"] = f"[{_SALT}] {body['messages'][0]['content']}"
        pieces = json.dumps(body).encode().split(_SALT.encode())
        return LoadRequest(tuple(pieces), last_message, least_tokens(body["messages"]))

    def outcome(self, request: LoadRequest, status: int, content: bytes) -> dict[str, Any]:
        """The fields of a `Timing` that the answer decides."""
        reply = self._completion(request, status, content) if self.openai else self._reply(status, content)
        if isinstance(reply, Failure):
            return {"error": f"{reply.text} {reply.advice}".strip(), "failure": reply}
        if isinstance(reply, str):
            # Somebody else's server that fails under load is a finding, not a fault to wait out.
            lost = status != 200 and not self.openai and server_was_lost(status, content)
            return {"error": reply, "server_lost": lost}
        return {
            "reply": reply.model_output,
            "reward": next((c.reward for c in reply.candidates if c.text == reply.model_output), None),
            **{name: getattr(reply, name) for name in _COUNTS},
        }

    def _reply(self, status: int, content: bytes) -> Reply | str:
        """Or the error."""
        with suppress(ValidationError):
            if status == 200:
                return Reply.model_validate_json(content)
        return quoted(status, content, self.key)

    def _completion(self, request: LoadRequest, status: int, content: bytes) -> Reply | Failure | str:
        """Or the error."""
        assert self.openai
        found = read_response(status, content, self.key)
        if isinstance(found, Failure):
            return found
        if not (found.text or found.has_reasoning or found.output_tokens):
            return quoted(status, content, self.key)
        return found.spoken().of_prompt(request.least_tokens).as_reply(self.openai.name)
