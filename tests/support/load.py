"""Driving a load actor at a stand-in server, with no Ray."""

import asyncio
import json
from functools import cache

from tiltyard.chat.conversation_files import read_conversations
from tiltyard.load.actor import LoadActor
from tiltyard.load.prompts import Traffic
from tiltyard.load.schedule import DRAIN_REQUESTS, closed_loop, open_loop
from tiltyard.load.targets import OpenAiModel, Target
from tiltyard.submissions.generation import GenerationParams

OPENAI = OpenAiModel(name="m", params=GenerationParams())
TEXT = {"choices": [{"delta": {"content": "Hi"}}]}
END = {"choices": [{"delta": {}, "finish_reason": "length"}]}


@cache
def starter_traffic(kind):
    return Traffic.of(kind, read_conversations(), 32)


def drive(url, batch_size, requests, timeout=60, rate=None, traffic="cold", meanwhile=None, **target):
    """The timings of one level at `url`, by start. `meanwhile` is called in the actor's event loop."""
    target = Target(url=url, timeout=timeout, **target)
    turns = starter_traffic(traffic).turns(1 + requests + DRAIN_REQUESTS)
    sequence = [(chat, target.request(prompt)) for chat, prompt in turns]
    (schedule,) = open_loop(sequence, rate, "even", 0, 1) if rate else closed_loop(sequence, batch_size, 1)

    async def main():
        actor = LoadActor(target)
        await actor.load(schedule)
        if meanwhile:
            asyncio.get_running_loop().call_later(0.1, meanwhile)
        await actor.measure()
        return sorted((await actor.stop()).timings, key=lambda timing: timing.started_at)

    return asyncio.run(main())


def stream(*events):
    lines = (event if isinstance(event, str) else json.dumps(event) for event in events)
    return (
        200,
        "".join(f"data: {line}\r\n\r\n" for line in lines).encode(),
        {"Content-Type": "text/event-stream"},
    )
