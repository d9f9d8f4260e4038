"""Playing a race: in each round the variants that are left answer a few prompts, and meet the baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from tiltyard.arena.prompts import Prompt
from tiltyard.arena.race import next_round, winner
from tiltyard.arena.variant_replies import VariantReplies, VariantReply
from tiltyard.concurrency import map_concurrently
from tiltyard.errors import Fault
from tiltyard.progress import Log
from tiltyard.schema.models import Frozen
from tiltyard.scorers.judges import Judge
from tiltyard.store.arena_rows import PromptId


class VariantScores(Frozen):
    scores: tuple[float, ...]  # Against the baseline, on the race's first prompts, until it was dropped.
    tokens: float | None  # Sampled for one reply, on average. None if an endpoint does not report them.


class RaceResult(Frozen):
    winner: int  # An index of `variants`.
    variants: tuple[VariantScores, ...]  # In the order of the submission's.
    conversations: tuple[int, ...]  # Of each prompt that was used.


@dataclass(frozen=True)
class Heats:
    replies: VariantReplies
    baseline: Mapping[PromptId, str]
    judge: Judge
    at_once: int
    log: Log

    async def run(self, prompts: Sequence[Prompt], battles: int) -> RaceResult:
        count = len(self.replies.variants)
        scores: list[list[float]] = [[] for _ in range(count)]
        tokens: list[list[int]] = [[] for _ in range(count)]
        spent = unreadable = 0
        while heat := next_round(scores, len(prompts), battles, spent):
            due = [prompts[place] for place in heat.prompts]
            replies = await self.replies.of(heat.variants, due)
            by_prompt = list(zip(due, zip(*replies.values(), strict=True), strict=True))
            judged = await map_concurrently(by_prompt, lambda pair: self._judge(*pair), self.at_once)
            for index, own in replies.items():
                # No reply loses. An answer that cannot be read tells nothing, as a tie does.
                found = (by_text.get(reply.text, 0) for reply, by_text in zip(own, judged, strict=True))
                scores[index] += [0.5 if score is None else score for score in found]
                tokens[index] += [reply.tokens for reply in own if reply.tokens]
            spent += sum(map(len, judged))
            unreadable += sum(score is None for by_text in judged for score in by_text.values())
            self.log(f"{len(replies)} of {count} variants have raced on {heat.prompts.stop:,} prompts.")
        if count > 1 and not any(scores):
            raise Fault(f"{count} variants cannot race on so little. Give more conversations or budget.")
        if spent and unreadable == spent:
            raise Fault(f"No answer of the judge, {self.judge.scorer.model}, could be read. Name another.")
        results = [
            VariantScores(scores=tuple(own), tokens=fmean(sampled) if sampled else None)
            for own, sampled in zip(scores, tokens, strict=True)
        ]
        return RaceResult(
            winner=winner(scores, [result.tokens or 0 for result in results]),
            variants=tuple(results),
            conversations=tuple(prompt.conversation for prompt in prompts[: max(map(len, scores))]),
        )

    async def _judge(self, prompt: Prompt, replies: Sequence[VariantReply]) -> dict[str, float | None]:
        """The score of each text. Variants that gave the same reply share a battle."""
        texts = list(dict.fromkeys(reply.text for reply in replies if reply.text))
        judgements = await self.judge.compare(prompt.request, [(t, self.baseline[prompt.id]) for t in texts])
        return {text: judgement.score for text, judgement in zip(texts, judgements, strict=True)}
