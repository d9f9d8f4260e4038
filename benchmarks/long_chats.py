"""The serving benchmarks' work: four long chats, replayed at once."""

import asyncio
import statistics
import sys
import time
import uuid
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import aiohttp

from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.formatter import make_formatter
from tiltyard.chat.protocol import CACHE_SALT_HEADER
from tiltyard.chat.templates import Templates
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import truncate

CHATS, JOINED, WINDOW = 4, 6, 1024
SLIDING, STEPPED = Templates(), Templates(truncation_step=0.3)
_STAGGER = 3  # Turns between the chats' starts, so that they stand at different places in a step.

Chats = list[list[Conversation]]  # Consecutive prompts of each. The first is not timed.


@dataclass(frozen=True)
class Run:
    seconds: float
    latencies: list[float]
    replies: list[dict[str, Any]]  # Chat by chat.

    @property
    def throughput(self) -> float:
        return len(self.replies) / self.seconds

    def __str__(self) -> str:
        tokens = sum(reply["input_tokens"] for reply in self.replies)
        cached = [reply["cached_tokens"] for reply in self.replies if "cached_tokens" in reply]
        return (
            f"{self.throughput:.3f} requests/s, mean {statistics.fmean(self.latencies):.2f} s, "
            f"{tokens / len(self.replies) / WINDOW:.0%} of the window"
            + (f", {sum(cached) / tokens:.0%} cached" if cached else "")
        )


def long_chats(path: Path | None, tokenizer: Tokenizer, turns: int) -> Chats:
    """The starter set's conversations are short and few, so without a file they are used several times."""
    conversations, formatter = read_conversations(path), make_formatter(SLIDING, tokenizer)
    if path and len(conversations) < CHATS * JOINED:
        sys.exit(f"{path} has {len(conversations)} conversations; it takes {CHATS * JOINED}.")
    joined, chats = JOINED if path else len(conversations), []
    for number in range(CHATS):
        parts = (conversations * 2)[JOINED * number :][:joined]
        chat = parts[0].model_copy(update={"chat_history": tuple(m for c in parts for m in c.chat_history)})
        prompts = [chat.up_to(length) for length in chat.prompt_lengths()]
        past = [prompt for prompt in prompts if truncate(prompt, formatter, tokenizer, WINDOW).was_cut]
        if len(past) <= turns:
            sys.exit(
                f"Long chat {number + 1} has {len(past)} turns past {WINDOW} tokens; it takes {turns + 1}."
            )
        start = min(_STAGGER * number, len(past) - turns - 1)
        chats.append(past[start : start + turns + 1])
    return chats


def steps(chats: Chats, tokenizer: Tokenizer) -> tuple[float, list[int]]:
    """The share of the window that the timed turns keep on average, and how often each chat's start moves."""
    formatter = make_formatter(STEPPED, tokenizer)
    inputs = [[truncate(prompt, formatter, tokenizer, WINDOW).token_ids for prompt in chat] for chat in chats]
    kept = statistics.fmean(len(token_ids) for chat in inputs for token_ids in chat[1:]) / WINDOW
    half = WINDOW // 2
    return kept, [sum(a[:half] != b[:half] for a, b in pairwise(chat)) for chat in inputs]


async def replay(url: str, key: str, chats: Chats, is_cold: bool = False, has_cache: bool = True) -> Run:
    """A cold request has a cache salt of its own. A server with no cache is warmed by a short chat."""
    headers, latencies = {"Authorization": f"Bearer {key}"}, []
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as session:

        async def ask(prompt: Conversation) -> dict[str, Any]:
            started, salt = time.perf_counter(), {CACHE_SALT_HEADER: uuid.uuid4().hex if is_cold else "warm"}
            async with session.post(url, data=prompt.model_dump_json(), headers=salt) as response:
                if response.status != 200:
                    raise RuntimeError(f"HTTP {response.status}: {await response.text()}")
                reply = await response.json()
            latencies.append(time.perf_counter() - started)
            return reply

        async def timed(chat: list[Conversation]) -> list[dict[str, Any]]:
            return [await ask(prompt) for prompt in chat[1:]]

        warm_up = [chat[0] for chat in chats] if has_cache and not is_cold else [GREETING]
        await asyncio.gather(*map(ask, warm_up))
        latencies.clear()
        started = time.perf_counter()
        replies = await asyncio.gather(*map(timed, chats))
        return Run(time.perf_counter() - started, latencies, [reply for chat in replies for reply in chat])
