"""What a submission's attempts say: its results, the stages that are done, and those that it needs."""

from collections.abc import Sequence

from tiltyard.lifecycle.conditions import Situation
from tiltyard.lifecycle.pipeline import ANSWER, BATTLES, DEPLOY, PIPELINE, PREFLIGHT, RACE, UNLOAD
from tiltyard.lifecycle.stage import ResultT, Stage
from tiltyard.lifecycle.stage_results import ArenaPlan
from tiltyard.store.queries import Queries
from tiltyard.store.state import Attempt, SubmissionState
from tiltyard.store.statuses import Status

_BY_NAME: dict[str, Stage] = {stage.name: stage for stage in PIPELINE}


def stage_of(attempt: Attempt) -> Stage:
    """The attempt's row of the pipeline. One that a later release has added gets an empty row."""
    return _BY_NAME.get(attempt.stage) or Stage(attempt.stage, runner="")


def deciding_attempt(state: SubmissionState, stage: Stage) -> Attempt | None:
    """The last attempt at the stage that ended with a result. One that was cut short hides none."""
    for attempt in reversed(state.attempts):
        if attempt.stage == stage.name and attempt.result and attempt.outcome in ("done", "failed"):
            return attempt
        if attempt.stage == PREFLIGHT.name and attempt.outcome == "done":
            break  # What came before it was found for another plan.
    return None


def result_of(state: SubmissionState, stage: Stage[ResultT]) -> ResultT | None:
    return stage.parse(deciding_attempt(state, stage))


def arena_plan_of(state: SubmissionState) -> ArenaPlan | None:
    """None before preflight, and for a submission that stays out of the arena."""
    plan = result_of(state, PREFLIGHT)
    return plan.arena if plan else None


def retirement_reason(state: SubmissionState) -> str | None:
    retirement = result_of(state, ANSWER)
    return retirement.reason if retirement else None


def contestants(store: Queries) -> list[SubmissionState]:
    """The submissions that have answered the arena's prompts, in order of arrival."""
    return store.past_stage(ANSWER.name)


def situation_of(state: SubmissionState) -> Situation:
    before_redeploy = state.attempts[: len(state.attempts) - len(state.current_attempts)]
    retirements = filter(None, map(ANSWER.parse, state.current_attempts))
    was_beaten = any(retirement.reason == "underperformed" for retirement in retirements)
    scoring = loaded_scorer(state.attempts)
    has_loaded_scorer = scoring is not None and scoring.outcome != "running"
    return Situation(
        state, arena_plan_of(state), _hold_cluster(before_redeploy), was_beaten, has_loaded_scorer
    )


def stages_in(status: Status, situation: Situation) -> list[Stage]:
    """The stages that the submission needs in this status, in order."""
    needed = [stage for stage in PIPELINE if status in stage.when and stage.when[status](situation)]
    return [stage for stage in needed if not stage.scorer or _can_score(stage, situation)]


def stages_of(state: SubmissionState) -> list[Stage]:
    """The submission's whole life, if all goes well. The arena's stages are known once preflight is done."""
    situation = situation_of(state)
    return list(dict.fromkeys(stage for status in Status for stage in stages_in(status, situation)))


def _can_score(stage: Stage, situation: Situation) -> bool:
    if not (stage.scorer and situation.arena and situation.arena.scorer(stage.scorer)):
        return False
    if situation.state.variants == ():  # A tune's finalists have its baseline's replies scored with theirs.
        return False
    if situation.state.status is not Status.INACTIVE:  # Replies may yet come.
        return True
    retirement = result_of(situation.state, ANSWER)
    return is_done(situation.state, ANSWER) and retirement is not None and retirement.replies > 0


def is_done(state: SubmissionState, stage: Stage) -> bool:
    latest = stage.latest(state)
    if latest is None or latest.outcome != "done":
        return False
    predates_redeploy = latest.id <= (state.redeployed_after or 0)
    if predates_redeploy and not (stage.survives_redeploy(latest) and has_figures(state)):
        return False
    return not any(stage.stale_after(attempt) for attempt in state.attempts if attempt.id > latest.id)


def has_plan(state: SubmissionState) -> bool:
    return is_done(state, PREFLIGHT)


def has_replica(state: SubmissionState) -> bool:
    return state.status in (Status.PENDING, Status.DEPLOYED) and is_done(state, DEPLOY)


def has_figures(state: SubmissionState) -> bool:
    """Whether its weights and settings are fixed by what was measured. If not, a redeploy starts afresh."""
    measured = any(stage_of(attempt).alone and attempt.outcome == "done" for attempt in state.attempts)
    return measured or any(stage.latest(state) for stage in (RACE, ANSWER))


def has_results(state: SubmissionState) -> bool:
    """Whether all of the submission's figures are in, unless someone asks for more."""
    is_idling = not state.stop_request and any(
        stage_of(attempt).open_ended for attempt in state.current_attempts
    )
    return state.finished_at is not None or is_idling


def is_measuring(state: SubmissionState) -> bool:
    return state.running is not None and stage_of(state.running).alone


def scorer_gpus(state: SubmissionState, stage: Stage) -> int:
    """The GPUs that the stage's scorer takes when it gets any."""
    return arena.placement(stage.scorer).gpus if stage.scorer and (arena := arena_plan_of(state)) else 0


def must_have_gpus(state: SubmissionState, stage: Stage) -> bool:
    """Whether the stage runs a chat model, for which the head's memory and cores were not checked."""
    scorer = arena.scorer(stage.scorer) if stage.scorer and (arena := arena_plan_of(state)) else None
    return scorer is not None and scorer.is_chat_model and scorer_gpus(state, stage) > 0


def racing_judge_gpus(state: SubmissionState) -> int:
    """The GPUs that a tune holds for its judge, which has to work beside the replica."""
    return scorer_gpus(state, BATTLES) if state.variants and must_have_gpus(state, BATTLES) else 0


def can_fall_back(state: SubmissionState, attempt: Attempt) -> bool:
    """Whether this attempt's scorer has GPUs, and could work on the CPU."""
    return is_on_gpus(attempt) and not must_have_gpus(state, stage_of(attempt))


def is_on_gpus(attempt: Attempt) -> bool:
    """Whether this is a scoring attempt that was given GPUs. Only such a one has a name in Ray."""
    return stage_of(attempt).scorer is not None and attempt.ray_name is not None


def ends_scorer(attempt: Attempt) -> bool:
    """Whether the attempt saw that the submission has no scorer left on the cluster."""
    return attempt.outcome == "done" and (attempt.stage == UNLOAD.name or stage_of(attempt).releases)


def loaded_scorer(attempts: Sequence[Attempt]) -> Attempt | None:
    """The scoring attempt that had GPUs or was stopped, if its scorer has not been seen gone since."""
    for attempt in reversed(attempts):
        if ends_scorer(attempt):
            break
        if is_on_gpus(attempt) or (stage_of(attempt).scorer and attempt.outcome == "stopped"):
            return attempt
    return None


def holds_cluster(state: SubmissionState) -> bool:
    """Whether the submission may still have jobs, replicas or actors on the cluster."""
    return _hold_cluster(state.attempts)


def _hold_cluster(attempts: Sequence[Attempt]) -> bool:
    if loaded_scorer(attempts):
        return True
    for attempt in reversed(attempts):
        stage, has_ended_well = stage_of(attempt), attempt.outcome == "done"
        if stage.releases and has_ended_well:
            return False
        if stage.holds_gpus or ((stage.releases or stage.scorer) and not has_ended_well):
            return True
    return False
