"""The reward model: it reads the conversation, and gives each candidate a score.

It lives in the replica, so its memory is placed with the engine's and candidates make no extra hop.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import RewardScores
from tiltyard.chat.templates import RewardFormatterChoice
from tiltyard.engines.hardware import peak_gpu_bytes
from tiltyard.errors import Fault
from tiltyard.scorers.choice import reward_kind
from tiltyard.scorers.classifier import RewardClassifier
from tiltyard.scorers.coherence import CoherenceScorer
from tiltyard.scorers.reply_scorer import ReplyScorer

_MAX_REQUESTS = 16  # In a batch. Its first request waits for its last.


def load_reward(
    folder: Path,
    formatter: RewardFormatterChoice,
    max_tokens: int,
    on_gpu: bool,
    reply_tokens: int | None = None,
) -> ReplyScorer[Any]:
    if reward_kind(folder, str(folder)) == "coherence":
        return CoherenceScorer(folder, formatter, max_tokens, on_gpu)
    return RewardClassifier(folder, formatter, max_tokens, on_gpu, reply_tokens)


class _ScoreRequest(NamedTuple):
    prepared: Any
    scores: Future[RewardScores]


class RewardModel:
    """Scores replies on its own thread. Requests that arrive while it is busy form its next batch."""

    def __init__(self, model: ReplyScorer[Any]) -> None:
        self._model = model
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="reward")
        self._waiting: deque[_ScoreRequest] = deque()

    async def score(self, conversation: Conversation, replies: Sequence[str]) -> RewardScores:
        prepared = await asyncio.to_thread(self._model.prepare, conversation, replies)
        self._waiting.append(request := _ScoreRequest(prepared, Future()))
        self._thread.submit(self._take_batch)
        return await asyncio.wrap_future(request.scores)

    def run_full_batch(self) -> int:
        """Runs the largest batch, and returns the GPU memory that it took. torch keeps that for the next."""
        try:
            return self._thread.submit(peak_gpu_bytes, self._model.run_full_batch).result()
        except torch.OutOfMemoryError as error:
            raise Fault(
                "The reward model has too little GPU memory for a full batch. Lower gpu_memory_utilization "
                "or reward_max_tokens, or choose a smaller reward_repo."
            ) from error

    def _take_batch(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MAX_REQUESTS))]
        if wanted := [request for request in taken if request.scores.set_running_or_notify_cancel()]:
            self._score(wanted)

    def _score(self, batch: list[_ScoreRequest]) -> None:
        try:
            results = self._model.run([request.prepared for request in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0].scores.set_exception(error)
                return
        else:
            for request, scores in zip(batch, results, strict=True):
                request.scores.set_result(scores)
            return
        for request in batch:  # Retried singly, so that one bad request does not fail the others.
            self._score([request])
