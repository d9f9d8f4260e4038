"""Reading submissions, conversations and logs. `Queries` also holds the other groups of tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import JsonValue
from sqlalchemy import ColumnElement, Engine, exists, func, select, true

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.merging import Merges, merge
from tiltyard.errors import NotFound
from tiltyard.schema.hints import suggest
from tiltyard.schema.models import from_store
from tiltyard.settings.sections import ScorerRole
from tiltyard.settings.stored import StoredSettings
from tiltyard.store import tables
from tiltyard.store.arena import ArenaStore
from tiltyard.store.arena_rows import PromptId
from tiltyard.store.ballots import BallotStore
from tiltyard.store.calls import CallStore
from tiltyard.store.candidate_battles import CandidateBattleStore
from tiltyard.store.database import TableGroup, batches
from tiltyard.store.events import EventStore
from tiltyard.store.exports import ExportStore
from tiltyard.store.keys import KeyStore
from tiltyard.store.lineup import Entrant, Lineup
from tiltyard.store.logs import LogLine
from tiltyard.store.open_runs import OpenRuns
from tiltyard.store.origins import REDEPLOYABLE
from tiltyard.store.spending import SpendingStore
from tiltyard.store.state import Attempt, ConversationSet, ServiceConfig, StopRequest, SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.store.summaries import Summary
from tiltyard.submissions.kinds import Submission, kind_of

_IS_ACTIVE = tables.submissions.c.settled_at.is_(None)
_IS_TORNDOWN = tables.submissions.c.status == Status.TORNDOWN
IS_REDEPLOYABLE = tables.submissions.c.origin.in_(REDEPLOYABLE) & ~_IS_TORNDOWN


class Queries(TableGroup):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.arena = ArenaStore(engine)
        self.ballots = BallotStore(engine)
        self.calls = CallStore(engine)
        self.candidate_battles = CandidateBattleStore(engine)
        self.events = EventStore(engine)
        self.exports = ExportStore(engine)
        self.keys = KeyStore(engine)
        self.open_runs = OpenRuns(engine)
        self.spending = SpendingStore(engine)
        self._merges: dict[str, Merges] = {}
        identity = self._rows(select(tables.identity))[0]
        self.id: str = identity.store_id
        self.gateway_secret: str = identity.gateway_secret

    def get(self, submission_id: str) -> SubmissionState:
        if states := self._states(tables.submissions.c.id == submission_id):
            return states[0]
        newest = select(tables.submissions.c.id).order_by(tables.submissions.c.arrival.desc()).limit(10)
        ids = [row.id for row in self._rows(newest)]
        hint = suggest(submission_id, ids) if ids else "The store holds none yet."
        raise NotFound(f"There is no submission {submission_id or 'with an empty id'}. {hint}")

    def all(self) -> list[SubmissionState]:
        return self._states(true())

    def ids(self) -> list[str]:
        """Every submission's id, in order of arrival."""
        c = tables.submissions.c
        return [row.id for row in self._rows(select(c.id).order_by(c.arrival))]

    def past_stage(self, stage: str) -> list[SubmissionState]:
        """The submissions that have ever finished this stage, in order of arrival."""
        c = tables.attempts.alias().c
        finished = select(c.submission_id).where(c.stage == stage, c.outcome == "done")
        return self._states(tables.submissions.c.id.in_(finished))

    def has(self, submission_id: str) -> bool:
        return bool(self._scalar(select(exists().where(tables.submissions.c.id == submission_id))))

    def run_of(self, state: SubmissionState) -> list[SubmissionState]:
        """The submissions that were queued together with this one, itself among them."""
        return self._states(tables.submissions.c.run == state.run)

    def lineup_of(self, state: SubmissionState) -> Lineup:
        states = self.run_of(state)
        places = {member.id: place for place, member in enumerate(states)}
        entrants = [Entrant(one.submission, one.variants, places.get(one.host or "")) for one in states]
        return Lineup(entrants, places.get(state.baseline or "", state.baseline))

    def active(self) -> list[SubmissionState]:
        """The submissions that the driver has work for, in queue order. A redeploy goes to the end."""
        states = self._states(_IS_ACTIVE)
        return sorted(states, key=lambda state: state.queued_at)

    def is_idle(self) -> bool:
        return not self._rows(select(tables.submissions.c.id).where(_IS_ACTIVE).limit(1))

    def deployed(self) -> list[SubmissionState]:
        return self._states(tables.submissions.c.status == Status.DEPLOYED)

    def statuses(self, developer: str) -> dict[str, str]:
        c = tables.submissions.c
        rows = self._rows(select(c.id, c.status).where(c.developer_uid == developer).order_by(c.arrival))
        return {row.id: row.status for row in rows}

    def count_by_status(self) -> dict[str, int]:
        status = tables.submissions.c.status
        rows = self._rows(select(status, func.count().label("total")).group_by(status))
        return {row.status: row.total for row in rows}

    def active_since(self, moment: float) -> list[SubmissionState]:
        finished_at = tables.submissions.c.settled_at
        return self._states(finished_at.is_(None) | (finished_at > moment))

    def redeployable(self) -> list[SubmissionState]:
        """The service's submissions that have not been torn down."""
        return self._states(IS_REDEPLOYABLE)

    def idle_since(self, moment: float) -> list[SubmissionState]:
        """The service's submissions that have been inactive or failed, with nothing to do, since then."""
        return self._states(IS_REDEPLOYABLE & (tables.submissions.c.settled_at <= moment))

    def service_config(self) -> ServiceConfig | None:
        """The config of the last `tiltyard up`. None if no service has ever run on this store."""
        rows = self._rows(select(tables.service))
        return from_store(ServiceConfig, rows[0].terms) if rows else None

    def default_baseline(self) -> str | None:
        """The id of the baseline for the service's submissions that name none."""
        baseline: str | None = self._scalar(select(tables.identity.c.default_baseline))
        return baseline

    def hf_token(self, submission_id: str) -> str | None:
        rows = self._rows(select(tables.secrets).where(tables.secrets.c.submission_id == submission_id))
        return rows[0].hf_token if rows else None

    def endpoint_key(self, submission_id: str, purpose: ScorerRole | Literal["contestant"]) -> str | None:
        c = tables.endpoint_keys.c
        rows = self._rows(select(c.key).where(c.submission_id == submission_id, c.purpose == purpose))
        return rows[0].key if rows else None

    def scorer_key(self, state: SubmissionState, role: ScorerRole) -> str | None:
        """A scorer's key: the run's, or else the service's if that was set for the same URL."""
        if own := self.endpoint_key(state.id, role):
            return own
        for row in self._rows(select(tables.service)) if state.policy.uses_service_config else ():
            scorer = from_store(ServiceConfig, row.terms).settings.scorer(role)
            if (scorer.owner, scorer.url) == (role, state.settings.scorer(role).url):
                return str(row.scorer_keys.get(role, "")) or None
        return None

    def conversations(self, fingerprint: str) -> list[Conversation]:
        table = tables.conversations
        query = select(table.c.body).where(table.c.fingerprint == fingerprint).order_by(table.c.position)
        with self._engine.connect() as connection:
            return [Conversation.model_validate(row.body) for row in connection.execute(query)]

    def is_positional(self, fingerprint: str) -> bool:
        return bool(self._scalar(select(exists().where(tables.positional_sets.c.fingerprint == fingerprint))))

    def merges(self, fingerprint: str) -> Merges:
        """Which chats of a set are one conversation. Intervals take conversations as their unit."""
        if fingerprint not in self._merges:
            if summary := self.arena.summaries.get(f"merges {fingerprint}"):
                self._merges[fingerprint] = Merges(*map(dict, summary.content))
            else:
                self._cache_merges(fingerprint, merge(self.conversations(fingerprint)))
        return self._merges[fingerprint]

    def conversation_index(self, prompt: PromptId) -> int:
        return self.merges(prompt.conversations).conversation(prompt.position)

    def is_repeat(self, prompt: PromptId) -> bool:
        """Whether another chat has the same prompt. Release 871728a stored replies to every copy."""
        return self.merges(prompt.conversations).is_repeat(prompt.position, prompt.turn)

    def _cache_merges(self, fingerprint: str, merges: Merges) -> None:
        self._merges[fingerprint] = Merges(merges.joined, merges.repeated_up_to)
        content = [list(merges.joined.items()), list(merges.repeated_up_to.items())]
        self.arena.summaries.try_put(f"merges {fingerprint}", Summary(0, content))

    def conversations_up_to(self, prompts: Iterable[PromptId]) -> dict[PromptId, Conversation]:
        """The conversation up to each prompt. The rest of each set is not read."""
        c, wanted, chats = tables.conversations.c, set(prompts), {}
        for fingerprint in {prompt.conversations for prompt in wanted}:
            query = select(c.position, c.body).where(c.fingerprint == fingerprint)
            for batch in batches(sorted({p.position for p in wanted if p.conversations == fingerprint})):
                for row in self._rows(query.where(c.position.in_(batch))):
                    chats[fingerprint, row.position] = Conversation.model_validate(row.body)
        return {prompt: chats[prompt.conversations, prompt.position].up_to(prompt.turn) for prompt in wanted}

    def requests(self, attempt: Attempt) -> list[dict[str, JsonValue]]:
        table = tables.requests
        query = select(table.c.timing).where(table.c.attempt_id == attempt.id).order_by(table.c.id)
        return [row.timing for row in self._rows(query)]

    def log_lines(self, submission_ids: Sequence[str], after: int = 0, skip: int = 0) -> list[LogLine]:
        """The submissions' log lines after the one with the id `after`, less the first `skip`."""
        table = tables.log_lines
        query = select(table).where(table.c.submission_id.in_(submission_ids), table.c.id > after)
        return [LogLine(**row._asdict()) for row in self._rows(query.order_by(table.c.id).offset(skip))]

    def all_log_lines(self, after: int) -> list[LogLine]:
        table = tables.log_lines
        query = select(table).where(table.c.id > after).order_by(table.c.id)
        return [LogLine(**row._asdict()) for row in self._rows(query)]

    def last_log_line(self) -> int:
        return self._last_id(tables.log_lines)

    def artifacts_unused_since(self, moment: float) -> list[str]:
        """The keys of the artifacts whose users had all finished by then, and cannot be redeployed."""
        uses, finished_at = tables.artifact_uses, tables.submissions.c.settled_at
        query = select(uses.c.key).join(tables.submissions).group_by(uses.c.key)
        query = query.having(func.count() == func.count(finished_at), func.max(finished_at) <= moment)
        return [row.key for row in self._rows(query.having(func.count().filter(IS_REDEPLOYABLE) == 0))]

    def _states(self, condition: ColumnElement[bool]) -> list[SubmissionState]:
        submissions, attempts = tables.submissions, tables.attempts
        submission_rows = select(submissions).where(condition).order_by(submissions.c.arrival)
        attempt_rows = select(attempts).join(submissions).where(condition).order_by(attempts.c.id)
        history = defaultdict(list)
        with self._engine.connect() as connection:  # One transaction, so that the two agree.
            rows = connection.execute(submission_rows).all()
            for row in connection.execute(attempt_rows):
                history[row.submission_id].append(Attempt(**row._asdict()))
        return [
            SubmissionState(
                id=row.id,
                developer_uid=row.developer_uid,
                submitted_at=row.submitted_at,
                status=Status(row.status),
                submission=_submission(row.submission),
                settings=from_store(StoredSettings, row.settings),
                conversations=ConversationSet.model_validate(row.conversations),
                attempts=tuple(history[row.id]),
                stop_reason=row.stop_reason,
                error=row.error,
                cluster_address=row.cluster_address,
                finished_at=row.settled_at,
                baseline=row.baseline,
                origin=row.origin,
                stop_request=row.wish and StopRequest.model_validate(row.wish),
                redeployed_at=row.redeployed_at,
                redeployed_after=row.redeployed_after,
                run=row.run,
                variants=None if row.variants is None else tuple(map(_submission, row.variants)),
                host=row.host,
            )
            for row in rows
        ]


def _submission(document: JsonValue) -> Submission:
    return from_store(kind_of(document), document)
