"""Rendering report.html, and the section on each submission that the pages show too."""

from collections.abc import Sequence
from typing import NamedTuple

from tiltyard.arena.stored_scorers import stored_scorer
from tiltyard.lifecycle.pipeline import PIPELINE
from tiltyard.load.timing import Timing
from tiltyard.results.leaderboard import LeaderboardRow
from tiltyard.results.news import LogEntry, log_entries
from tiltyard.results.record import Record
from tiltyard.results.records import records as records_of
from tiltyard.results.report import plots
from tiltyard.results.report.evidence import ArenaEvidence, arena_evidence
from tiltyard.results.report.race_section import race_section
from tiltyard.results.report.templating import templates
from tiltyard.results.run_spending import RunSpending
from tiltyard.results.tuning import TuneResult
from tiltyard.results.verdict.comparison import Verdict
from tiltyard.results.verdict.lines import TITLES
from tiltyard.results.verdict.objections import is_own_reward
from tiltyard.results.winner_file import winner_yaml
from tiltyard.results.wording import record_wording
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState

_SAMPLES = 8


class ReportSection(NamedTuple):
    record: Record
    summary: dict[str, str]
    timeline: str | None  # These five are plots, as SVG.
    latency: str | None
    throughput: str | None
    lengths: str | None
    best_of: str | None
    samples: list[Timing]
    judge_is_reward: bool  # Whether the best-of curve's judge is the submission's reward model.
    evidence: ArenaEvidence
    log: list[LogEntry]


def render(
    store: Queries,
    states: Sequence[SubmissionState],
    records: list[Record],
    board: list[LeaderboardRow],
    verdicts: list[Verdict],
    tune: TuneResult | None,
) -> str:
    met = {verdict.baseline for verdict in verdicts}
    baselines = [store.get(one) for one in record_wording.stored_baselines(records) if one in met]
    stored = records_of(store, baselines) if baselines else []
    compared = [*stored, *records]
    swept = [record for record in compared if _was_swept(record)]
    template = templates().get_template("report.html")
    return template.render(
        sections=[section_of(store, *pair) for pair in zip(states, records, strict=True)],
        comparison=plots.comparison(swept) if len(swept) > 1 else None,
        warning=record_wording.comparability_warning(compared),
        stored=stored,
        summary=record_wording.summary_rows(compared),
        spending=RunSpending.of(records),
        board=board,
        scale=scale_of(board),
        verdicts=verdicts,
        titles=TITLES,
        tune=tune,
        race=race_section(tune, states) if tune else None,
        winner_file=winner_yaml(tune.winner, tune.verdict) if tune and tune.winner and tune.verdict else None,
    )


def scale_of(board: Sequence[LeaderboardRow]) -> tuple[float, float]:
    """The ratings at the two ends of the bars that show intervals."""
    ends = [end for row in board for end in (row.rating, row.rating_low, row.rating_high) if end is not None]
    return min(ends, default=0) - 10, max(ends, default=0) + 10


def section_of(store: Queries, state: SubmissionState, record: Record) -> ReportSection:
    attempts = [attempt for stage in PIPELINE if stage.alone and (attempt := stage.latest(state))]
    timings = [Timing.model_validate(timing) for attempt in attempts for timing in store.requests(attempt)]
    replies = [timing for timing in timings if timing.phase == "measured" and timing.error is None]
    lengths = [reply.input_tokens or 0 for reply in replies if state.submission.has_weights]
    swept, curve = _was_swept(record), record.best_of_curve
    judge = stored_scorer(store, curve.judge.fingerprint) if curve else None
    return ReportSection(
        record=record,
        summary=record_wording.summary(record),
        timeline=plots.timeline(record) if record.stages else None,
        latency=plots.latency(record) if swept else None,
        throughput=plots.throughput(record) if swept else None,
        lengths=plots.prompt_lengths(lengths, record.max_input_tokens) if lengths else None,
        samples=list({reply.last_message: reply for reply in replies}.values())[:_SAMPLES],
        best_of=plots.best_of(curve.points) if curve else None,
        judge_is_reward=judge is not None and is_own_reward(state, judge),
        evidence=arena_evidence(store, state, record),
        log=log_entries(store, state.id),
    )


def _was_swept(record: Record) -> bool:
    return any(level.succeeded for level in record.latencies or [])
