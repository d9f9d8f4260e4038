"""How preflight, the sweep and the arena reach a contestant that is an endpoint."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.chat.protocol import Ask
from tiltyard.chat.reply import Reply
from tiltyard.endpoints.client import Address, EndpointClient
from tiltyard.endpoints.connection import proxy_for
from tiltyard.endpoints.request import Body, chat_body
from tiltyard.errors import Fault
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.load.targets import OpenAiModel, Target
from tiltyard.store.state import SubmissionState


async def check_endpoint(context: StageContext, state: SubmissionState) -> dict[str, Any]:
    """Greets the endpoint, and returns preflight's result."""
    async with _client(context, state) as client:
        reply = (await client.complete(_body(GREETING, state))).spoken()
    if not reply.text and (reply.was_capped or reply.has_reasoning):
        raise Fault(
            "The endpoint used up max_output_tokens before it said anything, as a reasoning model does. "
            "Raise generation_params.max_output_tokens."
        )
    return {"renamed": client.renamed}


@asynccontextmanager
async def asking_endpoint(context: StageContext, state: SubmissionState) -> AsyncIterator[Ask]:
    async with _client(context, state) as client:

        async def ask(conversation: Conversation) -> Reply:
            completion = await client.complete(_body(conversation, state))
            return completion.spoken(state.submission.generation_params.stopping_words).as_reply(state.id)

        yield ask


def endpoint_target(context: StageContext, state: SubmissionState, timeout: float) -> Target:
    address, params = _address(context, state), state.submission.sent_params
    model = OpenAiModel(name=address.model, params=params, renamed=state.result("preflight")["renamed"])
    url = address.completions
    return Target(url=url, timeout=timeout, key=address.key, proxy=proxy_for(url), openai=model)


def _body(conversation: Conversation, state: SubmissionState) -> Body:
    """Stop words are applied to the reply. Some endpoints refuse them, and others would stop a thought."""
    body = chat_body(conversation, state.submission.sent_params)
    if state.submission.is_as_written:
        body.pop("stop", None)
    return body


def _address(context: StageContext, state: SubmissionState) -> Address:
    endpoint = state.submission.endpoint
    assert endpoint
    key = context.store.endpoint_key(state.id, "contestant")
    return Address(url=endpoint.url, model=endpoint.model, key=key)


def _client(context: StageContext, state: SubmissionState) -> EndpointClient:
    assert state.submission.endpoint
    rate = state.submission.endpoint.requests_per_second
    patience, as_written = state.settings.endpoint_deadline, state.submission.is_as_written
    return EndpointClient(_address(context, state), patience, context.log(state), rate, as_written)
