"""How the driver and its jobs talk.

A job's entrypoint and environment are on show in the dashboard, and workers never open the store.
So specs, which may hold secrets, and outputs travel as arguments of calls to this actor. It outlives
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
        self._specs: dict[str, Any] = {}
        self._lines: defaultdict[str, list[str]] = defaultdict(list)
        self._outputs: dict[str, StageOutput] = {}

    def post(self, job: str, spec: Any) -> None:
        self._specs[job] = spec

    def take(self, job: str) -> Any:
        return self._specs.pop(job, None)

    def log(self, job: str, line: str) -> None:
        self._lines[job].append(line)

    def report(self, job: str, output: StageOutput) -> None:
        self._outputs[job] = output

    def collect(self, job: str) -> tuple[list[str], StageOutput | None]:
        return self._lines.pop(job, []), self._outputs.get(job)

    def forget(self, prefix: str) -> None:
        for held in (self._specs, self._lines, self._outputs):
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
