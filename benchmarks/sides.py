"""How each side is asked for a reply, and the check that it did the work that it was given."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp

from chats import Chat
from shapes import Shape

TEMPERATURE, TOP_K = 1.0, 40
_LEAST_REWARD_CONTEXT = 0.5  # As a share of the prompt, in words, which leave out the markup.


class WrongWork(Exception):
    """A side failed a request, or did other work than the benchmark states."""


@dataclass(frozen=True)
class Answer:
    input_tokens: int
    output_tokens: int  # Of all the candidates.
    candidates: list[str]
    rewards: list[float] | None = None
    reward_input: str = ""
    cached_tokens: int | None = None


@dataclass(frozen=True)
class Reranked:
    """Our gateway or the rerank script. Both take a chat, and return its scored candidates."""

    url: str
    key: str = "none"

    async def ask(self, session: aiohttp.ClientSession, chat: Chat) -> Answer:
        reply = await _post(session, self.url, chat, self.key)
        candidates = reply["candidates"]
        return Answer(
            input_tokens=reply["input_tokens"],
            # vLLM's server tells the script only the sum.
            output_tokens=reply.get("candidate_tokens") or sum(one["tokens"] for one in candidates),
            candidates=[one["text"] for one in candidates],
            rewards=[math.nan if one["reward"] is None else one["reward"] for one in candidates],
            reward_input=reply["reward_input"] or "",
            cached_tokens=reply.get("cached_tokens"),
        )


@dataclass(frozen=True)
class Unranked:
    """vLLM's server alone. It samples the candidates of a chat that fits the window, and none is chosen."""

    url: str
    shape: Shape

    async def ask(self, session: aiohttp.ClientSession, chat: Chat) -> Answer:
        body = {"model": "model", "messages": messages_of(chat), **sampling(self.shape)}
        reply = await _post(session, f"{self.url}/chat/completions", body, "none")
        texts = [choice["message"]["content"] for choice in reply["choices"]]
        return Answer(reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"], texts)


Side = Reranked | Unranked


def messages_of(chat: Chat) -> list[dict[str, str]]:
    return [{"role": "system", "content": chat["memory"]}] + [
        {"role": "user" if turn["sender"] == "user" else "assistant", "content": turn["message"]}
        for turn in chat["chat_history"]
    ]


def sampling(shape: Shape) -> dict[str, float]:
    """The sampling parameters, as vLLM's server takes them."""
    return {"n": shape.best_of, "max_tokens": shape.output_tokens, "temperature": TEMPERATURE, "top_k": TOP_K}


def new_session() -> aiohttp.ClientSession:
    # By default there are at most 100 connections. vLLM closes one that has been idle for 5 s.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=120))


async def _post(session: aiohttp.ClientSession, url: str, body: dict[str, Any], key: str) -> Any:
    try:
        async with session.post(url, json=body, headers={"Authorization": f"Bearer {key}"}) as response:
            if response.status != 200:
                raise WrongWork(f"A request got HTTP {response.status}: {await response.text()}")
            return await response.json()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise WrongWork(f"A request got no reply: {error!r}") from error


def check_answer(answer: Answer, shape: Shape) -> None:
    wanted, words = [shape.output_tokens] * shape.best_of, [len(text.split()) for text in answer.candidates]
    if words != wanted or answer.output_tokens != sum(wanted):
        raise WrongWork(
            f"The candidates have {words} words and {answer.output_tokens} tokens in all; "
            f"there must be {shape.best_of} with {shape.output_tokens} of each."
        )
    if len(set(answer.candidates)) < shape.best_of:
        raise WrongWork("Some candidates are equal, which would spare our reward model work.")
    if answer.input_tokens > shape.input_tokens:
        raise WrongWork(f"A prompt has {answer.input_tokens} tokens; the window is {shape.input_tokens}.")
    if answer.rewards is None:
        return
    if not all(map(math.isfinite, answer.rewards)):
        raise WrongWork(f"The rewards are {answer.rewards}; each must be a number.")
    if (read := len(answer.reward_input.split())) < _LEAST_REWARD_CONTEXT * answer.input_tokens:
        raise WrongWork(f"The reward model read {read} words of a prompt of {answer.input_tokens} tokens.")


@dataclass(frozen=True)
class Prompts:
    """What a side read during one search."""

    mean_tokens: float
    cached_share: float | None  # vLLM's server does not tell, by default.

    @classmethod
    def of(cls, answers: Sequence[Answer]) -> "Prompts":
        mean = statistics.fmean(answer.input_tokens for answer in answers)
        cached = [answer.cached_tokens for answer in answers if answer.cached_tokens is not None]
        return cls(mean, statistics.fmean(cached) / mean if cached else None)

    def check(self, least_tokens: float, most_cached: float) -> None:
        if self.mean_tokens < least_tokens:
            raise WrongWork(f"There were {self}; the mean must be at least {least_tokens:.0f} tokens.")
        if (self.cached_share or 0) > most_cached:
            raise WrongWork(f"There were {self}; at most {most_cached:.0%} may be cached.")

    def __str__(self) -> str:
        cached = "" if self.cached_share is None else f", {self.cached_share:.0%} cached"
        return f"prompts of {self.mean_tokens:,.0f} tokens{cached}"
