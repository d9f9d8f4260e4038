"""The baseline: best-of chat from vLLM's server and a reward model in plain transformers.

Usage: rerank.py PORT VLLM_URL MODEL_FOLDER REWARD_FOLDER DEVICE WINDOW SAMPLING_JSON

It stands for what a team would write without Tiltyard, so it must import none of it.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import aiohttp
import torch
from aiohttp import web
from transformers import AutoModelForSequenceClassification, AutoTokenizer

Messages = list[dict[str, str]]


class SlidingWindow:
    def __init__(self, folder: str, tokens: int) -> None:
        self._tokenizer, self._tokens = AutoTokenizer.from_pretrained(folder), tokens
        self._count = lru_cache(100_000)(lambda text: len(self._tokenizer.tokenize(text)))

    def fit(self, chat: dict[str, Any]) -> tuple[Messages, list[int]]:
        """The persona and the last whole turns that fit, and their token ids."""
        history = [
            {"role": "user" if turn["sender"] == "user" else "assistant", "content": turn["message"]}
            for turn in chat["chat_history"]
        ]
        # Counts give a start that is at most a turn early, so the template is rendered once or twice.
        start, room = len(history), self._tokens - self._count(chat["memory"])
        while start and (room := room - self._count(history[start - 1]["content"]) - 1) >= 0:
            start -= 1
        for first in range(start, len(history)):
            if history[first]["role"] == "user":
                messages = [{"role": "system", "content": chat["memory"]}, *history[first:]]
                encoded = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True)
                if len(encoded["input_ids"]) <= self._tokens:
                    return messages, encoded["input_ids"]
        raise web.HTTPBadRequest(text="The persona and the last message do not fit the window.")


class RewardModel:
    def __init__(self, folder: str, device: str) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        dtype = torch.float32 if device == "cpu" else torch.bfloat16
        self._model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=dtype).to(device)

    def encode(self, messages: Messages, replies: list[str]) -> tuple[str, Any]:
        """The context as text, and one padded batch with a row for each reply."""
        rows = [[*messages, {"role": "assistant", "content": reply}] for reply in replies]
        batch = self._tokenizer.apply_chat_template(rows, padding=True, return_tensors="pt")
        return self._tokenizer.apply_chat_template(messages, tokenize=False), batch

    @torch.inference_mode()
    def score(self, batch: Any) -> list[float]:
        return list(self._model(**batch.to(self._model.device), use_cache=False).logits[:, 0].tolist())


class Reranker:
    def __init__(
        self, url: str, window: SlidingWindow, reward: RewardModel, sampling: dict[str, Any]
    ) -> None:
        self._url, self._window, self._reward, self._sampling = url, window, reward, sampling
        # One request's text is prepared while another is scored, and neither holds up the event loop.
        self._text_thread, self._model_thread = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    async def connect(self, app: web.Application) -> AsyncIterator[None]:
        # By default there are at most 100 connections. vLLM closes one that has been idle for 5 s.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
        async with aiohttp.ClientSession(connector=connector) as self._session:
            yield

    async def chat(self, request: web.Request) -> web.Response:
        run = asyncio.get_running_loop().run_in_executor
        messages, token_ids = await run(self._text_thread, self._window.fit, await request.json())
        completion = await self._complete(token_ids)
        replies = [choice["text"].strip() for choice in completion["choices"]]
        context, batch = await run(self._text_thread, self._reward.encode, messages, replies)
        rewards = await run(self._model_thread, self._reward.score, batch)
        scored = [{"text": text, "reward": reward} for text, reward in zip(replies, rewards, strict=True)]
        return web.json_response(
            {
                "model_output": replies[rewards.index(max(rewards))],
                "candidates": scored,
                "reward_input": context,
                "input_tokens": completion["usage"]["prompt_tokens"],
                "candidate_tokens": completion["usage"]["completion_tokens"],
            }
        )

    async def _complete(self, token_ids: list[int]) -> Any:
        body = {"model": "model", "prompt": token_ids, **self._sampling}
        async with self._session.post(f"{self._url}/completions", json=body) as response:
            if response.status != 200:
                raise web.HTTPBadGateway(text=await response.text())
            return await response.json()


async def health(request: web.Request) -> web.Response:
    return web.Response()


if __name__ == "__main__":
    port, url, model, reward, device, tokens, sampling = sys.argv[1:]
    window = SlidingWindow(model, int(tokens))
    reranker = Reranker(url, window, RewardModel(reward, device), json.loads(sampling))
    app = web.Application()
    app.cleanup_ctx.append(reranker.connect)
    app.add_routes([web.post("/", reranker.chat), web.get("/health", health)])
    web.run_app(app, host="127.0.0.1", port=int(port), backlog=2048, shutdown_timeout=1, access_log=None)
