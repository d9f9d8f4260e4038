"""What more candidates buy. The stored ones are enough to tell: best of 4 is the best of the first four.

The last candidate is held out to stand for best of 1. One that could be chosen would flatter the choice.
"""

from collections.abc import Callable, Sequence
from statistics import fmean

from tiltyard.arena.intervals import Share, share
from tiltyard.arena.prompts import Prompt
from tiltyard.chat.reply import ScoredCandidate, best_index
from tiltyard.concurrency import map_concurrently
from tiltyard.schema.models import Frozen
from tiltyard.scorers.judges import Judge

Sampled = tuple[Prompt, Sequence[ScoredCandidate]]

FEWEST_CANDIDATES = 3  # Two to choose from, and one held out.


class Point(Frozen):
    best_of: int
    win_rate: Share | None  # Against best of 1, which therefore has none.
    tokens: float  # Sampled for one reply, on average.


async def best_of_curve(
    sampled: Sequence[Sampled], judge: Judge, concurrency: int, step: Callable[[], None]
) -> list[Point]:
    sizes = [1, *curve_sizes(min(len(candidates) for _, candidates in sampled))]

    async def scores(sample: Sampled) -> dict[int, float | None]:
        prompt, candidates = sample
        pairs = [(chosen_among(candidates[:size]), candidates[-1].text) for size in sizes[1:]]
        judgements = await judge.compare(prompt.request, pairs)
        step()
        return {size: judgement.score for size, judgement in zip(sizes[1:], judgements, strict=True)}

    judged = list(zip(sampled, await map_concurrently(sampled, scores, concurrency), strict=True))
    return [
        Point(
            best_of=size,
            win_rate=share(
                (prompt.conversation, score)
                for (prompt, _), by_size in judged
                if (score := by_size.get(size)) is not None
            ),
            tokens=fmean(sum(c.tokens or 0 for c in candidates[:size]) for _, candidates in sampled),
        )
        for size in sizes
    ]


def curve_sizes(candidates: int) -> list[int]:
    """The values of `best_of` that are judged against best of 1."""
    most = candidates - 1
    return sorted({2**power for power in range(1, most.bit_length())} | {most}) if most > 1 else []


def chosen_among(candidates: Sequence[ScoredCandidate]) -> str:
    return candidates[best_index([candidate.reward or 0.0 for candidate in candidates])].text
