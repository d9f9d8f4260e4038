"""The client that works directly on this machine's store, with an admin's rights."""

import time
from pathlib import Path
from urllib.parse import urlsplit

from tiltyard.api.clients.remote import call_service
from tiltyard.api.clients.service_client import JsonObject
from tiltyard.chat.conversation import Conversation
from tiltyard.cluster.names import Names
from tiltyard.errors import Fault
from tiltyard.lifecycle.baselines import read_baseline
from tiltyard.progress import log_info
from tiltyard.results.battles import BattlePage, BattleQuery, battle_page
from tiltyard.results.leaderboard import leaderboard
from tiltyard.results.news import news_of
from tiltyard.results.own_verdict import baseline_for
from tiltyard.results.records import record, records
from tiltyard.results.verdict.comparison import compare
from tiltyard.service.requests import Action, SubmissionQueue, local_caller
from tiltyard.serving.keys import issue_key
from tiltyard.settings.operator import Settings
from tiltyard.store.state import SubmissionState
from tiltyard.store.store import Store
from tiltyard.submissions.reading import read_submission

_KEY_SECONDS = 60


class LocalClient:
    def __init__(self, home: Path) -> None:
        self._store = Store(home)
        self._queue = SubmissionQueue(self._store)

    def submit(self, submission: str | Path, baseline: str | Path | None = None) -> str:
        settings = self._queue.service_config().settings
        checked = read_submission(submission, settings)
        against = None if baseline is None else read_baseline(self._store, baseline, settings)
        submission_id = self._queue.submit(checked, local_caller(), "submit", against)
        self._warn_if_no_driver(submission_id)
        return submission_id

    def default_baseline(self) -> str | None:
        return self._store.default_baseline()

    def set_default_baseline(self, submission_id: str | None) -> None:
        self._queue.set_default_baseline(submission_id, local_caller())

    def records(self) -> list[JsonObject]:
        return [row.model_dump(mode="json") for row in records(self._store, self._store.all())]

    def record(self, submission_id: str) -> JsonObject:
        return record(self._store, self._store.get(submission_id)).model_dump(mode="json")

    def news(self, submission_id: str, after: int) -> JsonObject:
        return news_of(self._store, submission_id, after).model_dump(mode="json")

    def chat(self, submission_id: str, conversation: Conversation) -> JsonObject:
        state = self._queue.for_chat(submission_id)
        url, key = self._issue_key(state, _KEY_SECONDS, self._queue.queue_limit(state))
        path, seconds = urlsplit(url).path, state.resolved.request_timeout
        return dict(call_service(url.removesuffix(path), path, key, conversation.model_dump(), seconds))

    def chat_endpoint(self, submission_id: str, seconds: float) -> tuple[str, str]:
        state = self._queue.for_chat(submission_id)
        return self._issue_key(state, seconds, queue_limit=None)  # A sweep is never turned away.

    def _issue_key(self, state: SubmissionState, seconds: float, queue_limit: int | None) -> tuple[str, str]:
        url = self._queue.service_config().url
        if not (url and self._store.lock("service").is_held()):
            raise Fault("No service is running on this store. Start it with `tiltyard up`.")
        key = issue_key(
            self._store.gateway_secret, state.id, expires_at=time.time() + seconds, queue_limit=queue_limit
        )
        return url + Names(self._store.id).chat_path(state.id), key

    def request_action(self, action: Action, submission_id: str) -> dict[str, str]:
        answer = self._queue.request_action(action, submission_id, local_caller())
        self._warn_if_no_driver(submission_id)
        return answer

    def leaderboard(self, judge: str | None, control_length: bool) -> list[JsonObject]:
        rows = leaderboard(self._store, judge, control_length, log_info)
        return [row.model_dump(mode="json") for row in rows]

    def battles(self, query: BattleQuery) -> BattlePage:
        return battle_page(self._store, query)

    def compare(
        self, candidate: str, baseline: str | None, judge: str | None, settings: Settings
    ) -> JsonObject:
        state = self._store.get(candidate)
        pair = state, baseline_for(self._store, state, baseline)
        return compare(self._store, *pair, settings, judge).model_dump(mode="json")

    def _warn_if_no_driver(self, submission_id: str) -> None:
        if self._store.get(submission_id).finished_at is None and not self._queue.has_driver():
            log_info("No service is running on this store, so this waits for `tiltyard up`.")
