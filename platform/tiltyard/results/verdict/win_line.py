"""The verdict's win-rate line: whether the candidate wins, even with missing results and at equal length."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiltyard.arena.intervals import Floats, Share, as_columns, weighted_share
from tiltyard.results.verdict.length_control import WORD_CHARS, balancing_weights
from tiltyard.results.verdict.lines import SMALLEST_GAP, VerdictLine, errors_to_settle, outcome_against

_EMPTY_REPLY_MARGIN = 0.01  # Among thousands of prompts, a handful of empty replies would be "clearly more".
_MIN_SHARE_AT_EQUAL_LENGTH = 0.1  # With fewer of the battles, a larger sample is no practical remedy.


class PromptResult(NamedTuple):
    """The result of a prompt that both the candidate and the baseline were asked."""

    conversation: int
    length: int  # In characters. It is 0 for a refusal, an empty reply, or one of only reasoning.
    baseline_length: int
    score: float | None  # The candidate's. None if either refused, or the judge's answer was unreadable.


class _Columns:
    """The results as arrays, with a row for each prompt."""

    def __init__(self, results: Sequence[PromptResult]) -> None:
        self.conversation, self.length, self.baseline_length, score = as_columns(results, 4)
        self.is_scored = ~np.isnan(score)
        # The candidate gave no reply, or a battle of two real replies has no result.
        self.is_missing = (self.length == 0) | (~self.is_scored & (self.baseline_length > 0))
        self.score, self.worst_score = score, np.where(self.is_missing, 0, score)


def win_line(
    results: Sequence[PromptResult], margin: float, confidence: float, control_length: bool
) -> VerdictLine:
    bar, table = 0.5 - margin, _Columns(results)
    wins = weighted_share(table.conversation, table.score, table.is_scored, confidence)
    line = _observed_line(wins, bar, confidence)
    if reason := _too_many_empty(table, confidence):
        return line.amended("fail", reason)
    if wins is None or line.outcome == "fail":
        return line
    checks = [_with_missing_lost(table, bar, confidence)]
    if control_length:
        checks.append(_at_equal_length(table, wins, bar, confidence))
    return _strictest(line, [check for check in checks if check], is_winning=wins.value > bar)


def _sample_factor(wins: Share, bar: float, confidence: float) -> float:
    """The factor by which the sample must grow for 80% power, if the observed win rate is the true one."""
    independent = (errors_to_settle(confidence) * 0.5 / max(abs(wins.value - bar), SMALLEST_GAP)) ** 2
    # Ties make a battle worth more than a coin's toss, but a small sample overstates by how much.
    effective_count = min(wins.effective_count, 4 * wins.count)
    return max(independent / effective_count, 1.25, 1 + 5 / wins.count)


def _observed_line(wins: Share | None, bar: float, confidence: float) -> VerdictLine:
    if wins is None:
        return VerdictLine(outcome="open", summary="They have had no battle with a readable result.")
    sample = f"{wins.count:,} battles in {wins.conversations:,} conversations"
    outcome = outcome_against(wins.low, wins.high, bar)
    return VerdictLine(
        outcome=outcome,
        summary=f"{_describe(wins)} of {sample}; the whole interval must be over {100 * bar:g}%.",
        candidate=wins.value,
        baseline=1 - wins.value,
        low=wins.low,
        high=wins.high,
        sample_factor=_sample_factor(wins, bar, confidence) if outcome == "open" else None,
    )


def _too_many_empty(table: _Columns, confidence: float) -> str | None:
    """The reason to hold the candidate, if it clearly gives no reply more often than the baseline."""
    ours, theirs = table.length == 0, table.baseline_length == 0
    paired = weighted_share(table.conversation, (1 + ours - theirs) / 2, np.ones(len(ours)), confidence)
    if paired is None or 2 * paired.low - 1 <= _EMPTY_REPLY_MARGIN:
        return None
    rate, base_rate = ours.mean(), theirs.mean()
    return f"It refused or was empty on {rate:.1%} of the prompts, and the baseline on only {base_rate:.1%}."


def _with_missing_lost(table: _Columns, bar: float, confidence: float) -> VerdictLine | None:
    """The check with missing results as losses, since they are not missing at random. It never fails."""
    worst = weighted_share(table.conversation, table.worst_score, ~np.isnan(table.worst_score), confidence)
    if worst is None or not (missing := table.is_missing.sum()):
        return None
    summary = f"Counting refused, empty and unreadable ones as lost ({missing:,}), it is {_describe(worst)}."
    return _check(worst, summary, bar, confidence)


def _at_equal_length(table: _Columns, wins: Share, bar: float, confidence: float) -> VerdictLine:
    is_battle = table.is_scored & (table.length > 0) & (table.baseline_length > 0)
    battles, weights = is_battle.sum(), np.zeros(len(is_battle))
    weights[is_battle] = balancing_weights(table.length[is_battle], table.baseline_length[is_battle])
    balanced = weighted_share(table.conversation, table.score, weights, confidence)
    if balanced and balanced.high < bar:
        return VerdictLine(outcome="fail", summary=f"At equal length it is {_describe(balanced)}.")

    def with_losses(weights: Floats) -> Share | None:
        """The weighted win rate, in which the missing prompts keep their share of the whole, as losses."""
        weights = np.where(table.is_missing, weights.sum() / max(battles, 1), weights)
        return weighted_share(table.conversation, table.worst_score, weights, confidence)

    worst = with_losses(weights)
    condition = "At equal length, and with those losses," if table.is_missing.any() else "At equal length"
    summary = f"{condition} it is {_describe(worst)}." if worst else ""
    if worst and worst.low > bar:
        return VerdictLine(outcome="pass", summary=summary)

    # Judges favour length, so wins without its help are enough, unless this judge is seen to favour brevity.
    no_longer = is_battle & (table.length - table.baseline_length <= WORD_CHARS)
    unaided = with_losses(no_longer.astype(float))
    if unaided and balanced and balanced.high < wins.value:
        unaided = None
    unaided_summary = f"Where its reply was no longer, it is {_describe(unaided)}." if unaided else ""
    if unaided and unaided.low > bar:
        return VerdictLine(outcome="pass", summary=unaided_summary)

    if balanced and worst and weights.sum() >= _MIN_SHARE_AT_EQUAL_LENGTH * battles:
        if balanced.value <= bar:  # A larger sample would fail it.
            sample_factor = _sample_factor(balanced, bar, confidence)
            return VerdictLine(outcome="open", summary=summary, sample_factor=sample_factor)
        return _check(worst, summary, bar, confidence)
    if unaided and no_longer.sum() / battles >= _MIN_SHARE_AT_EQUAL_LENGTH:
        return _check(unaided, unaided_summary, bar, confidence)
    longer = (is_battle & (table.length > table.baseline_length)).sum()
    return VerdictLine(
        outcome="open",
        summary=f"Length and model cannot be told apart: its reply was the longer in {longer:,} of "
        f"{battles:,} battles. If you want longer replies, set control_length to false.",
    )


def _check(wins: Share, summary: str, bar: float, confidence: float) -> VerdictLine:
    """A further check of the win rate. Under the bar, no larger sample would pass."""
    if wins.low > bar:
        return VerdictLine(outcome="pass", summary=summary)
    sample_factor = _sample_factor(wins, bar, confidence) if wins.value > bar else None
    return VerdictLine(outcome="open", summary=summary, sample_factor=sample_factor)


def _strictest(line: VerdictLine, checks: Sequence[VerdictLine], is_winning: bool) -> VerdictLine:
    """The line amended by the further checks, which matter only if one fails or the candidate is ahead."""
    if failed := [check for check in checks if check.outcome == "fail"]:
        return line.amended("fail", failed[0].summary)
    if not (is_winning and checks):
        return line
    factors = [check.sample_factor for check in (line, *checks) if check.outcome == "open"]
    sample_factor = None if None in factors else max(filter(None, factors), default=None)
    return line.amended(
        "open" if factors else "pass", " ".join(check.summary for check in checks), sample_factor
    )


def _describe(wins: Share) -> str:
    return f"{wins.value:.1%} ({wins.low:.1%} to {wins.high:.1%})"
