"""The verdict's win-rate line: whether the candidate wins, even with missing results and at equal length."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from tiltyard.arena.intervals import Share, share, weighted_share
from tiltyard.results.verdict.length_control import balancing_weights, is_longer
from tiltyard.results.verdict.lines import SMALLEST_GAP, VerdictLine, against, errors_to_settle

_EMPTY_REPLY_MARGIN = 0.01  # Among thousands of prompts, a handful of empty replies would be "clearly more".
_MIN_SHARE_AT_EQUAL_LENGTH = 0.1  # With fewer of the battles, a larger sample is no practical remedy.


class Meeting(NamedTuple):
    """The result of a prompt that both the candidate and the baseline were asked."""

    conversation: int
    length: int  # In characters. It is 0 for a refusal, an empty reply, or one of only reasoning.
    baseline_length: int
    score: float | None  # The candidate's. None if either refused, or the judge's answer was unreadable.

    @property
    def is_missing(self) -> bool:
        """Whether the candidate gave no reply, or a battle of two real replies has no result."""
        return not self.length or (self.score is None and self.baseline_length > 0)


def win_line(
    results: Sequence[Meeting], margin: float, confidence: float, control_length: bool
) -> VerdictLine:
    bar = 0.5 - margin
    wins = share(((r.conversation, r.score) for r in results if r.score is not None), confidence)
    line = _observed_line(wins, bar, confidence)
    if reason := _too_many_empty(results, confidence):
        return line.amended("fail", reason)
    if wins is None or line.outcome == "fail":
        return line
    checks = [_with_missing_lost(results, bar, confidence)]
    if control_length:
        checks.append(_at_equal_length(results, wins, bar, confidence))
    return _strictest(line, [check for check in checks if check], is_winning=wins.value > bar)


def _sample_growth(wins: Share, bar: float, confidence: float) -> float:
    """The factor by which the sample must grow for 80% power, if the observed win rate is the true one."""
    independent = (errors_to_settle(confidence) * 0.5 / max(abs(wins.value - bar), SMALLEST_GAP)) ** 2
    # Ties make a battle worth more than a coin's toss, but a small sample overstates by how much.
    effective_count = min(wins.effective_count, 4 * wins.count)
    return max(independent / effective_count, 1.25, 1 + 5 / wins.count)


def _observed_line(wins: Share | None, bar: float, confidence: float) -> VerdictLine:
    if wins is None:
        return VerdictLine(outcome="open", summary="They have had no battle with a readable result.")
    sample = f"{wins.count:,} battles in {wins.conversations:,} conversations"
    outcome = against(wins.low, wins.high, bar)
    return VerdictLine(
        outcome=outcome,
        summary=f"{_describe(wins)} of {sample}; all of that range must be over {100 * bar:g}%.",
        candidate=wins.value,
        baseline=1 - wins.value,
        low=wins.low,
        high=wins.high,
        growth=_sample_growth(wins, bar, confidence) if outcome == "open" else None,
    )


def _too_many_empty(results: Sequence[Meeting], confidence: float) -> str | None:
    """The reason to hold the candidate, if it clearly gives no reply more often than the baseline."""
    empty = [(r.conversation, not r.length, not r.baseline_length) for r in results]
    if not any(ours for _, ours, _ in empty):
        return None
    paired = share(((group, (1 + ours - theirs) / 2) for group, ours, theirs in empty), confidence)
    if paired is None or 2 * paired.low - 1 <= _EMPTY_REPLY_MARGIN:
        return None
    ours, theirs = fmean(not r.length for r in results), fmean(not r.baseline_length for r in results)
    return f"It refused or was empty on {ours:.1%} of the prompts, and the baseline on only {theirs:.1%}."


def _with_missing_lost(results: Sequence[Meeting], bar: float, confidence: float) -> VerdictLine | None:
    """The check with missing results as losses, since they are not missing at random. It never fails."""
    scores = [(r.conversation, 0 if r.is_missing else r.score) for r in results]
    worst = share(((group, score) for group, score in scores if score is not None), confidence)
    if worst is None or not (missing := sum(r.is_missing for r in results)):
        return None
    summary = f"Counting refused, empty and unreadable ones as lost ({missing:,}), it is {_describe(worst)}."
    return _check(worst, summary, bar, confidence)


def _at_equal_length(results: Sequence[Meeting], wins: Share, bar: float, confidence: float) -> VerdictLine:
    battles = [r for r in results if r.length and r.baseline_length and r.score is not None]
    weights = balancing_weights([(r.length, r.baseline_length) for r in battles])
    scores = [(r.conversation, r.score or 0, weight) for r, weight in zip(battles, weights, strict=True)]
    balanced = weighted_share(scores, confidence)
    if balanced and balanced.high < bar:
        return VerdictLine(outcome="fail", summary=f"At equal length it is {_describe(balanced)}.")

    # The missing prompts keep their share of the whole, as losses.
    mean_weight = fmean(weights or [0])
    lost = [r.conversation for r in results if r.is_missing]
    worst = weighted_share(scores + [(group, 0, mean_weight) for group in lost], confidence)
    condition = "At equal length, and with those losses," if lost else "At equal length"
    summary = f"{condition} it is {_describe(worst)}." if worst else ""
    if worst and worst.low > bar:
        return VerdictLine(outcome="pass", summary=summary)

    # Judges favour length, so wins without its help are enough, unless this judge is seen to favour brevity.
    no_longer = [r for r in battles if not is_longer(r.length, r.baseline_length)]
    weight = len(no_longer) / max(len(battles), 1)
    scores = [(r.conversation, r.score or 0, 1) for r in no_longer]
    unaided = weighted_share(scores + [(group, 0, weight) for group in lost], confidence)
    if unaided and balanced and balanced.high < wins.value:
        unaided = None
    unaided_summary = f"Where its reply was no longer, it is {_describe(unaided)}." if unaided else ""
    if unaided and unaided.low > bar:
        return VerdictLine(outcome="pass", summary=unaided_summary)

    if balanced and worst and sum(weights) >= _MIN_SHARE_AT_EQUAL_LENGTH * len(battles):
        if balanced.value <= bar:  # A larger sample would fail it.
            growth = _sample_growth(balanced, bar, confidence)
            return VerdictLine(outcome="open", summary=summary, growth=growth)
        return _check(worst, summary, bar, confidence)
    if unaided and weight >= _MIN_SHARE_AT_EQUAL_LENGTH:
        return _check(unaided, unaided_summary, bar, confidence)
    longer = sum(r.length > r.baseline_length for r in battles)
    return VerdictLine(
        outcome="open",
        summary=f"Length and model cannot be told apart: its reply was the longer in {longer:,} of "
        f"{len(battles):,} battles. If you want longer replies, set control_length to false.",
    )


def _check(wins: Share, summary: str, bar: float, confidence: float) -> VerdictLine:
    """A further check of the win rate. It has no growth under the bar, where no larger sample would pass."""
    if wins.low > bar:
        return VerdictLine(outcome="pass", summary=summary)
    growth = _sample_growth(wins, bar, confidence) if wins.value > bar else None
    return VerdictLine(outcome="open", summary=summary, growth=growth)


def _strictest(line: VerdictLine, checks: Sequence[VerdictLine], is_winning: bool) -> VerdictLine:
    """The line amended by the further checks, which matter only if one fails or the candidate is ahead."""
    if failed := [check for check in checks if check.outcome == "fail"]:
        return line.amended("fail", failed[0].summary)
    if not (is_winning and checks):
        return line
    growths = [check.growth for check in (line, *checks) if check.outcome == "open"]
    growth = None if None in growths else max(filter(None, growths), default=None)
    return line.amended("open" if growths else "pass", " ".join(check.summary for check in checks), growth)


def _describe(wins: Share) -> str:
    return f"{wins.value:.1%} ({wins.low:.1%} to {wins.high:.1%})"
