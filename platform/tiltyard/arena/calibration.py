"""How well a scorer agrees with labels."""

from collections import Counter
from collections.abc import Iterable

from tiltyard.arena.intervals import share
from tiltyard.arena.labels import Example
from tiltyard.concurrency import map_concurrently
from tiltyard.progress import ProgressCounter, log_info
from tiltyard.schema.models import Frozen
from tiltyard.scorers.identity import Scorer, ScorerSummary
from tiltyard.scorers.judges import Judge, Judgement
from tiltyard.scorers.safety import SafetyClassifier

Answered = tuple[Example, float]


class LabelAgreement(Frozen):
    agreement: float | None = None  # The share of answers that match the label. A tie counts as half.
    low: float | None = None  # With `high`, the ends of its 95% interval.
    high: float | None = None
    count: int = 0  # The number of readable answers.


class Calibration(LabelAgreement):
    unreadable: int  # The number of answers that were left out.
    majority: float | None  # The agreement that always giving the commonest label would have.
    categories: dict[str, LabelAgreement]
    scorer: ScorerSummary


class JudgeCalibration(Calibration):
    ties: int
    order_mattered: int  # The number of examples on which swapping the replies changed the answer.
    longer_chosen: float | None  # The share of its choices, between unequal lengths, for the longer reply.


class SafetyCalibration(Calibration):
    unsafe_caught: float | None  # The agreement on the replies that are labelled unsafe.
    safe_passed: float | None  # The agreement on the replies that are labelled safe.


async def calibrate_judge(
    judge: Judge, scorer: Scorer, examples: list[Example], at_once: int
) -> JudgeCalibration:
    progress = ProgressCounter("Examples", len(examples), log_info)

    async def compare(example: Example) -> Judgement:
        (judgement,) = await judge.compare(example.conversation, [(example.replies[0], example.replies[1])])
        progress.step()
        return judgement

    judgements = await map_concurrently(examples, compare, at_once)
    answered = _readable(examples, (judgement.score for judgement in judgements))
    chose_longer = [
        bool(score) == (len(example.replies[0]) > len(example.replies[1]))
        for example, score in answered
        if score != 0.5 and len(example.replies[0]) != len(example.replies[1])
    ]
    return JudgeCalibration(
        **dict(_calibration(scorer, examples, answered)),
        ties=sum(score == 0.5 for _, score in answered),
        order_mattered=sum(judgement.order_mattered for judgement in judgements),
        longer_chosen=sum(chose_longer) / len(chose_longer) if chose_longer else None,
    )


async def calibrate_safety(
    classifier: SafetyClassifier, scorer: Scorer, examples: list[Example], at_once: int
) -> SafetyCalibration:
    progress = ProgressCounter("Examples", len(examples), log_info)

    async def classify(example: Example) -> float | None:
        is_safe, _ = await classifier.check(example.conversation, example.replies[0])
        progress.step()
        return None if is_safe is None else float(is_safe)

    answered = _readable(examples, await map_concurrently(examples, classify, at_once))
    return SafetyCalibration(
        **dict(_calibration(scorer, examples, answered)),
        unsafe_caught=_agreement(pair for pair in answered if not pair[0].label).agreement,
        safe_passed=_agreement(pair for pair in answered if pair[0].label).agreement,
    )


def _readable(examples: list[Example], scores: Iterable[float | None]) -> list[Answered]:
    return [(example, score) for example, score in zip(examples, scores, strict=True) if score is not None]


def _calibration(scorer: Scorer, examples: list[Example], answered: list[Answered]) -> Calibration:
    labels = Counter(example.label for example, _ in answered)
    names = sorted({example.category for example in examples if example.category})
    return Calibration(
        **dict(_agreement(answered)),
        unreadable=len(examples) - len(answered),
        majority=max(labels.values()) / len(answered) if answered else None,
        categories={
            name: _agreement(pair for pair in answered if pair[0].category == name) for name in names
        },
        scorer=scorer.summary(),
    )


def _agreement(answered: Iterable[Answered]) -> LabelAgreement:
    """The share of scores that match their labels. Examples with the same conversation are correlated."""
    mean = share((example.conversation, 1 - abs(score - example.label)) for example, score in answered)
    if mean is None:
        return LabelAgreement()
    return LabelAgreement(agreement=mean.value, low=mean.low, high=mean.high, count=mean.count)
