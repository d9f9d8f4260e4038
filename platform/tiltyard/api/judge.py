"""`tiltyard judge`: scoring stored replies again, or further, with no cluster and no GPU."""

import time
from collections.abc import Sequence
from typing import Any

from tiltyard.api.arguments import AnyPath, id_list, path_or_none
from tiltyard.api.clients.choice import own_store
from tiltyard.concurrency import run_to_end
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.plan import arena_plan_of
from tiltyard.progress import Log, log_info
from tiltyard.results.output_folder import check_writable
from tiltyard.results.run_files import write_results
from tiltyard.results.verdict.comparison import compare
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.hosts import InThisProcess
from tiltyard.scorers.identity import Scorer, ScorerRole
from tiltyard.scorers.scorers import Scorers
from tiltyard.settings.operator import Settings, read_settings
from tiltyard.store.state import SubmissionState
from tiltyard.store.store import Store


def judge(
    submission_ids: str | Sequence[str], *, out: AnyPath | None = None, config: AnyPath | None = None
) -> list[dict[str, Any]]:
    """Scores stored replies, and returns a verdict on each submission against the first."""
    store, settings, folder = own_store(), read_settings(path_or_none(config)), path_or_none(out)
    ids = id_list(submission_ids)
    states = [store.get(one) for one in ids]
    check_judgeable(states)
    if folder:
        check_writable(folder)
    used = judge_stored(store, states, settings, log_info)
    verdicts = [compare(store, state, states[0], settings, used) for state in states[1:]]
    if folder:
        write_results(store, ids, folder, verdicts)
    return verdicts


def check_judgeable(states: Sequence[SubmissionState]) -> None:
    if not states:
        raise InputError("There is nothing to judge. Give at least one submission's id.")
    for state in states:
        if not state.result("answer"):
            raise InputError(
                f"{state.id} has not answered the arena's prompts, so there is nothing to judge. "
                "If its run was cut short, give that command again."
            )
        if state.conversations.fingerprint != states[0].conversations.fingerprint:
            raise InputError(
                f"{state.id} and {states[0].id} answered different conversations, so they cannot meet."
            )


def judge_stored(store: Store, states: Sequence[SubmissionState], given: Settings, log: Log) -> Scorer:
    """Several submissions meet each other; one alone meets its usual opponents. Returns the judge."""
    judge = _scorer("judge", states[0], given)
    safety = None
    try:
        safety = _scorer("safety", states[0], given)
    except (Fault, InputError) as error:
        if given.safety_model:
            raise
        log(f"Safety is not scored. {error}")
    scorers = Scorers(_with_scorers_of(states[0], given), InThisProcess(), store.calls, log, time.time())
    for state in states:

        def log_own(line: str, state: SubmissionState = state) -> None:
            store.log(state.id, line)
            log(f"{state.id} {line}")

        arena_run = ArenaRun(store, state)
        named = [other.id for other in states if other.id != state.id]
        with store.arena.busy():
            if safety:
                run_to_end(arena_run.check_safety(scorers, safety, log_own))
            run_to_end(
                arena_run.battle(
                    scorers, judge, *((named, []) if named else arena_run.opponents(judge)), log_own
                )
            )
    return judge


def _with_scorers_of(first: SubmissionState, given: Settings) -> Settings:
    """The given settings, with each scorer that they do not name as the first submission had it."""
    unnamed = [role for role in ("judge", "safety") if not getattr(given, f"{role}_model")]
    names = [f"{role}_{part}" for role in unnamed for part in ("model", "url", "rubric")]
    inherited = {name: getattr(given, name) or getattr(first.settings, name) for name in names}
    return given.model_copy(update=inherited)


def _scorer(role: ScorerRole, first: SubmissionState, given: Settings) -> Scorer:
    """A local model that `given` does not name stays at the commit that the first submission ran with."""
    planned: Scorer | None = getattr(arena_plan_of(first), role)
    settings = _with_scorers_of(first, given)
    is_borrowed = role == "safety" and settings.judge_scores_safety
    if planned and not getattr(given, f"{role}_model") and not is_borrowed:
        return planned
    try:
        return choose_scorer(role, settings)
    except Fault as fault:
        raise fault if fault.transient else InputError(f"The {role} model cannot be used: {fault}") from None
