"""How the driver and its jobs talk.

A job's entrypoint and environment are on show in the dashboard, and workers never open the store.
So orders, which may hold secrets, and reports travel as arguments of calls to this actor. It outlives
the driver, so that the next one can adopt a job.
"""

from collections import defaultdict
from typing import Any

import ray

from tiltyard.cluster.names import NAMESPACE
from tiltyard.cluster.output import StageOutput

# Ray internals: asking for a sliver of this resource places an actor on the head.
ON_HEAD = {"node:__internal_head__": 0.001}
CALL_SECONDS = 120


class Mailbox:
    def __init__(self) -> None:
        self._orders: dict[str, Any] = {}
        self._lines: defaultdict[str, list[str]] = defaultdict(list)
        self._reports: dict[str, StageOutput] = {}

    def post(self, job: str, spec: Any) -> None:
        self._orders[job] = spec

    def take(self, job: str) -> Any:
        return self._orders.pop(job, None)

    def log(self, job: str, line: str) -> None:
        self._lines[job].append(line)

    def report(self, job: str, report: StageOutput) -> None:
        self._reports[job] = report

    def collect(self, job: str) -> tuple[list[str], StageOutput | None]:
        return self._lines.pop(job, []), self._reports.get(job)

    def forget(self, prefix: str) -> None:
        for held in (self._orders, self._lines, self._reports):
            for job in [job for job in held if job.startswith(prefix)]:
                del held[job]


def open_mailbox(name: str) -> Any:
    options = {"lifetime": "detached", "get_if_exists": True, "num_cpus": 0, "resources": ON_HEAD}
    return ray.remote(Mailbox).options(name=name, namespace=NAMESPACE, **options).remote()


def find_mailbox(name: str) -> Any:
    try:
        return ray.get_actor(name, NAMESPACE)
    except ValueError:
        return None
