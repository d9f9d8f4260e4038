"""The engine on transformers, which runs wherever PyTorch does. It does not batch across requests."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from tiltyard.chat.stop_words import StopWords
from tiltyard.engines.branches import start_branches
from tiltyard.engines.checkpoint import language_model_class, load_model, read_config
from tiltyard.engines.engine import EngineConfig, Generation
from tiltyard.engines.hardware import choose_dtype
from tiltyard.engines.limits import EngineLimits
from tiltyard.engines.prefix_cache import PrefixCache
from tiltyard.engines.sampling import next_tokens
from tiltyard.submissions.generation import GenerationParams

# Each request in progress holds a KV cache. Further requests wait, in order of arrival.
_MAX_IN_PROGRESS = 16
_PREFIX_CACHE_BYTES = 2**30


class TransformersEngine:
    """One thread runs the model, and requests queue for it one token at a time.

    So requests share no state, and a long reply does not hold up a short one.
    """

    def __init__(self, config: EngineConfig) -> None:
        dtype = choose_dtype(config.dtype, config.on_gpu)
        auto_class = language_model_class(read_config(config.folder, str(config.folder)))
        self._model = load_model(auto_class, config.folder, dtype, config.on_gpu)
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="engine")
        self._in_progress = asyncio.Semaphore(_MAX_IN_PROGRESS)
        self.limits = EngineLimits(requests=_MAX_IN_PROGRESS)
        self._prefix_cache = PrefixCache(_PREFIX_CACHE_BYTES)

    async def generate(
        self, token_ids: list[int], params: GenerationParams, stops: StopWords, cache_salt: str | None = None
    ) -> Generation:
        steps = self._decode(token_ids, params, stops, cache_salt)
        async with self._in_progress:
            while True:
                if generation := await asyncio.wrap_future(self._thread.submit(lambda: next(steps))):
                    return generation

    async def check_health(self) -> None:
        # Raises once the thread has gone. Waiting for it would queue behind the load.
        self._thread.submit(int)

    def shutdown(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @torch.inference_mode()
    def _decode(
        self, token_ids: list[int], params: GenerationParams, stops: StopWords, salt: str | None
    ) -> Iterator[Generation | None]:
        """Yields None between forward passes, and the result at the end."""
        outputs: list[list[int]] = [[] for _ in range(params.candidates)]
        prompt = torch.tensor(token_ids, device=self._model.device)
        branches = start_branches(
            self._model, prompt, params.candidates * params.max_output_tokens, self._prefix_cache, salt
        )
        growing = outputs
        parents = prompt.new_zeros(len(growing))
        logits = branches.first_logits[parents]
        for length in range(1, params.max_output_tokens + 1):
            tokens = next_tokens(logits, prompt, prompt.new_tensor(growing), params)
            for output, token in zip(growing, tokens.tolist(), strict=True):
                output.append(token)
            rows = [row for row, output in enumerate(growing) if not stops.reached(output)]
            if not rows or length == params.max_output_tokens:
                break
            yield None
            growing = [growing[row] for row in rows]
            logits = branches.advance(parents[rows], tokens[rows])
            parents = torch.arange(len(rows), device=prompt.device)
        yield Generation([stops.candidate(output) for output in outputs], branches.cached_tokens)
