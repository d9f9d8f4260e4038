"""A submission's verdict against its own baseline: when it is due, and the summary that its record has."""

from tiltyard.errors import InputError
from tiltyard.lifecycle.history import has_results, is_done, result_of
from tiltyard.lifecycle.pipeline import ANSWER, BATTLES
from tiltyard.results.record import VerdictSummary
from tiltyard.results.verdict.comparison import compare
from tiltyard.schema.models import Frozen
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState
from tiltyard.store.summaries import Summary


class _Cached(Frozen):
    run: list[str]  # The ids of the run's submissions.
    verdict: VerdictSummary


def baseline_for(store: Queries, candidate: SubmissionState, named: str | None) -> SubmissionState:
    """The baseline that is named, or else the candidate's own."""
    if named is not None:
        return store.get(named)
    if candidate.baseline is None or candidate.baseline == candidate.id:
        why = "is the baseline of its run" if candidate.baseline else "was queued without a baseline"
        raise InputError(f"{candidate.id} {why}. Name the submission to compare it with.")
    return store.get(candidate.baseline)


def awaits_verdict(store: Queries, state: SubmissionState) -> bool:
    """Whether it has a verdict to come. That needs all of its run: the last of a pair fights its battles."""
    has_dropped_out = state.error or (state.finished_at and not result_of(state, ANSWER))
    return state.is_candidate and not has_dropped_out and not all(map(_is_scored, store.run_of(state)))


def own_verdict(store: Queries, state: SubmissionState) -> VerdictSummary | None:
    """None without a baseline, and until the verdict is due.

    A comparison reads every reply, battle and check of the pair, so it is cached. All work on a submission,
    `tiltyard judge` included, ends with a line in its log, so the cache holds until its run has a new one.
    """
    if not state.is_candidate:
        return None
    summaries = store.arena.summaries
    key = summaries.key(f"verdict {state.id}")
    if summary := summaries.get(key):
        cached = _Cached.model_validate(summary.content)
        if not store.log_lines(cached.run, after=summary.through):
            return cached.verdict
    through = store.last_log_line()
    state = store.get(state.id)  # Again, so that it is no older than `through`.
    if awaits_verdict(store, state):
        return None
    whole = compare(store, state, baseline_for(store, state, None))
    verdict = VerdictSummary(**whole.model_dump(include=set(VerdictSummary.model_fields)))
    cached = _Cached(run=[member.id for member in store.run_of(state)], verdict=verdict)
    summaries.try_put(key, Summary(through, cached.model_dump(mode="json")))
    return verdict


def _is_scored(state: SubmissionState) -> bool:
    """Whether no more of its replies or battles are on their way. A redeploy for chatting adds none."""
    has_fought = is_done(state, ANSWER) and is_done(state, BATTLES)
    return has_fought or has_results(state) or state.error is not None
