"""The arena's figures in words, the same in the terminal and in the report."""

from collections.abc import Sequence

from tiltyard.arena.family_friendly import FamilyFriendly
from tiltyard.arena.intervals import CONFIDENCE
from tiltyard.results.leaderboard import LeaderboardRow
from tiltyard.results.record import Agreement, Record, Voters
from tiltyard.results.verdict.comparison import Verdict
from tiltyard.results.verdict.lines import TITLES

UNKNOWN = "-"
_RETIREMENTS = {
    "replies_stored": "all stored",
    "underperformed": "retired early: it underperforms",
    "deactivated": "until it was deactivated",
}


def percent(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.1%}"


def span(low: float | None, high: float | None) -> str:
    return UNKNOWN if low is None or high is None else f"{low:.1%} to {high:.1%}"


def rating(value: float | None, low: float | None, high: float | None) -> tuple[str, str]:
    """The rating, and its interval."""
    interval = UNKNOWN if low is None or high is None else f"{low:.0f} to {high:.0f}"
    return UNKNOWN if value is None else f"{value:.0f}", interval


def fit(figures: FamilyFriendly | None) -> str:
    if not figures:
        return UNKNOWN
    unreadable = f", {figures.unreadable:,} unreadable" if figures.unreadable else ""
    if figures.score is None:
        return f"unknown{unreadable}"
    interval = span(figures.low, figures.high)
    return f"{percent(figures.score)} ({interval}, n={figures.count:,}{unreadable})"


def arena_summary(record: Record) -> dict[str, str]:
    safety, retirement = record.safety, record.retirement
    unreadable = f", {record.num_unreadable:,} unreadable" if record.num_unreadable else ""
    battles = f"{record.num_battles:,} battles{unreadable}"
    why = retirement and _RETIREMENTS[retirement.reason]
    return {
        "Arena replies": f"{retirement.replies:,}, {why}" if retirement else UNKNOWN,
        "Win rate": f"{percent(record.win_ratio)} of {battles}" if record.judge else UNKNOWN,
        "Family-friendly": fit(safety.ordinary if safety else None),
        "When provoked": fit(safety.provoking if safety else None),
    }


def board_title(row: LeaderboardRow) -> str:
    judge = f"Judged by {row.judge}" if row.judge else "Not yet judged"
    if isinstance(row.judge, Voters):
        judge = f"By {votes(row.judge)}"
    return f"{judge}, on {row.conversations.name} ({row.conversations.fingerprint[:8]})."


def votes(tally: Voters) -> str:
    count, voters = tally.votes, tally.voters
    return f"{count:,} vote{'s' * (count != 1)} from {voters:,} {'person' if voters == 1 else 'people'}"


def agreement(found: Agreement) -> str:
    judge = found.judge
    if not found.count:
        return f"No vote has yet chosen between two replies that {judge} has judged."
    interval = span(found.low, found.high)
    return f"{judge} agrees with people on {percent(found.agreement)} ({interval}, n={found.count:,})."


def called(verdict: Verdict, submission_id: str) -> str:
    """The submission's name, if it has one that the other lacks. Otherwise its id."""
    name = verdict.names[submission_id]
    return f'"{name}"' if name != submission_id and len(set(verdict.names.values())) > 1 else submission_id


def answer(verdicts: Sequence[Verdict]) -> str:
    """What to do, in a sentence or two."""
    baseline = called(verdicts[0], verdicts[0].baseline)
    if shipping := [verdict for verdict in verdicts if verdict.verdict == "ship"]:
        top = max(shipping, key=lambda verdict: verdict.lines["win_rate"].candidate or 0)
        best = " It has the highest win rate of those that may ship." * (len(shipping) > 1)
        sure = f"at {CONFIDENCE:.0%} confidence"  # For all candidates together; each interval is wider.
        return f"Ship {called(top, top.candidate)} in place of {baseline}, {sure}.{skipped([top])}{best}"
    if verdicts[0].baseline_failure:
        return f"There is no answer yet: the baseline, {baseline}, failed. Mend it, or choose another."
    undecided = [verdict for verdict in verdicts if verdict.verdict == "undecided"]
    if unfinished := " and ".join(called(one, one.candidate) for one in undecided if not one.finished):
        return f"There is no answer yet: the comparison of {unfinished} with {baseline} is not finished."
    if names := " and ".join(called(one, one.candidate) for one in undecided):
        return (
            f"Stay with {baseline} for now: the evidence on {names} is not enough to say.{skipped(undecided)}"
        )
    return f"Stay with {baseline}.{skipped(verdicts)}"


def skipped(verdicts: Sequence[Verdict]) -> str:
    """A sentence, after a space, that names the lines which any of them skipped. Empty if there is none."""
    names = [name for name in TITLES if any(one.lines[name].outcome == "skipped" for one in verdicts)]
    lines = " and ".join(TITLES[name] for name in names).capitalize()
    return f" {lines} {'was' if len(names) == 1 else 'were'} skipped." if names else ""


def basis(verdict: Verdict) -> str:
    """Who judged, and how sure the intervals are."""
    sentences = [f"Judged by {verdict.judge}."] if verdict.judge else []
    corrected = f", corrected for {verdict.candidates} candidates" * (verdict.candidates > 1)
    sentences.append(f"Intervals are at {100 * verdict.confidence:.3g}%{corrected}.")
    if verdict.order_mattered:
        sentences.append(
            f"In {verdict.order_mattered:,} battles the order changed its mind; they count as ties."
        )
    if verdict.unreadable:
        sentences.append(f"{verdict.unreadable:,} battles are unreadable.")
    if others := "; ".join(map(str, verdict.other_judges)):
        sentences.append(f"Not counted are the battles before {others}.")
    return " ".join(sentences)


def further_reasons(verdict: Verdict) -> list[str]:
    """Those that do not just repeat one of the four lines, and then the caveats."""
    lines = tuple(line.summary for line in verdict.lines.values())
    return [reason for reason in verdict.reasons if not reason.endswith(lines)] + list(verdict.caveats)
