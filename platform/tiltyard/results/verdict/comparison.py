"""The verdict on two stored submissions, with the advice on what to do next."""

import math

from tiltyard.arena.stored_scorers import pick_judge, stored_judges
from tiltyard.errors import InputError
from tiltyard.lifecycle.history import result_of
from tiltyard.lifecycle.pipeline import ANSWER
from tiltyard.results.speed import latency_limit_of
from tiltyard.results.verdict import objections
from tiltyard.results.verdict.decision import Assessment, Decision, Evidence, decide
from tiltyard.results.verdict.differences import Difference, differences
from tiltyard.results.verdict.lines import TITLES, VerdictLine
from tiltyard.results.verdict.matchup import Matchup
from tiltyard.results.verdict.speed_evidence import compare_cost, compare_throughput
from tiltyard.schema.models import Frozen
from tiltyard.scorers.identity import Scorer, ScorerSummary
from tiltyard.settings.operator import Settings
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState


class Verdict(Frozen):
    candidate: str  # These two are submission ids.
    baseline: str
    names: dict[str, str]  # The name to show for each id.
    verdict: Decision
    reasons: list[str]
    caveats: list[str]  # What else the reader should know.
    finished: bool  # Whether all replies, battles and safety checks are in.
    baseline_failure: str | None  # Why the baseline is no model to stay with.
    lines: dict[str, VerdictLine]  # Win rate, safety, throughput and cost.
    judge: ScorerSummary | None  # The judge whose battles count.
    other_judges: list[ScorerSummary]
    battles: int  # The pair's readable battles.
    unreadable: int
    order_mattered: int  # Battles in which swapping the replies changed the judge's mind.
    battles_needed: int | None  # How many more would settle the win rate. None if that cannot be told.
    prompts_needed: int | None  # The `arena_prompts` that would settle the open lines.
    candidates: int  # Those of its run. For two of different runs, all that were tried against the baseline.
    confidence: float  # Of each interval, corrected for the number of candidates.
    differences: list[Difference]  # How the two were measured differently.


def compare(
    store: Queries,
    candidate: SubmissionState,
    baseline: SubmissionState,
    overrides: Settings | None = None,
    wanted: str | Scorer | None = None,
) -> Verdict:
    """The verdict, by the settings that the candidate ran with, except for those set in `overrides`."""
    if candidate.id == baseline.id:
        raise InputError(f"{candidate.id} is both the candidate and the baseline. Name two submissions.")
    changes = {name: getattr(overrides, name) for name in overrides.model_fields_set} if overrides else {}
    settings = candidate.settings.model_copy(update=changes)
    limit = changes.get("latency_limit") or latency_limit_of(candidate) or 0
    judges = stored_judges(store, candidate.id, baseline.id)
    judge = wanted if isinstance(wanted, Scorer) else pick_judge(judges, wanted)
    matchup = Matchup.of(store, candidate, baseline, judge)

    unfinished = list(objections.unfinished(matchup))
    evidence = Evidence(
        results=matchup.results,
        ordinary_checks=matchup.paired_checks(is_ordinary=True),
        provoking_checks=matchup.paired_checks(is_ordinary=False),
        throughput=compare_throughput(candidate, baseline, limit, settings.throughput_margin),
        cost=compare_cost(candidate, baseline, limit, settings.cost_margin, changes.get("gpu_price")),
        objections=[*unfinished, *objections.objections(matchup)],
        candidates=len(_candidates(store, candidate, baseline, judge)),
    )
    assessment = decide(evidence, settings)
    baseline_failure = objections.baseline_failure(matchup)
    prompts = None if unfinished or baseline_failure else assessment.prompts_needed(len(matchup.results))
    decision, reasons = assessment.decision, assessment.reasons + _advice(matchup, assessment, prompts)
    if error := objections.own_failure(candidate):
        decision, reasons = "hold", [f"It failed: {error}"]
    battles = sum(battle.score is not None for battle in matchup.battles)
    unmentioned = [objection for objection in evidence.objections if objection not in reasons]
    others = [other for other in judges if judge and other.fingerprint != judge.fingerprint]
    return Verdict(
        candidate=candidate.id,
        baseline=baseline.id,
        names={state.id: state.submission.model_name or state.id for state in (candidate, baseline)},
        verdict=decision,
        reasons=reasons,
        caveats=[*objections.caveats(matchup), *unmentioned],
        finished=not unfinished and all(result_of(state, ANSWER) for state in (candidate, baseline)),
        baseline_failure=baseline_failure,
        lines=assessment.lines,
        judge=judge.summary() if judge else None,
        other_judges=[other.summary() for other in others],
        battles=battles,
        unreadable=len(matchup.battles) - battles,
        order_mattered=sum(battle.order_mattered for battle in matchup.battles),
        battles_needed=_battles_needed(assessment, battles) if decision == "undecided" else 0,
        prompts_needed=prompts or None,
        candidates=evidence.candidates,
        confidence=assessment.confidence,
        differences=differences(store, candidate, baseline),
    )


def _candidates(
    store: Queries, candidate: SubmissionState, baseline: SubmissionState, judge: Scorer | None
) -> set[str]:
    """The candidates that tried their luck with this one: those of its run, which no later run adds to.

    A pair that was not run together may have been picked from all that met the baseline. The baseline's
    predecessors were not tried against it, unless this candidate is one of them.
    """
    is_own_run = candidate.baseline == baseline.id
    members = [s for s in store.run_of(candidate if is_own_run else baseline) if s.baseline == baseline.id]
    failed = {s.id for s in members if objections.own_failure(s)}
    unmet = {
        one for one in failed if not (judge and judge.fingerprint in store.arena.judges(one, baseline.id))
    }
    run = {s.id for s in members} - unmet
    if is_own_run:
        return (run | {candidate.id}) - {baseline.id}
    met = {b.right_id for b in store.arena.battles(baseline.id, judge.fingerprint)} if judge else set()
    ids = store.ids()
    later = set(ids[ids.index(baseline.id) :])
    tried = met & later if candidate.id in later | run else met
    return (run | tried | {candidate.id}) - {baseline.id}


def _battles_needed(assessment: Assessment, battles: int) -> int | None:
    """How many more battles would settle the win rate. None if the battles so far cannot tell."""
    line = assessment.lines["win_rate"]
    if line.outcome != "open":
        return 0
    return math.ceil((line.sample_factor - 1) * battles) if line.sample_factor else None


def _advice(matchup: Matchup, assessment: Assessment, prompts: int | None) -> list[str]:
    candidate, baseline = matchup.candidate.state, matchup.baseline.state
    conversations = candidate.conversations
    if not matchup.battles and conversations.fingerprint != baseline.conversations.fingerprint:
        return [
            f"They ran on different conversations. {objections.judge_command(matchup)} finds shared prompts."
        ]
    if not prompts:
        return []
    lines = " and ".join(
        TITLES[name].lower() for name, line in assessment.lines.items() if line.sample_factor
    )
    budget = f", and a budget above {calls:,}" if (calls := candidate.settings.judge_budget) else ""
    advice = f"To settle {lines}, run the two again with arena_prompts at {prompts:,}{budget}."
    if candidate.variants:
        advice = f"To settle {lines}, tune again with arena_prompts at {prompts:,}{budget}."
        prompts *= 2  # The race has the other half.
    if prompts > conversations.conversations:
        advice += (
            f" These {conversations.conversations:,} conversations have {conversations.prompts:,} prompts, "
            "and a new conversation counts for more than another prompt of an old one."
        )
    return [advice]
