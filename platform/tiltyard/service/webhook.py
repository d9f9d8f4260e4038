"""Telling the operator's webhook of each failure and each finished submission: in order, at least once."""

import asyncio
import html
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import JsonValue

from tiltyard.endpoints.connection import open_session, proxy_for
from tiltyard.progress import iso_time
from tiltyard.results.own_verdict import awaits_verdict
from tiltyard.results.records import record
from tiltyard.settings.operator import Settings
from tiltyard.store.events import Event
from tiltyard.store.store import Store

_RETRY_SECONDS = 86_400
_POSTPONE_SECONDS = 60
_CALL_SECONDS = 10
_MIN_BACKOFF, _MAX_BACKOFF = 2.0, 300.0


class Webhook:
    def __init__(self, store: Store, url: str) -> None:
        self._store, self._url = store, url
        self._thread: threading.Thread | None = None
        self._backoff, self._not_before = _MIN_BACKOFF, 0.0
        self._reported: set[int] = set()

    def poll(self) -> None:
        """Starts sending any undelivered events on a thread, and returns at once."""
        if (self._thread and self._thread.is_alive()) or time.time() < self._not_before:
            return
        if events := self._due_events():
            self._thread = threading.Thread(target=asyncio.run, args=(self._send(events),), daemon=True)
            self._thread.start()

    def flush(self) -> None:
        """Tries once more to deliver every event. Any that fail are left for the next driver."""
        for _ in range(2):  # What is being sent, and then what has happened since.
            self._not_before = 0
            self.poll()
            if self._thread:
                self._thread.join(_CALL_SECONDS)

    def _due_events(self) -> list[Event]:
        """The undelivered events. A candidate has not finished until its verdict is in."""
        store, due = self._store, []
        for event in store.events.open_since(time.time() - _RETRY_SECONDS):
            if event.kind != "finished" or not awaits_verdict(store, store.get(event.submission_id)):
                due.append(event)
            elif time.time() > event.happened_at + _POSTPONE_SECONDS:
                store.events.postpone(event)  # Waiting must not use up its day of retries.
        return due

    async def _send(self, events: list[Event]) -> None:
        for event in events:
            try:
                async with (
                    open_session(_CALL_SECONDS, proxy_for(self._url)) as session,
                    session.post(self._url, json=self._body(event), allow_redirects=False) as response,
                ):
                    status, cause = response.status, f"HTTP {response.status}"  # The body does not matter.
            except Exception as error:
                status, cause = 503, type(error).__name__  # Its message would quote the URL, a secret.
            if status in (408, 429) or status >= 500:
                self._warn(event, f"({cause}). It is tried again, for up to a day.")
                self._not_before = time.time() + self._backoff
                self._backoff = min(2 * self._backoff, _MAX_BACKOFF)
                return
            if status >= 300:
                self._warn(event, f"({cause}), and it is not sent again.")
            self._store.events.close(event)
            self._backoff = _MIN_BACKOFF

    def _warn(self, event: Event, detail: str) -> None:
        if event.id not in self._reported:
            self._reported.add(event.id)
            line = f"The webhook did not take the event `{event.kind}` {detail}"
            self._store.log(event.submission_id, line, "WARNING")

    def _body(self, event: Event) -> dict[str, JsonValue]:
        state = self._store.get(event.submission_id)
        current = record(self._store, state)
        outcome = f"failed: {event.error}" if event.kind == "failed" else "has finished."
        if verdict := current.verdict if event.kind == "finished" else None:
            outcome += f" Verdict against {verdict.baseline}: {verdict.verdict}."
        return {
            "id": f"{self._store.id}-{event.id}",
            "event": event.kind,
            "submission_id": state.id,
            "timestamp": iso_time(event.happened_at),
            "error": event.error,
            "verdict": verdict.verdict if verdict else None,
            "text": html.escape(f"{state.id} {outcome}", quote=False),  # Slack reads <...> as a command.
            "record": current.model_dump(mode="json"),
        }


@contextmanager
def delivering_events(store: Store, settings: Settings) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each tick. On exit, undelivered events get one more try."""
    if not settings.webhook_url:
        yield lambda: None
        return
    webhook = Webhook(store, settings.webhook_url.get_secret_value())
    try:
        yield webhook.poll
    finally:
        webhook.flush()
