"""How preflight, the sweep and the arena reach a contestant that is an endpoint."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tiltyard.arena.answers import Ask
from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.chat.reply import Reply
from tiltyard.endpoints.client import Address, Client
from tiltyard.endpoints.connection import proxy_for
from tiltyard.endpoints.request import Body, chat_body
from tiltyard.errors import Fault
from tiltyard.lifecycle.stages.site import Site
from tiltyard.load.targets import OpenAiModel, Target
from tiltyard.store.entries import Entry


async def check_endpoint(site: Site, entry: Entry) -> dict[str, Any]:
    """Greets the endpoint, and returns preflight's result."""
    async with _client(site, entry) as client:
        reply = (await client.complete(_body(GREETING, entry))).spoken()
    if not reply.text and (reply.was_capped or reply.has_reasoning):
        raise Fault(
            "The endpoint used up max_output_tokens before it said anything, as a reasoning model does. "
            "Raise generation_params.max_output_tokens."
        )
    return {"renamed": client.renamed}


@asynccontextmanager
async def asking_endpoint(site: Site, entry: Entry) -> AsyncIterator[Ask]:
    async with _client(site, entry) as client:

        async def ask(conversation: Conversation) -> Reply:
            completion = await client.complete(_body(conversation, entry))
            return completion.spoken(entry.submission.generation_params.stopping_words).as_reply(entry.id)

        yield ask


def endpoint_target(site: Site, entry: Entry, timeout: float) -> Target:
    address, params = _address(site, entry), entry.submission.sent_params
    model = OpenAiModel(name=address.model, params=params, renamed=entry.result("preflight")["renamed"])
    url = address.completions
    return Target(url=url, timeout=timeout, key=address.key, proxy=proxy_for(url), openai=model)


def _body(conversation: Conversation, entry: Entry) -> Body:
    """Stop words are applied to the reply. Some endpoints refuse them, and others would stop a thought."""
    body = chat_body(conversation, entry.submission.sent_params)
    if entry.submission.is_as_written:
        body.pop("stop", None)
    return body


def _address(site: Site, entry: Entry) -> Address:
    endpoint = entry.submission.endpoint
    assert endpoint
    key = site.store.endpoint_key(entry.id, "contestant")
    return Address(url=endpoint.url, model=endpoint.model, key=key)


def _client(site: Site, entry: Entry) -> Client:
    assert entry.submission.endpoint
    rate = entry.submission.endpoint.requests_per_second
    patience, as_written = entry.settings.endpoint_deadline, entry.submission.is_as_written
    return Client(_address(site, entry), patience, site.say(entry), rate, as_written)
