"""Why Ray's autoscaler brings no node, for the log of whoever waits for a GPU."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import ray
from ray.autoscaler.v2.sdk import get_cluster_status  # Ray internals: what `ray status` reads.
from ray.util.state import get_log

from tiltyard.cluster.mailbox import ON_HEAD
from tiltyard.progress import Log

LOOK_SECONDS = 10
_AFTER_A_FAILURE_SECONDS = 300  # Ray tries again every few seconds, and a cloud may word each refusal anew.
_LAST_LINES = 2000
# Ray internals: the words of both autoscalers, after the time.
_FAILURE = re.compile(
    r"^(\d{4}-\S+ \S+)\t.*?("
    r"Failed to launch \d+ node\S* of type \S+[:.](?: .*|$)"
    r"|Ray installation failed on .*"
    r"|Terminating the node .*\(launch failed\)"
    r"|No available node types can fulfill .*GPU.*"
    r")",
    re.MULTILINE,
)


@dataclass
class LaunchWatch:
    """For one wait. It says each reason once."""

    address: str
    log: Log
    since: float = field(default_factory=time.time)
    _next_look: float = 0.0
    _said: set[str] = field(default_factory=set)

    def look(self) -> None:
        if time.time() < max(self._next_look, self.since + LOOK_SECONDS):
            return
        reason = last_failure(self.address, self.since)
        self._next_look = time.time() + (_AFTER_A_FAILURE_SECONDS if reason else LOOK_SECONDS)
        if reason and reason not in self._said:
            self._said.add(reason)
            self.log(f"Still waiting, as Ray cannot launch a node. Its autoscaler says: {reason}")


def last_failure(address: str, since: float) -> str | None:
    """The autoscaler's status leaves out the cloud's own words and any failed set-up, so its log is first."""
    with suppress(Exception):  # Work that waits must not fail because a log cannot be read.
        for moment, reason in _FAILURE.findall(_autoscaler_log(address))[-1:]:
            if datetime.fromisoformat(moment).timestamp() >= since:
                return str(reason).strip()
    with suppress(Exception):
        recent = [one for one in get_cluster_status(address).failed_launches if one.failed_ts_s >= since]
        if last := max(recent, key=lambda one: one.failed_ts_s, default=None):
            return f"{last.ray_node_type_name}: {last.details}".strip()
    return None


def _autoscaler_log(address: str) -> str:
    (head,) = (node for node in ray.nodes() if node["Alive"] and ON_HEAD.keys() <= node["Resources"].keys())
    return "".join(
        get_log(address, node_id=head["NodeID"], filename="monitor.log", tail=_LAST_LINES, timeout=5)
    )
