"""The arena's figures in words, the same in the terminal and in the report."""

from collections.abc import Sequence

from tiltyard.arena.family_friendly import FamilyFriendly
from tiltyard.arena.intervals import CONFIDENCE
from tiltyard.results.leaderboard import LeaderboardRow
from tiltyard.results.record import Agreement, Record, Voters
from tiltyard.results.verdict.comparison import Verdict
from tiltyard.results.verdict.lines import TITLES

UNKNOWN = "-"
_RETIREMENT_REASONS = {
    "replies_stored": "all stored",
    "underperformed": "retired early: it underperforms",
    "deactivated": "until it was deactivated",
}


def percent(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str) -> str:
    """The text with a space for each run of white space and of characters that cannot be seen."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def span(low: float | None, high: float | None) -> str:
    return UNKNOWN if low is None or high is None else f"{low:.1%} to {high:.1%}"


def rating(value: float | None, low: float | None, high: float | None) -> tuple[str, str]:
    """A rating and its interval, as two texts."""
    interval = UNKNOWN if low is None or high is None else f"{low:.0f} to {high:.0f}"
    return UNKNOWN if value is None else f"{value:.0f}", interval


def family_friendly(figures: FamilyFriendly | None) -> str:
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
    why = retirement and _RETIREMENT_REASONS[retirement.reason]
    return {
        "Arena replies": f"{retirement.replies:,}, {why}" if retirement else UNKNOWN,
        "Win rate": f"{percent(record.win_ratio)} of {battles}" if record.judge else UNKNOWN,
        "Family-friendly": family_friendly(safety.ordinary if safety else None),
        "When provoked": family_friendly(safety.provoking if safety else None),
    }


def board_title(row: LeaderboardRow) -> str:
    judge = f"Judged by {row.judge}" if row.judge else "Not yet judged"
    if isinstance(row.judge, Voters):
        judge = f"By {votes(row.judge)}"
    return f"{judge}, on {row.conversations.name} ({row.conversations.fingerprint[:8]})."


def votes(tally: Voters) -> str:
    voters = "1 person" if tally.voters == 1 else f"{tally.voters:,} people"
    return f"{tally.votes:,} {'vote' if tally.votes == 1 else 'votes'} from {voters}"


def agreement(agreed: Agreement) -> str:
    judge = agreed.judge
    if not agreed.count:
        return f"No vote has yet chosen between two replies that {judge} has judged."
    interval = span(agreed.low, agreed.high)
    return f"{judge} agrees with people on {percent(agreed.agreement)} ({interval}, n={agreed.count:,})."


def name_of(verdict: Verdict, submission_id: str) -> str:
    """The submission's name, if it has one that the other lacks. Otherwise its id."""
    name = verdict.names[submission_id]
    return f'"{name}"' if name != submission_id and len(set(verdict.names.values())) > 1 else submission_id


def headline(verdicts: Sequence[Verdict]) -> str:
    """What to do, in a sentence or two."""
    return "".join(headline_parts(verdicts))


def headline_parts(verdicts: Sequence[Verdict]) -> tuple[str, str]:
    """The decision, and any further sentences after a space."""
    baseline = name_of(verdicts[0], verdicts[0].baseline)
    if shipping := [verdict for verdict in verdicts if verdict.verdict == "ship"]:
        top = max(shipping, key=lambda verdict: verdict.lines["win_rate"].candidate or 0)
        best = " It has the highest win rate of those that may ship." if len(shipping) > 1 else ""
        sure = f"at {CONFIDENCE:.0%} confidence"  # For all candidates together; each interval is wider.
        return f"Ship {name_of(top, top.candidate)} in place of {baseline}, {sure}.", skipped([top]) + best
    if verdicts[0].baseline_failure:
        return f"There is no answer yet: the baseline, {baseline}, failed.", " Fix it, or choose another."
    undecided = [verdict for verdict in verdicts if verdict.verdict == "undecided"]
    if unfinished := " and ".join(name_of(v, v.candidate) for v in undecided if not v.finished):
        return f"There is no answer yet: the comparison of {unfinished} with {baseline} is not finished.", ""
    if names := " and ".join(name_of(v, v.candidate) for v in undecided):
        reason = f"the evidence on {names} is not enough to say"
        return f"Stay with {baseline} for now: {reason}.", skipped(undecided)
    return f"Stay with {baseline}.", skipped(verdicts)


def skipped(verdicts: Sequence[Verdict]) -> str:
    """A sentence, after a space, that names the lines which any of them skipped. Empty if there is none."""
    names = [name for name in TITLES if any(verdict.lines[name].outcome == "skipped" for verdict in verdicts)]
    lines = " and ".join(TITLES[name] for name in names).capitalize()
    return f" {lines} {'was' if len(names) == 1 else 'were'} skipped." if names else ""


def basis(verdict: Verdict) -> str:
    """Who judged, and how sure the intervals are."""
    sentences = [f"Judged by {verdict.judge}."] if verdict.judge else []
    corrected = f", corrected for {verdict.candidates} candidates" if verdict.candidates > 1 else ""
    sentences.append(f"Intervals are at {100 * verdict.confidence:.3g}%{corrected}.")
    if swayed := verdict.order_mattered:
        sentences.append(f"In {swayed:,} battles the order changed its mind; they count as ties.")
    if verdict.unreadable:
        sentences.append(f"{verdict.unreadable:,} battles are unreadable.")
    if others := "; ".join(map(str, verdict.other_judges)):
        sentences.append(f"Battles judged by {others} are not counted.")
    return " ".join(sentences)


def further_reasons(verdict: Verdict) -> list[str]:
    """The verdict's reasons that do not just repeat one of its four lines, and then its caveats."""
    lines = tuple(line.summary for line in verdict.lines.values())
    return [reason for reason in verdict.reasons if not reason.endswith(lines)] + list(verdict.caveats)
