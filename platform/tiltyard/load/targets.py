"""The server under load, Chaiverse-style or OpenAI-compatible: its requests and its responses."""

import json
import re
import uuid
from contextlib import suppress
from typing import Literal, NamedTuple

from pydantic import Field, ValidationError

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.protocol import server_was_lost
from tiltyard.chat.reply import Reply
from tiltyard.endpoints.request import (
    ParamRenames,
    RequestBody,
    RoleOrder,
    chat_body,
    min_prompt_tokens,
    with_renames,
    with_role_order,
)
from tiltyard.endpoints.response import EndpointFailure, describe_response, read_response
from tiltyard.load.timing import ResponseFields
from tiltyard.schema.models import Frozen
from tiltyard.submissions.generation import GenerationParams

Streaming = Literal["with usage", "plain", "off"]

_SALT_PLACEHOLDER = uuid.uuid4().hex
_STREAMING: dict[Streaming, RequestBody] = {
    "with usage": {"stream": True, "stream_options": {"include_usage": True}},
    "plain": {"stream": True},
    "off": {},
}
# The first event often holds only the role.
FIRST_TOKEN = re.compile(rb'"(content|text|reasoning|reasoning_content)":\s*"[^"]')


class LoadRequest(NamedTuple):
    """A request that is encoded before the clock starts."""

    pieces: tuple[bytes, ...]  # The body, split where the cache salt goes.
    last_message: str
    least_tokens: int = 0  # A server that counts fewer input tokens has cut the prompt.


class OpenAiModel(Frozen):
    name: str
    params: GenerationParams
    renamed: ParamRenames = {}  # noqa: RUF012 - pydantic copies it.
    streaming: Streaming = "with usage"
    roles: RoleOrder = RoleOrder.ANY

    def body(self, prompt: Conversation) -> RequestBody:
        body = chat_body(prompt, self.params) | _STREAMING[self.streaming]
        return with_renames(
            body | {"messages": with_role_order(body["messages"], self.roles)}, self.name, self.renamed
        )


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
        body["messages"][0]["content"] = f"[{_SALT_PLACEHOLDER}] {body['messages'][0]['content']}"
        pieces = json.dumps(body).encode().split(_SALT_PLACEHOLDER.encode())
        return LoadRequest(tuple(pieces), last_message, min_prompt_tokens(body["messages"]))

    def outcome(self, request: LoadRequest, status: int, content: bytes) -> ResponseFields:
        reply = self._read(request, status, content)
        if isinstance(reply, EndpointFailure):
            return {"error": f"{reply.text} {reply.advice}".strip(), "failure": reply}
        if reply is None:
            # Somebody else's server that fails under load is a finding, not a fault to wait out.
            lost = status != 200 and not self.openai and server_was_lost(status, content)
            return {"error": describe_response(status, content, self.key), "server_lost": lost}
        return {
            "reply": reply.model_output,
            "reward": next((c.reward for c in reply.candidates if c.text == reply.model_output), None),
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "cached_tokens": reply.cached_tokens,
            "input_cut": reply.input_cut,
            "reply_capped": reply.reply_capped,
        }

    def _read(self, request: LoadRequest, status: int, content: bytes) -> Reply | EndpointFailure | None:
        """The response's reply, or an endpoint's failure. None if the response is neither."""
        if not self.openai:
            with suppress(ValidationError):
                return Reply.model_validate_json(content) if status == 200 else None
            return None
        response = read_response(status, content, self.key)
        if isinstance(response, EndpointFailure):
            return response
        if not (response.text or response.has_reasoning or response.output_tokens):
            return None
        return response.visible().with_input_cut(request.least_tokens).as_reply(self.openai.name)
