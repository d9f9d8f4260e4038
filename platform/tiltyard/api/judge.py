"""`tiltyard judge`: scoring stored replies again, or further, with no cluster and no GPU."""

import time
from collections.abc import Sequence
from typing import Any

from tiltyard.api.arguments import AnyPath, id_list, path_or_none
from tiltyard.api.clients.service_client import own_store
from tiltyard.concurrency import run_sync
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.history import arena_plan_of, result_of
from tiltyard.lifecycle.pipeline import ANSWER
from tiltyard.progress import Log, log_info
from tiltyard.results.output_folder import check_writable
from tiltyard.results.run_files import write_results
from tiltyard.results.verdict.comparison import compare
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.hosts import InProcessHost
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.scorers import Scorers
from tiltyard.settings.operator import Settings, read_settings
from tiltyard.settings.sections import ScorerRole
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
    return [verdict.model_dump(mode="json") for verdict in verdicts]


def check_judgeable(states: Sequence[SubmissionState]) -> None:
    if not states:
        raise InputError("There is nothing to judge. Give at least one submission's id.")
    for state in states:
        if not result_of(state, ANSWER):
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
        if given.names_scorer("safety"):
            raise
        log(f"Safety is not scored. {error}")
    scorers = Scorers(
        given.with_scorers_of(states[0].settings),
        given.scorer_keys,
        InProcessHost(),
        store.calls,
        log,
        time.time(),
    )
    for state in states:

        def log_own(line: str, state: SubmissionState = state) -> None:
            store.log(state.id, line)
            log(f"{state.id} {line}")

        arena_run = ArenaRun(store, state)
        named = [other.id for other in states if other.id != state.id]
        with store.arena.busy():
            if safety:
                run_sync(arena_run.check_safety(scorers, safety, log_own))
            run_sync(
                arena_run.battle(
                    scorers,
                    judge,
                    *((named, []) if named else arena_run.opponents(judge)),
                    given.best_of_prompts,
                    log_own,
                )
            )
    return judge


def _scorer(role: ScorerRole, first: SubmissionState, given: Settings) -> Scorer:
    """A local model that `given` does not name stays at the commit that the first submission ran with."""
    plan, settings = arena_plan_of(first), given.with_scorers_of(first.settings)
    planned = plan.scorer(role) if plan else None
    if planned and not given.names_scorer(role) and settings.scorer(role).owner == role:
        return planned
    try:
        return choose_scorer(role, settings)
    except Fault as fault:
        raise fault if fault.transient else InputError(f"The {role} model cannot be used: {fault}") from None
