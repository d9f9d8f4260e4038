"""The engine that runs wherever PyTorch does."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from transformers import AutoConfig

from tiltyard.chat.stop_words import Candidate, StopWords
from tiltyard.engines.branches import branch
from tiltyard.engines.checkpoint import language_model_class, load_model
from tiltyard.engines.engine import EngineConfig
from tiltyard.engines.hardware import choose_dtype
from tiltyard.engines.sampling import next_tokens
from tiltyard.submissions.generation import GenerationParams

# Each request in progress holds a cache. Later ones wait for a place, in order of arrival.
_MOST_IN_PROGRESS = 16


class TransformersEngine:
    """One thread runs the model, and requests queue for it one token at a time.

    So they share no state, and a long reply does not hold up a short one.
    """

    def __init__(self, config: EngineConfig) -> None:
        dtype = choose_dtype(config.dtype, config.on_gpu)
        kind = language_model_class(AutoConfig.from_pretrained(config.folder, trust_remote_code=False))
        self._model = load_model(kind, config.folder, dtype, config.on_gpu)
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="engine")
        self._places = asyncio.Semaphore(_MOST_IN_PROGRESS)

    async def generate(
        self, token_ids: list[int], params: GenerationParams, stops: StopWords, cache_salt: str | None = None
    ) -> list[Candidate]:
        outputs: list[list[int]] = [[] for _ in range(params.candidates)]
        steps = self._decode(token_ids, params, stops, outputs)
        async with self._places:
            while await asyncio.wrap_future(self._thread.submit(next, steps, False)):
                pass
        return [stops.candidate(output) for output in outputs]

    async def check_health(self) -> None:
        self._thread.submit(
            int
        )  # Raises once the thread has gone. Waiting for it would queue behind the load.

    def shutdown(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @torch.inference_mode()
    def _decode(
        self, token_ids: list[int], params: GenerationParams, stops: StopWords, outputs: list[list[int]]
    ) -> Iterator[bool]:
        """Fills `outputs`, and yields between forward passes."""
        prompt = torch.tensor(token_ids, device=self._model.device)
        branches = branch(self._model, prompt, params.candidates * params.max_output_tokens)
        growing = outputs
        parents = prompt.new_zeros(len(growing))
        logits = branches.first_logits[parents]
        for length in range(1, params.max_output_tokens + 1):
            tokens = next_tokens(logits, prompt, prompt.new_tensor(growing), params)
            for output, token in zip(growing, tokens.tolist(), strict=True):
                output.append(token)
            rows = [row for row, output in enumerate(growing) if not stops.reached(output)]
            if not rows or length == params.max_output_tokens:
                return
            yield True
            growing = [growing[row] for row in rows]
            logits = branches.advance(parents[rows], tokens[rows])
            parents = torch.arange(len(rows), device=prompt.device)
