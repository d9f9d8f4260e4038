"""`tiltyard judge`: scoring stored replies again, or further, with no cluster and no GPU."""

import time
from collections.abc import Sequence

from tiltyard.concurrency import run_to_end
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.contest import Contest
from tiltyard.lifecycle.plan import arena_plan_of
from tiltyard.narration import Say
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.hosts import InThisProcess
from tiltyard.scorers.identity import Role, Scorer
from tiltyard.scorers.panel import Panel
from tiltyard.settings import Settings
from tiltyard.store.entries import Entry
from tiltyard.store.store import Store


def check_judgeable(entries: Sequence[Entry]) -> None:
    if not entries:
        raise InputError("There is nothing to judge. Give at least one submission's id.")
    for entry in entries:
        if not entry.result("answer"):
            raise InputError(
                f"{entry.id} has not answered the arena's prompts, so there is nothing to judge. "
                "If its run was cut short, give that command again."
            )
        if entry.conversations.fingerprint != entries[0].conversations.fingerprint:
            raise InputError(
                f"{entry.id} and {entries[0].id} answered different conversations, so they cannot meet."
            )


def judge_stored(store: Store, entries: Sequence[Entry], given: Settings, say: Say) -> Scorer:
    """Several submissions meet each other; one alone meets its usual opponents. Returns the judge."""
    judge = _scorer("judge", entries[0], given)
    safety = None
    try:
        safety = _scorer("safety", entries[0], given)
    except (Fault, InputError) as error:
        if given.safety_model:
            raise
        say(f"Safety is not scored. {error}")
    panel = Panel(_with_scorers_of(entries[0], given), InThisProcess(), store.calls, say, time.time())
    for entry in entries:

        def log(line: str, entry: Entry = entry) -> None:
            store.log(entry.id, line)
            say(f"{entry.id} {line}")

        contest = Contest(store, entry)
        named = [other.id for other in entries if other.id != entry.id]
        with store.arena.busy():
            if safety:
                run_to_end(contest.check_safety(panel, safety, log))
            run_to_end(
                contest.battle(panel, judge, *((named, []) if named else contest.opponents(judge)), log)
            )
    return judge


def _with_scorers_of(first: Entry, given: Settings) -> Settings:
    """The given settings, with each scorer that they do not name as the first submission had it."""
    unnamed = [role for role in ("judge", "safety") if not getattr(given, f"{role}_model")]
    names = [f"{role}_{part}" for role in unnamed for part in ("model", "url", "rubric")]
    inherited = {name: getattr(given, name) or getattr(first.settings, name) for name in names}
    return given.model_copy(update=inherited)


def _scorer(role: Role, first: Entry, given: Settings) -> Scorer:
    """A local model that `given` does not name stays at the commit that the first submission ran with."""
    planned: Scorer | None = getattr(arena_plan_of(first), role)
    settings = _with_scorers_of(first, given)
    is_borrowed = role == "safety" and settings.judge_scores_safety
    if planned and not getattr(given, f"{role}_model") and not is_borrowed:
        return planned
    try:
        return choose_scorer(role, settings)
    except Fault as fault:
        raise fault if fault.passing else InputError(f"The {role} model cannot be used: {fault}") from None
