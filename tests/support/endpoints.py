"""Scripted answers for stand-in endpoints, and a helper that calls one through `EndpointClient`."""

import asyncio
import itertools

from support.servers import completion
from tiltyard.concurrency import map_concurrently
from tiltyard.endpoints.client import EndpointAddress, EndpointClient

BODY = {"messages": [{"role": "user", "content": "Tea?"}], "max_tokens": 5, "temperature": 0}


def completed(url, count=1, retry_seconds=30, rate=None, body=BODY, key="SECRET", log=print, at_once=None):
    async def ask():
        async with EndpointClient(
            EndpointAddress(url=url, model="m", key=key), retry_seconds, log, rate
        ) as client:
            return await map_concurrently([body] * count, client.complete, at_once or count)

    return [result.text for result in asyncio.run(ask())]


def in_turn(*answers):
    remaining = itertools.chain(answers, itertools.repeat(answers[-1]))
    return lambda _: next(remaining)


def strict_roles(takes_system, status=400):
    """An endpoint that demands alternating roles, as Mistral's and Gemma's do, and no empty message."""

    def answer(body):
        roles = [message["role"] for message in body["messages"]]
        turns = roles[1:] if takes_system and roles[0] == "system" else roles
        in_order = turns == (["user", "assistant"] * len(turns))[: len(turns)]
        if in_order and all(message["content"] for message in body["messages"]):
            return completion("Aye.")
        return status, {"error": {"message": "Conversation roles must alternate user/assistant/..."}}, {}

    return answer
