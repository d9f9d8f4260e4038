"""The baseline: a sliding window, all candidates in one call, and one batched call to the reward model.

Usage: rerank.py PORT SERVING_CONFIG (VLLM_URL | generate)

It borrows Tiltyard's formatter and reward code, so that both sides compute the same, at the same speed.
"""

import asyncio
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import aiohttp
import torch
from aiohttp import web
from transformers import AutoModelForCausalLM

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.formatter import make_formatter
from tiltyard.chat.protocol import CACHE_SALT_HEADER
from tiltyard.chat.reply import best_index
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import truncate
from tiltyard.engines.checkpoint import load_model, load_tokenizer
from tiltyard.engines.hardware import choose_dtype, use_threads
from tiltyard.scorers.reward import load_reward
from tiltyard.serving.config import ServingConfig
from tiltyard.settings.sections import with_headroom


class Reranker:
    def __init__(self, config: ServingConfig, backend: str) -> None:
        engine, reward = config.engine, config.reward
        use_threads(engine.on_gpu)
        self._params, self._backend = config.params, backend
        self._pretrained = load_tokenizer(engine.folder)
        self._tokenizer = Tokenizer(self._pretrained)
        self._formatter = make_formatter(config.formatter, self._tokenizer)
        reply_tokens = with_headroom(config.params.max_output_tokens)
        self._reward = load_reward(
            reward.folder, reward.formatter, reward.max_tokens, engine.on_gpu, reply_tokens
        )
        self._thread = ThreadPoolExecutor(1)
        if backend == "generate":
            dtype = choose_dtype(engine.dtype, engine.on_gpu)
            self._model = load_model(AutoModelForCausalLM, engine.folder, dtype, engine.on_gpu)

    async def chat(self, request: web.Request) -> web.Response:
        conversation, loop = (
            Conversation.model_validate_json(await request.read()),
            asyncio.get_running_loop(),
        )
        budget = self._params.max_input_tokens
        token_ids = truncate(conversation, self._formatter, self._tokenizer, budget).token_ids
        if self._backend == "generate":
            texts = await loop.run_in_executor(self._thread, self._generate, token_ids)
        else:
            texts = await self._complete(token_ids, request.headers[CACHE_SALT_HEADER])
        texts = [text.partition("\n")[0].strip() for text in texts]
        scores = await loop.run_in_executor(self._thread, self._reward.score, conversation, texts)
        return web.json_response(
            {"model_output": texts[best_index(scores.rewards)], "input_tokens": len(token_ids)}
        )

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        # vLLM closes a connection after 5 idle seconds, which is about when a slow machine uses it again.
        connector = aiohttp.TCPConnector(keepalive_timeout=2)
        return aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout(), raise_for_status=True
        )

    def _sampling(self) -> dict[str, Any]:
        return self._params.model_dump(include={"temperature", "top_k", "top_p"})

    async def _complete(self, token_ids: list[int], salt: str) -> list[str]:
        body = {"model": "model", "prompt": token_ids, "cache_salt": salt, "stop": ["\n"], **self._sampling()}
        body |= {"n": self._params.best_of, "max_tokens": self._params.max_output_tokens}
        async with self._session.post(f"{self._backend}/completions", json=body) as response:
            return [choice["text"] for choice in (await response.json())["choices"]]

    def _generate(self, token_ids: list[int]) -> list[str]:
        prompt = torch.tensor([token_ids], device=self._model.device)
        rows = self._model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=True,
            num_return_sequences=self._params.best_of,
            max_new_tokens=self._params.max_output_tokens,
            stop_strings=["\n"],
            tokenizer=self._pretrained,
            **self._sampling(),
        )
        return [self._tokenizer.decode(row[len(token_ids) :].tolist()) for row in rows]


@web.middleware
async def with_the_cause(request: web.Request, handler: Any) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception:
        return web.Response(status=500, text=traceback.format_exc())


async def health(request: web.Request) -> web.Response:
    return web.Response()


if __name__ == "__main__":
    port, config, backend = sys.argv[1:]
    app = web.Application(middlewares=[with_the_cause])
    app.add_routes(
        [
            web.post("/", Reranker(ServingConfig.model_validate_json(config), backend).chat),
            web.get("/health", health),
        ]
    )
    web.run_app(app, host="127.0.0.1", port=int(port), access_log=None)
