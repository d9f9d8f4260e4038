"""The two kinds of judge: a model that scores each reply, and a chat model that compares two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tiltyard.chat.conversation import Conversation
from tiltyard.concurrency import map_concurrently
from tiltyard.scorers.answers import read_winner
from tiltyard.scorers.calls import EndpointCalls, ModelCalls
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.rubrics import judge_question, material_of

ReplyPair = tuple[str, str]


@dataclass(frozen=True)
class Judgement:
    score: float | None  # The first reply's: 1, 0.5 or 0. None if the judge's answer could not be read.
    reasons: tuple[str, ...]  # With the first reply as A; then, from a pairwise judge, with the second as A.
    order_mattered: bool = False  # Whether the judge's answers for the two orders disagreed.
    margin: float | None = None  # The gap between the two scores, from a judge that scores each reply.


_IDENTICAL = Judgement(0.5, ("The replies are the same.",))


class Judge(Protocol):
    @property
    def scorer(self) -> Scorer: ...

    async def compare(self, conversation: Conversation, pairs: Sequence[ReplyPair]) -> list[Judgement]: ...


@dataclass(frozen=True)
class ScoringJudge:
    """A judge that scores one reply at a time, so it has no position bias."""

    scorer: Scorer
    calls: ModelCalls

    async def compare(self, conversation: Conversation, pairs: Sequence[ReplyPair]) -> list[Judgement]:
        replies = [reply for pair in pairs if pair[0] != pair[1] for reply in pair]
        scores = await self.calls.scores(conversation, replies)
        return [_IDENTICAL if a == b else self._judgement(scores[a], scores[b]) for a, b in pairs]

    def _judgement(self, first: float, second: float) -> Judgement:
        measure = "Coherence" if self.scorer.kind == "coherence" else "Reward"
        score = 0.5 if first == second else float(first > second)
        reason = f"{measure}: {first:.2f} for A, {second:.2f} for B."
        return Judgement(score, (reason,), margin=abs(first - second))


@dataclass(frozen=True)
class PairwiseJudge:
    """A judge that compares two replies in both orders. A reply wins only if it wins in both."""

    scorer: Scorer
    calls: EndpointCalls

    async def compare(self, conversation: Conversation, pairs: Sequence[ReplyPair]) -> list[Judgement]:
        orders = list(dict.fromkeys(order for a, b in pairs if a != b for order in ((a, b), (b, a))))
        answers = await map_concurrently(orders, lambda order: self._ask(conversation, order), len(orders))
        by_order = dict(zip(orders, answers, strict=True))
        return [_IDENTICAL if a == b else _both_orders(*by_order[a, b], *by_order[b, a]) for a, b in pairs]

    async def _ask(self, conversation: Conversation, order: ReplyPair) -> tuple[float | None, str]:
        assert self.scorer.rubric
        question = judge_question(self.scorer.rubric, conversation, *order)
        material = material_of(conversation, *order)
        answer = await self.calls.answer(question, lambda text: read_winner(text, material).score is not None)
        return read_winner(answer, material) if isinstance(answer, str) else (None, answer.message)


def _both_orders(forward: float | None, why: str, backward: float | None, why_backward: str) -> Judgement:
    if forward is None or backward is None:
        return Judgement(None, (why, why_backward))
    agree = forward == 1 - backward
    return Judgement(forward if agree else 0.5, (why, why_backward), order_mattered=not agree)
