"""Writing submissions, attempts and the service's config. Each method is one transaction, with its log."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from sqlalchemy import Connection, delete, exists, func, insert, select, update

from tiltyard.chat.conversation import Conversation, fingerprint_of
from tiltyard.chat.merging import merge
from tiltyard.schema.models import Frozen
from tiltyard.settings.sections import ScorerRole
from tiltyard.settings.storage import database_url
from tiltyard.settings.stored import StoredSettings
from tiltyard.store import tables
from tiltyard.store.database import batches, open_database
from tiltyard.store.events import add_event
from tiltyard.store.lineup import Entrant, Lineup
from tiltyard.store.locks import AdvisoryLock, Lock, LockFile, LockRole
from tiltyard.store.logs import LogLevel, add_line, redact
from tiltyard.store.open_runs import close_runs_of, open_run
from tiltyard.store.origins import POLICIES, Origin, origin_after_redeploy
from tiltyard.store.queries import IS_REDEPLOYABLE, Queries
from tiltyard.store.state import (
    Attempt,
    AttemptOutcome,
    ConversationSet,
    ServiceConfig,
    StopRequest,
    SubmissionState,
)
from tiltyard.store.statuses import TRANSITIONS, Status
from tiltyard.submissions.ids import slug, submission_id
from tiltyard.submissions.kinds import Submission


class Store(Queries):
    def __init__(self, home: Path, database: str | None = None) -> None:
        super().__init__(open_database(home, database or database_url()))
        self.home = home

    def lock(self, role: LockRole) -> Lock:
        is_file = self._engine.name == "sqlite"
        return LockFile(self.home, role) if is_file else AdvisoryLock(self._engine, role)

    def add_conversations(self, name: str, conversations: Sequence[Conversation]) -> ConversationSet:
        fingerprint = fingerprint_of(conversations)
        with self._write() as connection:
            is_stored = select(exists().where(tables.conversations.c.fingerprint == fingerprint))
            if not connection.scalar(is_stored):
                for batch in batches(list(enumerate(conversations))):
                    rows = [{"position": position, "body": chat.model_dump()} for position, chat in batch]
                    connection.execute(insert(tables.conversations).values(fingerprint=fingerprint), rows)
        merged = merge(conversations)
        self._cache_merges(fingerprint, merged)
        return ConversationSet.of(name, fingerprint, merged)

    def add(
        self,
        lineup: Lineup,
        settings: StoredSettings,
        conversations: ConversationSet,
        developer: str,
        origin: Origin = "run",
        run_key: str | None = None,
    ) -> list[str]:
        """Queues a run's submissions, and returns their ids."""
        with self._write() as connection:
            new = lineup.submissions
            ids = [_add(connection, each, settings, conversations, developer, origin) for each in new]
            baseline = ids[lineup.baseline] if isinstance(lineup.baseline, int) else lineup.baseline
            run = baseline if baseline in ids else ids[0]
            for new_id, entrant in zip(ids, lineup.entrants, strict=True):
                host = None if entrant.host is None else ids[entrant.host]
                _set(connection, new_id, run=run, baseline=baseline, host=host, variants=_variants(entrant))
            if run_key:
                open_run(connection, run_key, ids)
        return ids

    def log(self, submission_id: str, message: str, level: LogLevel = "INFO") -> None:
        with self._write() as connection:
            add_line(connection, submission_id, level, message)

    def interrupt(self, submission_id: str, reason: str) -> None:
        self._update(submission_id, stop_reason=reason)

    def apply_settings(self, submission_id: str, settings: StoredSettings) -> None:
        self._update(submission_id, settings=settings.model_dump(mode="json"))

    def apply_winner(self, submission_id: str, winner: Submission) -> None:
        self._update(submission_id, submission=winner.model_dump(mode="json"))

    def set_default_baseline(self, submission_id: str | None) -> None:
        with self._write() as connection:
            connection.execute(update(tables.identity).values(default_baseline=submission_id))

    def adopt(self, submission_id: str, cluster_address: str) -> None:
        self._update(submission_id, cluster_address=cluster_address)

    def renew(self, attempt: Attempt, seconds: float, message: str) -> None:
        """Moves an attempt's deadline to `seconds` from now, and logs why."""
        renewal = update(tables.attempts).where(tables.attempts.c.id == attempt.id)
        with self._write() as connection:
            connection.execute(renewal.values(deadline=time.time() + seconds))
            add_line(connection, attempt.submission_id, "INFO", message)

    def use_artifacts(self, submission_id: str, keys: Sequence[str]) -> None:
        uses = tables.artifact_uses
        with self._write() as connection:
            connection.execute(delete(uses).where(uses.c.submission_id == submission_id))
            for key in set(keys):
                connection.execute(insert(uses).values(key=key, submission_id=submission_id))

    def forget_artifact(self, key: str) -> None:
        """Drops the uses of a deleted artifact, except by submissions that have needed it since."""
        uses, c = tables.artifact_uses, tables.submissions.c
        ended = select(c.id).where(c.settled_at.is_not(None), ~IS_REDEPLOYABLE)
        with self._write() as connection:
            connection.execute(delete(uses).where(uses.c.key == key, uses.c.submission_id.in_(ended)))

    def begin_attempt(
        self, state: SubmissionState, stage: str, ray_name: str | None, seconds: float
    ) -> Attempt | None:
        """The new attempt, or None if a developer has changed the submission since it was read."""
        now, number = time.time(), state.next_attempt_number(stage)
        values = insert(tables.attempts).values(
            submission_id=state.id,
            stage=stage,
            number=number,
            ray_name=ray_name,
            started_at=now,
            deadline=now + seconds,
            outcome="running",
            result={},
        )
        with self._write() as connection:
            if not _is_unchanged(connection, state):
                return None
            attempt = Attempt(**connection.execute(values.returning(tables.attempts)).one()._asdict())
            again = f", attempt {number}" if number > 1 else ""
            add_line(connection, state.id, "INFO", f"Starting {stage}{again}.")
        return attempt

    def finish_attempt(
        self,
        attempt: Attempt,
        outcome: AttemptOutcome,
        error: str | None = None,
        result: Frozen | None = None,
        requests: Sequence[Frozen] = (),
    ) -> None:
        """Ends an attempt, unless it has ended already."""
        table, now = tables.attempts, time.time()
        with self._write() as connection:
            error = error and redact(connection, attempt.submission_id, error)
            ending = update(table).where(table.c.id == attempt.id, table.c.outcome == "running")
            stored = result.model_dump(mode="json") if result else {}
            ending = ending.values(outcome=outcome, finished_at=now, error=error, result=stored)
            if not connection.execute(ending).rowcount:
                return
            if requests:
                rows = [{"attempt_id": attempt.id, "timing": timing.model_dump()} for timing in requests]
                connection.execute(insert(tables.requests), rows)
            level, words = _OUTCOME_LOG_LINES[outcome]
            line = f"{attempt.stage.capitalize()} {words} {now - attempt.started_at:.1f} s"
            line += f": {error}" if outcome in ("retried", "stopped") else "."
            add_line(connection, attempt.submission_id, level, line)

    def set_status(self, state: SubmissionState, status: Status, reason: str) -> bool:
        """Compare and set: False if the status is no longer the one in `state`."""
        with self._write() as connection:
            return _change_status(connection, state, status, reason)

    def request_stop(self, state: SubmissionState, request: StopRequest) -> bool:
        """Records the request, and closes the submission's run. False if `state` is out of date."""
        with self._write() as connection:
            if unchanged := _is_unchanged(connection, state):
                _set(connection, state.id, wish=request.model_dump(), settled_at=None)
                close_runs_of(connection, state.id)
                add_line(connection, state.id, "INFO", f"Asked by {request.by}: {request.action}.")
        return unchanged

    def redeploy(self, state: SubmissionState, by: str, config: ServiceConfig | None) -> bool:
        """Queues the submission again, last, as the service's. False if `state` is out of date."""
        with self._write() as connection:
            if unchanged := _is_unchanged(connection, state):
                _queue_again(connection, state, Status.PENDING, f"{by} redeployed it.")
                if config:
                    _apply_config(connection, state, config)
                _set(connection, state.id, origin=origin_after_redeploy(state.origin))
        return unchanged

    def resume(
        self,
        state: SubmissionState,
        entrant: Entrant,
        settings: StoredSettings,
        keys: dict[ScorerRole, SecretStr],
        at: Status,
    ) -> bool:
        """Resumes a run's submission with these secrets. A failed submission goes on from status `at`.

        False if `state` is out of date.
        """
        submission = entrant.submission
        with self._write() as connection:
            if not _is_unchanged(connection, state):
                return False
            _set(connection, state.id, stop_reason=None, submission=submission.model_dump(mode="json"))
            _set(connection, state.id, settings=settings.model_dump(mode="json"), variants=_variants(entrant))
            if state.status is Status.FAILED:
                _queue_again(connection, state, at, "its run goes on.")
            if state.status is not Status.TORNDOWN:
                _drop_secrets(connection, state.id)
                _store_secrets(connection, state.id, submission, keys)
        return True

    def finish(self, state: SubmissionState) -> None:
        """Marks the driver's work as done, and drops the token and keys unless a redeploy may need them."""
        with self._write() as connection:
            if not _is_unchanged(connection, state):
                return
            if not state.policy.is_redeployable:
                _drop_secrets(connection, state.id)
            _set(connection, state.id, settled_at=time.time(), wish=None)

    def open_service(self, config: ServiceConfig) -> None:
        """Stores the service's config, and applies it to the submissions that have been waiting for it."""
        keys = {role: key.get_secret_value() for role, key in config.settings.scorer_keys.items()}
        with self._write() as connection:
            connection.execute(delete(tables.service))
            row = {"terms": config.model_dump(mode="json"), "scorer_keys": keys}
            connection.execute(insert(tables.service).values(row))
            for state in self.active():
                if state.policy.uses_service_config and not state.attempts:
                    _apply_config(connection, state, config)

    def close_service(self) -> None:
        """Drops the service's scorer keys, unless an active submission may still need them."""
        with self._write() as connection:
            if not any(state.policy.uses_service_config for state in self.active()):
                connection.execute(update(tables.service).values(scorer_keys={}))

    def _update(self, submission_id: str, **values: Any) -> None:
        with self._write() as connection:
            _set(connection, submission_id, **values)


_OUTCOME_LOG_LINES: dict[AttemptOutcome, tuple[LogLevel, str]] = {
    "done": ("INFO", "took"),
    "retried": ("WARNING", "will be tried again, as it met a transient fault after"),
    "stopped": ("INFO", "was stopped after"),
    "failed": ("ERROR", "failed after"),
}


def _set(connection: Connection, submission_id: str, **values: Any) -> None:
    table = tables.submissions
    connection.execute(update(table).where(table.c.id == submission_id).values(**values))


def _variants(entrant: Entrant) -> list[Any] | None:
    return None if entrant.variants is None else [one.model_dump(mode="json") for one in entrant.variants]


def _queue_again(connection: Connection, state: SubmissionState, status: Status, reason: str) -> None:
    _change_status(connection, state, status, reason)
    last = select(func.max(tables.attempts.c.id)).where(tables.attempts.c.submission_id == state.id)
    cleared = dict.fromkeys(("error", "stop_reason", "wish", "settled_at"))
    _set(connection, state.id, redeployed_at=time.time(), redeployed_after=connection.scalar(last), **cleared)


def _apply_config(connection: Connection, state: SubmissionState, config: ServiceConfig) -> None:
    submission = state.submission.with_default_reward(state.settings.reward_repo, config.settings.reward_repo)
    _set(
        connection,
        state.id,
        submission=submission.model_dump(mode="json"),
        settings=config.settings.model_dump(mode="json"),
        conversations=config.conversations.model_dump(),
    )


def _is_unchanged(connection: Connection, state: SubmissionState) -> bool:
    """Whether `state` is up to date. Developers and the driver each write from what they last read."""
    c = tables.submissions.c
    row = connection.execute(select(c.status, c.wish, c.redeployed_at).where(c.id == state.id)).one()
    stop_request = state.stop_request and state.stop_request.model_dump()
    return tuple(row) == (state.status, stop_request, state.redeployed_at)


def _change_status(connection: Connection, state: SubmissionState, status: Status, reason: str) -> bool:
    if status not in TRANSITIONS[state.status]:
        raise ValueError(f"A submission cannot go from {state.status} to {status}.")
    table, failed = tables.submissions, status is Status.FAILED
    reason = redact(connection, state.id, reason)
    change = update(table).where(table.c.id == state.id, table.c.status == state.status)
    if not connection.execute(change.values(status=status)).rowcount:
        return False
    add_line(connection, state.id, "ERROR" if failed else "INFO", f"Status is {status}: {reason}")
    if failed:
        _set(connection, state.id, error=reason)
        add_event(connection, state, "failed", reason)
    if status is Status.TORNDOWN:
        _drop_secrets(connection, state.id)
    return True


def _store_secrets(
    connection: Connection, submission_id: str, submission: Submission, keys: dict[ScorerRole, SecretStr]
) -> None:
    if token := submission.token:
        connection.execute(insert(tables.secrets).values(submission_id=submission_id, hf_token=token))
    for purpose, key in [*keys.items(), ("contestant", submission.api_key)]:
        if key:
            row = {"submission_id": submission_id, "purpose": purpose, "key": key.get_secret_value()}
            connection.execute(insert(tables.endpoint_keys).values(row))


def _drop_secrets(connection: Connection, submission_id: str) -> None:
    for table in (tables.secrets, tables.endpoint_keys):
        connection.execute(delete(table).where(table.c.submission_id == submission_id))


def _add(
    connection: Connection,
    submission: Submission,
    settings: StoredSettings,
    conversations: ConversationSet,
    developer: str,
    origin: Origin,
) -> str:
    table, repo = tables.submissions, submission.model_label
    latest = connection.scalar(select(func.max(table.c.version)).where(table.c.slug == slug(repo)))
    version = (latest or 0) + 1
    while connection.scalar(select(exists().where(table.c.id == submission_id(repo, version)))):
        version += 1  # Two long names can be cut and hashed to the same id.
    new_id = submission_id(repo, version)
    connection.execute(
        insert(table).values(
            id=new_id,
            slug=slug(repo),
            version=version,
            developer_uid=developer,
            submitted_at=time.time(),
            status=Status.PENDING,
            origin=origin,
            submission=submission.model_dump(mode="json"),
            settings=settings.model_dump(mode="json"),
            conversations=conversations.model_dump(),
        )
    )
    own_keys = {} if POLICIES[origin].uses_service_config else settings.scorer_keys
    _store_secrets(connection, new_id, submission, own_keys)
    add_line(connection, new_id, "INFO", f"Status is pending: {developer} submitted {repo}.")
    return new_id
