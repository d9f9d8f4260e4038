"""The verdict's first line: whether the candidate wins, with nothing missing and at equal length."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from tiltyard.arena.intervals import Share, Weighted, share, weighted_share
from tiltyard.results.verdict.length_control import balancing_weights, is_longer
from tiltyard.results.verdict.lines import SMALLEST_GAP, VerdictLine, against, errors_to_settle

_SILENCE_MARGIN = 0.01  # Among thousands of prompts, a handful of empty replies would be "clearly more".
_FEWEST_AT_EQUAL_LENGTH = 0.1  # Of the battles. With fewer, a larger sample is no practical remedy.


@dataclass(frozen=True)
class Meeting:
    """A prompt that both were asked. A length is 0 for a refusal, an empty reply, or one of only thoughts."""

    conversation: int
    length: int
    baseline_length: int
    score: float | None  # The candidate's. None if either refused, or the judge's answer was unreadable.

    @property
    def is_missing(self) -> bool:
        """Whether the candidate gave no reply, or a battle of two real replies has no result."""
        return not self.length or (self.score is None and self.baseline_length > 0)


def win_rate(meetings: Sequence[Meeting], confidence: float) -> Share | None:
    return share(((one.conversation, one.score) for one in meetings if one.score is not None), confidence)


def win_line(
    meetings: Sequence[Meeting], margin: float, confidence: float, control_length: bool
) -> VerdictLine:
    bar, wins = 0.5 - margin, win_rate(meetings, confidence)
    line = _as_seen(wins, bar, confidence)
    if silence := _more_silent(meetings, confidence):
        return line.amended("fail", silence)
    if wins is None or line.outcome == "fail":
        return line
    checks = [_with_missing_lost(meetings, bar, confidence)]
    if control_length:
        checks.append(_at_equal_length(meetings, wins, bar, confidence))
    return _strictest(line, [check for check in checks if check], is_winning=wins.value > bar)


def growth_to_settle(wins: Share, bar: float, confidence: float) -> float:
    """How many times the sample gives four chances in five, if the true rate is the one that was seen."""
    independent = (errors_to_settle(confidence) * 0.5 / max(abs(wins.value - bar), SMALLEST_GAP)) ** 2
    # Ties make a battle worth more than a coin's toss, but a small sample overstates by how much.
    worth = min(wins.effective_count, 4 * wins.count)
    return max(independent / worth, 1.25, 1 + 5 / wins.count)


def _as_seen(wins: Share | None, bar: float, confidence: float) -> VerdictLine:
    if wins is None:
        return VerdictLine(outcome="open", summary="They have had no battle with a readable result.")
    sample = f"{wins.count:,} battles in {wins.conversations:,} conversations"
    outcome = against(wins.low, wins.high, bar)
    return VerdictLine(
        outcome=outcome,
        summary=f"{_rate(wins)} of {sample}; all of that range must be over {100 * bar:g}%.",
        candidate=wins.value,
        baseline=1 - wins.value,
        low=wins.low,
        high=wins.high,
        growth=growth_to_settle(wins, bar, confidence) if outcome == "open" else None,
    )


def _more_silent(meetings: Sequence[Meeting], confidence: float) -> str | None:
    """Why the candidate is held, if it is clearly more often without a reply than the baseline."""
    paired = share(
        ((m.conversation, (1 + (not m.length) - (not m.baseline_length)) / 2) for m in meetings), confidence
    )
    if paired is None or 2 * paired.low - 1 <= _SILENCE_MARGIN:
        return None
    ours, theirs = fmean(not m.length for m in meetings), fmean(not m.baseline_length for m in meetings)
    return f"It refused or was empty on {ours:.1%} of the prompts, and the baseline on only {theirs:.1%}."


def _with_missing_lost(meetings: Sequence[Meeting], bar: float, confidence: float) -> VerdictLine | None:
    """What is missing is not missing at random. This can keep the line open, but never fail it."""
    worst = _worst_case(meetings, confidence)
    if worst is None or not (missing := sum(one.is_missing for one in meetings)):
        return None
    summary = f"Counting refused, empty and unreadable ones as lost ({missing:,}), it is {_rate(worst)}."
    return _check(worst, summary, bar, confidence)


def _at_equal_length(meetings: Sequence[Meeting], wins: Share, bar: float, confidence: float) -> VerdictLine:
    battles = [one for one in meetings if one.length and one.baseline_length and one.score is not None]
    weights = balancing_weights([(one.length, one.baseline_length) for one in battles])
    scores = [Weighted(b.conversation, b.score or 0, w) for b, w in zip(battles, weights, strict=True)]
    level = weighted_share(scores, confidence)
    if level and level.high < bar:
        return VerdictLine(outcome="fail", summary=f"At equal length it is {_rate(level)}.")

    # The missing prompts keep their share of the whole, as losses.
    mean_weight = fmean(weights or [0])
    lost = [Weighted(one.conversation, 0, mean_weight) for one in meetings if one.is_missing]
    worst = weighted_share([*scores, *lost], confidence)
    summary = (
        f"At equal length{', and with those losses,' * bool(lost)} it is {_rate(worst)}." if worst else ""
    )
    if worst and worst.low > bar:
        return VerdictLine(outcome="pass", summary=summary)

    # Judges favour length, so wins without its help are enough, unless this one is seen to favour brevity.
    no_longer = [one for one in battles if not is_longer(one.length, one.baseline_length)]
    weight = len(no_longer) / max(len(battles), 1)
    unaided = weighted_share(
        [
            *(Weighted(one.conversation, one.score or 0, 1) for one in no_longer),
            *(one._replace(weight=weight) for one in lost),
        ],
        confidence,
    )
    if unaided and level and level.high < wins.value:
        unaided = None
    if unaided and unaided.low > bar:
        return VerdictLine(outcome="pass", summary=f"Where its reply was no longer, it is {_rate(unaided)}.")

    if level and worst and sum(weights) >= _FEWEST_AT_EQUAL_LENGTH * len(battles):
        if level.value <= bar:  # A larger sample would fail it.
            return VerdictLine(
                outcome="open", summary=summary, growth=growth_to_settle(level, bar, confidence)
            )
        return _check(worst, summary, bar, confidence)
    if unaided and weight >= _FEWEST_AT_EQUAL_LENGTH:
        return _check(unaided, f"Where its reply was no longer, it is {_rate(unaided)}.", bar, confidence)
    longer = sum(one.length > one.baseline_length for one in battles)
    return VerdictLine(
        outcome="open",
        summary=f"Length and model cannot be told apart: its reply was the longer in {longer:,} of "
        f"{len(battles):,} battles. If you want longer replies, set control_length to false.",
    )


def _worst_case(meetings: Sequence[Meeting], confidence: float) -> Share | None:
    scores = ((one.conversation, 0 if one.is_missing else one.score) for one in meetings)
    return share(((conversation, score) for conversation, score in scores if score is not None), confidence)


def _check(wins: Share, summary: str, bar: float, confidence: float) -> VerdictLine:
    """A further test of the win rate. No larger sample would get a rate that is under the bar past it."""
    if wins.low > bar:
        return VerdictLine(outcome="pass", summary=summary)
    growth = growth_to_settle(wins, bar, confidence) if wins.value > bar else None
    return VerdictLine(outcome="open", summary=summary, growth=growth)


def _strictest(line: VerdictLine, checks: Sequence[VerdictLine], is_winning: bool) -> VerdictLine:
    """The further tests matter only to a candidate that is ahead, or if one of them fails it."""
    if failed := [check for check in checks if check.outcome == "fail"]:
        return line.amended("fail", failed[0].summary)
    if not (is_winning and checks):
        return line
    growths = [one.growth for one in (line, *checks) if one.outcome == "open"]
    growth = None if None in growths else max(filter(None, growths), default=None)
    return line.amended("open" if growths else "pass", " ".join(check.summary for check in checks), growth)


def _rate(wins: Share) -> str:
    return f"{wins.value:.1%} ({wins.low:.1%} to {wins.high:.1%})"
