"""Why Ray's autoscaler brings no node, for the log of whoever waits for a GPU."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter

import ray
from ray.autoscaler.v2.sdk import get_cluster_status  # Ray internals: what `ray status` reads.
from ray.util.state import get_log

from tiltyard.cluster.mailbox import ON_HEAD
from tiltyard.progress import Log

POLL_SECONDS = 10
_AFTER_A_FAILURE_SECONDS = 300  # Ray retries every few seconds, and a cloud may word each refusal anew.
_LAST_LINES = 2000
# Ray internals: the log lines of both versions of the autoscaler.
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
    """Logs each reason for a failed launch once, during one wait for a GPU."""

    address: str
    log: Log
    since: float = field(default_factory=time.time)
    _next_poll: float = 0.0
    _logged: set[str] = field(default_factory=set)

    def poll(self) -> None:
        if time.time() < max(self._next_poll, self.since + POLL_SECONDS):
            return
        reason = last_failure(self.address, self.since)
        self._next_poll = time.time() + (_AFTER_A_FAILURE_SECONDS if reason else POLL_SECONDS)
        if reason and reason not in self._logged:
            self._logged.add(reason)
            self.log(f"Still waiting, as Ray cannot launch a node. Its autoscaler says: {reason}")


def last_failure(address: str, since: float) -> str | None:
    """The reason for the last failed launch since that Unix time, if there was one."""
    # The autoscaler's status leaves out the cloud's own words and any failed set-up, so its log comes first.
    with suppress(Exception):  # Work that waits must not fail because a log cannot be read.
        for moment, reason in _FAILURE.findall(_autoscaler_log(address))[-1:]:
            if datetime.fromisoformat(moment).timestamp() >= since:
                return str(reason).strip()
    with suppress(Exception):
        last = max(get_cluster_status(address).failed_launches, key=attrgetter("failed_ts_s"), default=None)
        if last and last.failed_ts_s >= since:
            return f"{last.ray_node_type_name}: {last.details}".strip()
    return None


def _autoscaler_log(address: str) -> str:
    (head,) = (node for node in ray.nodes() if node["Alive"] and ON_HEAD.keys() <= node["Resources"].keys())
    return "".join(
        get_log(address, node_id=head["NodeID"], filename="monitor.log", tail=_LAST_LINES, timeout=5)
    )
