"""What the driver reports to Ray's metrics endpoint, read from the store. docs/monitoring.md lists them."""

import time

from ray.util.metrics import Counter, Gauge, Histogram

from tiltyard.lifecycle.gpu_time import gpu_seconds
from tiltyard.lifecycle.slots import is_waiting
from tiltyard.store.queries import Queries
from tiltyard.store.statuses import Status

_EVERY_SECONDS = 3
_SHOWN_AFTER_FINISHING_SECONDS = 300
_STAGE_SECONDS: list[float] = [1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200]


class DriverMetrics:
    def __init__(self, store: Queries) -> None:
        self._store = store
        self._submissions = Gauge("tiltyard_submissions", "Submissions by status.", ("status",))
        self._queue = Gauge("tiltyard_queue_length", "Submissions that wait for GPUs.")
        self._gpu_seconds = Gauge("tiltyard_gpu_seconds", "GPU time so far.", ("submission",))
        self._battles = Counter("tiltyard_battles", "Battles that have been judged.")
        self._stages = Histogram("tiltyard_stage_seconds", "Attempts.", _STAGE_SECONDS, ("stage", "outcome"))
        self._seen_until = time.time()
        self._last_battle = store.arena.battles_after(None)[1]

    def update(self) -> None:
        """Updates the metrics from the store. Call it between ticks, so that no attempt's end is missed."""
        if (now := time.time()) < self._seen_until + _EVERY_SECONDS:
            return
        states = self._store.active_since(self._seen_until - _SHOWN_AFTER_FINISHING_SECONDS)
        counts = self._store.count_by_status()
        battles, self._last_battle = self._store.arena.battles_after(self._last_battle)
        for status in Status:
            self._submissions.set(counts.get(status, 0), {"status": status.value})
        self._queue.set(sum(map(is_waiting, states)))
        if battles:
            self._battles.inc(battles)
        for state in states:
            if (seconds := gpu_seconds(state, now)) is not None:
                self._gpu_seconds.set(seconds, {"submission": state.id})
            for attempt in state.attempts:
                if attempt.finished_at and self._seen_until < attempt.finished_at <= now:
                    tags = {"stage": attempt.stage, "outcome": attempt.outcome}
                    self._stages.observe(attempt.finished_at - attempt.started_at, tags)
        self._seen_until = now
