"""`tiltyard judge`: scoring stored replies again, or further, with no cluster."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from tiltyard.api.arguments import AnyPath, id_list, path_or_none
from tiltyard.api.clients.service_client import open_local_store
from tiltyard.arena.carry_over import carry_over
from tiltyard.concurrency import run_sync
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.history import arena_plan_of, result_of
from tiltyard.lifecycle.pipeline import ANSWER
from tiltyard.lifecycle.preflight.scorer_placement import place_on_this_machine
from tiltyard.progress import log_info
from tiltyard.results.output_folder import check_writable
from tiltyard.results.run_files import write_results
from tiltyard.results.verdict.comparison import compare
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.hosts import InProcessHost
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.placement import ScorerPlacement
from tiltyard.scorers.scorers import Scorers
from tiltyard.settings.operator import Settings, read_settings
from tiltyard.settings.sections import ScorerRole
from tiltyard.store.state import SubmissionState
from tiltyard.store.store import Store

_PLACEMENT = {"scorer_context_tokens", "gpu_memory_utilization"}  # As in the run, unless they are set now.


def judge(
    submission_ids: str | Sequence[str], *, out: AnyPath | None = None, config: AnyPath | None = None
) -> list[dict[str, Any]]:
    """Scores stored replies, and returns a verdict on each submission against the first."""
    store, settings, folder = open_local_store(), read_settings(path_or_none(config)), path_or_none(out)
    ids = id_list(submission_ids)
    states = [store.get(submission_id) for submission_id in ids]
    _check_judgeable(states)
    if folder:
        check_writable(folder)
    _meet_the_first(store, states)
    scorer = _score_stored(store, states, settings)
    verdicts = [compare(store, state, states[0], settings, scorer) for state in states[1:]]
    if folder:
        write_results(store, ids, folder, verdicts)
    return [verdict.model_dump(mode="json") for verdict in verdicts]


def _check_judgeable(states: Sequence[SubmissionState]) -> None:
    if not states:
        raise InputError("There is nothing to judge. Give at least one submission's id.")
    for state in states:
        if not result_of(state, ANSWER):
            raise InputError(
                f"{state.id} has not answered the arena's prompts, so there is nothing to judge. "
                "If its run was cut short, give that command again."
            )


def _meet_the_first(store: Store, states: Sequence[SubmissionState]) -> None:
    """Finds the first's replies in the conversations of each other submission."""
    first = states[0]
    for state in states[1:]:
        run = ArenaRun(store, state)
        carry_over(store, first.id, [*run.order, *run.provoking])
        shared = store.arena.replies(first.id).keys() & store.arena.replies(state.id).keys()
        is_other_set = state.conversations.fingerprint != first.conversations.fingerprint
        if is_other_set and not any(prompt.id in shared for prompt in run.ordinary):
            raise InputError(f"{state.id} and {first.id} have answered no prompt in common.")


def _score_stored(store: Store, states: Sequence[SubmissionState], settings: Settings) -> Scorer:
    """Several submissions meet each other; one alone meets its usual opponents. Returns the judge."""
    placements, safety = dict[ScorerRole, ScorerPlacement](), None
    judge, placements["judge"] = _choose_scorer("judge", states[0], settings)
    try:
        safety, placements["safety"] = _choose_scorer("safety", states[0], settings)
    except (Fault, InputError) as error:
        if settings.scorer("safety").model:
            raise
        log_info(f"Safety is not scored. {error}")
    merged = settings.with_scorers_of(states[0].settings)
    runs = [(ArenaRun(store, state), partial(_log_line, store, state.id)) for state in states]

    async def score() -> None:
        """One scorer does all of its work before the next is loaded."""
        async with InProcessHost(placements) as host:
            started = time.time()

            def scorers_of(state: SubmissionState) -> Scorers:
                calls = store.calls.charged_to(state, within_budget=False)
                return Scorers(merged, settings.scorer_keys, host, calls, log_info, started)

            if safety:
                for run, log in runs:
                    is_first = run.state.id == states[0].id
                    await run.check_safety(
                        scorers_of(run.state), safety, None if is_first else states[0].id, log
                    )
            for run, log in runs:
                others = [other.id for other in states if other.id != run.state.id]
                opponents = (others, []) if others else run.opponents(judge)
                await run.battle(scorers_of(run.state), judge, *opponents, settings.best_of_prompts, log)

    with store.arena.kept_open():
        run_sync(score())
    return judge


def _log_line(store: Store, submission_id: str, line: str) -> None:
    store.log(submission_id, line)
    log_info(f"{submission_id} {line}")


def _choose_scorer(
    role: ScorerRole, first: SubmissionState, settings: Settings
) -> tuple[Scorer, ScorerPlacement]:
    merged = settings.with_scorers_of(first.settings)
    try:
        scorer = _kept_scorer(role, first, settings) or choose_scorer(role, merged)
        kept = {name: getattr(first.settings, name) for name in _PLACEMENT - settings.model_fields_set}
        return scorer, place_on_this_machine(scorer, settings.model_copy(update=kept))
    except Fault as fault:
        raise (
            fault if fault.transient else InputError(f"The {role} model cannot be used: {fault}")
        ) from None


def _kept_scorer(role: ScorerRole, first: SubmissionState, settings: Settings) -> Scorer | None:
    """The first run's scorer, so that a local model keeps its commit, unless the settings replace it."""
    planned = plan.scorer(role) if (plan := arena_plan_of(first)) else None
    owner = settings.with_scorers_of(first.settings).scorer(role).owner
    if planned is None or settings.names_scorer(owner):
        return None
    return planned if owner == role or planned.is_chat_model else None
