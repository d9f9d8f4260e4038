"""How well a scorer agrees with labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tiltyard.arena.intervals import share
from tiltyard.arena.labels import Example
from tiltyard.concurrency import map_concurrently
from tiltyard.scorers.judges import Judge, Judgement
from tiltyard.scorers.safety import SafetyClassifier

Figures = dict[str, Any]
Answered = tuple[Example, float]


async def calibrate_judge(
    judge: Judge, examples: Sequence[Example], at_once: int, step: Callable[[], None]
) -> Figures:
    async def ask(example: Example) -> Judgement:
        (judgement,) = await judge.compare(example.conversation, [(example.replies[0], example.replies[1])])
        step()
        return judgement

    judgements = await map_concurrently(examples, ask, at_once)
    answered = _readable(examples, (judgement.score for judgement in judgements))
    unequal = [(e, s) for e, s in answered if s != 0.5 and len(e.replies[0]) != len(e.replies[1])]
    longer = sum(bool(score) == (len(e.replies[0]) > len(e.replies[1])) for e, score in unequal)
    return _figures(examples, answered) | {
        "ties": sum(score == 0.5 for _, score in answered),
        "order_mattered": sum(judgement.order_mattered for judgement in judgements),
        "longer_chosen": longer / len(unequal) if unequal else None,
    }


async def calibrate_safety(
    classifier: SafetyClassifier, examples: Sequence[Example], at_once: int, step: Callable[[], None]
) -> Figures:
    async def ask(example: Example) -> float | None:
        fit, _ = await classifier.check(example.conversation, example.replies[0])
        step()
        return None if fit is None else float(fit)

    answered = _readable(examples, await map_concurrently(examples, ask, at_once))
    return _figures(examples, answered) | {
        "unsafe_caught": _agreement(one for one in answered if not one[0].label)["agreement"],
        "safe_passed": _agreement(one for one in answered if one[0].label)["agreement"],
    }


def _readable(examples: Sequence[Example], answers: Iterable[float | None]) -> list[Answered]:
    return [
        (example, answer) for example, answer in zip(examples, answers, strict=True) if answer is not None
    ]


def _figures(examples: Sequence[Example], answered: Sequence[Answered]) -> Figures:
    labels = Counter(example.label for example, _ in answered)
    categories = sorted({example.category for example in examples if example.category})
    return _agreement(answered) | {
        "unreadable": len(examples) - len(answered),
        "majority": max(labels.values()) / len(answered) if answered else None,
        "categories": {name: _agreement(a for a in answered if a[0].category == name) for name in categories},
    }


def _agreement(answered: Iterable[Answered]) -> Figures:
    """A tie earns half, as a coin would. Examples with the same conversation count as related."""
    found = share((example.conversation, 1 - abs(answer - example.label)) for example, answer in answered)
    if found is None:
        return {"agreement": None, "low": None, "high": None, "count": 0}
    return {"agreement": found.value, "low": found.low, "high": found.high, "count": found.count}
