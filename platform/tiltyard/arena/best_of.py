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
from tiltyard.store.arena_rows import CandidateBattle

Sampled = tuple[Prompt, Sequence[ScoredCandidate]]

FEWEST_CANDIDATES = 3  # Two to choose from, and one held out.


class Point(Frozen):
    best_of: int
    win_rate: Share | None  # Against best of 1, which therefore has none.
    tokens: float  # Sampled for one reply, on average.


async def best_of_curve(
    sampled: Sequence[Sampled], judge: Judge, concurrency: int, step: Callable[[], None]
) -> tuple[list[Point], list[CandidateBattle]]:
    """The curve, and the battles behind it. Two sizes that choose the same candidate share a battle."""
    sizes = [1, *curve_sizes(min(len(candidates) for _, candidates in sampled))]

    async def fight(sample: Sampled) -> dict[int, CandidateBattle]:
        prompt, candidates = sample
        chosen, held_out = [_chosen_index(candidates[:size]) for size in sizes[1:]], len(candidates) - 1
        pairs = [(candidates[index].text, candidates[held_out].text) for index in chosen]
        judgements = await judge.compare(prompt.request, pairs)
        step()
        return {
            size: CandidateBattle(prompt.id, index, held_out, judgement.score)
            for size, index, judgement in zip(sizes[1:], chosen, judgements, strict=True)
        }

    fought = await map_concurrently(sampled, fight, concurrency)
    points = [
        Point(
            best_of=size,
            win_rate=share(
                (prompt.conversation, score)
                for (prompt, _), by_size in zip(sampled, fought, strict=True)
                if size in by_size and (score := by_size[size].score) is not None
            ),
            tokens=fmean(sum(c.tokens or 0 for c in candidates[:size]) for _, candidates in sampled),
        )
        for size in sizes
    ]
    return points, list(dict.fromkeys(battle for by_size in fought for battle in by_size.values()))


def curve_sizes(candidates: int) -> list[int]:
    """The values of `best_of` that are judged against best of 1."""
    most = candidates - 1
    return sorted({2**power for power in range(1, most.bit_length())} | {most}) if most > 1 else []


def chosen_among(candidates: Sequence[ScoredCandidate]) -> str:
    return candidates[_chosen_index(candidates)].text


def _chosen_index(candidates: Sequence[ScoredCandidate]) -> int:
    return best_index([candidate.reward or 0.0 for candidate in candidates])
