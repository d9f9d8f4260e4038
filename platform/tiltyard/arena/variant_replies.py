"""The replies of a tune's variants. Those that differ only in `best_of` choose among the same candidates."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiltyard.arena.best_of import chosen_among
from tiltyard.arena.prompts import Prompt
from tiltyard.chat.protocol import Ask
from tiltyard.chat.reply import ScoredCandidate
from tiltyard.concurrency import map_concurrently
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.errors import Refused
from tiltyard.store.calls import CallStore
from tiltyard.submissions.kinds import Submission


class VariantReply(NamedTuple):
    text: str  # Empty if the prompt was refused.
    tokens: int | None  # Sampled for it, in all of its candidates.


@dataclass(frozen=True)
class VariantReplies:
    """They are stored beside the scorers' answers, not as replies, so no loser reaches the leaderboard."""

    owner: str  # The id of the submission that races them.
    variants: Sequence[Submission]
    asks: Sequence[Ask]  # For each variant.
    concurrency: int
    calls: CallStore
    retry: StoreRetry

    async def of(self, racing: Sequence[int], prompts: Sequence[Prompt]) -> dict[int, list[VariantReply]]:
        """Each racing variant's reply to each prompt. Only those that are not stored are asked for."""
        widest = {self._family(index): index for index in sorted(racing, key=self._candidates)}
        work = [[(index, prompt) for prompt in prompts] for index in widest.values()]
        if self.variants[0].has_weights:  # An endpoint takes one variant at a time, to keep to its rate.
            work = [[request for requests in work for request in requests]]
        sampled: dict[tuple[str, Prompt], list[ScoredCandidate]] = {}
        for requests in work:
            found = await map_concurrently(requests, lambda request: self._sample(*request), self.concurrency)
            sampled |= zip(((self._family(index), prompt) for index, prompt in requests), found, strict=True)
        return {
            index: [_reply(sampled[self._family(index), p][: self._candidates(index)]) for p in prompts]
            for index in racing
        }

    async def _sample(self, index: int, prompt: Prompt) -> list[ScoredCandidate]:
        key = f"candidates {self.owner} {self._family(index)} {prompt.digest.hex()}"
        if stored := self.calls.get([key]):
            return list(map(ScoredCandidate.model_validate, stored[key][0]))
        try:
            candidates = list((await self.asks[index](prompt.request)).candidates)
        except Refused:
            candidates = []
        self.retry.until_stored(self.calls.put, {key: [candidate.model_dump() for candidate in candidates]})
        return candidates

    def _candidates(self, index: int) -> int:
        return self.variants[index].generation_params.candidates

    def _family(self, index: int) -> str:
        document = self.variants[index].model_dump(mode="json", include={"generation_params", "formatter"})
        del document["generation_params"]["best_of"]
        return hashlib.sha256(json.dumps(document).encode()).hexdigest()[:16]


def _reply(candidates: Sequence[ScoredCandidate]) -> VariantReply:
    tokens = sum(candidate.tokens or 0 for candidate in candidates) or None
    return VariantReply(chosen_among(candidates) if candidates else "", tokens)
