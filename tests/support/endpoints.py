"""Stand-ins for endpoints with a mind of their own, and a client's calls to them."""

import asyncio
import itertools

from support.servers import completion
from tiltyard.concurrency import each
from tiltyard.endpoints.client import Address, EndpointClient

BODY = {"messages": [{"role": "user", "content": "Tea?"}], "max_tokens": 5, "temperature": 0}


def completed(url, count=1, patience=30, rate=None, body=BODY, key="SECRET", log=print, at_once=None):
    async def ask():
        async with EndpointClient(Address(url=url, model="m", key=key), patience, log, rate) as client:
            return await each([body] * count, client.complete, at_once or count)

    return [one.text for one in asyncio.run(ask())]


def in_turn(*answers):
    waiting = itertools.chain(answers, itertools.repeat(answers[-1]))
    return lambda _: next(waiting)


def strict_roles(takes_system, status=400):
    """As Mistral's and Gemma's templates. Like several providers, it also refuses an empty message."""

    def answer(body):
        roles = [message["role"] for message in body["messages"]]
        spoken = roles[1:] if takes_system and roles[0] == "system" else roles
        in_order = spoken == (["user", "assistant"] * len(spoken))[: len(spoken)]
        if in_order and all(message["content"] for message in body["messages"]):
            return completion("Aye.")
        return status, {"error": {"message": "Conversation roles must alternate user/assistant/..."}}, {}

    return answer
