"""Reading why a GPU node cannot be launched, from stand-ins for the autoscaler's log and status."""

from datetime import datetime
from types import SimpleNamespace

import pytest

from tiltyard.cluster import launches
from tiltyard.cluster.launches import LaunchWatch, last_failure

NOON = datetime.fromisoformat("2026-01-05 12:00").timestamp()


@pytest.fixture
def autoscaler(monkeypatch):
    autoscaler = SimpleNamespace(log="", failed_launches=[])
    monkeypatch.setattr(launches, "_autoscaler_log", lambda _: autoscaler.log)
    monkeypatch.setattr(launches, "get_cluster_status", lambda _: autoscaler)
    return autoscaler


def at_noon(message):
    return f"2026-01-05 12:00:00,250\tINFO autoscaler.py:1 -- {message}\nResources\n"


@pytest.mark.parametrize(
    "reason",
    [
        "Failed to launch 2 nodes of type l40s: Node Launch Exception (Unsupported): Not in this zone.",
        "Failed to launch 1 node(s) of type l40s. (VcpuLimitExceeded): Your limit is 0.",
        "Failed to launch 1 node(s) of type l40s.",
        "Ray installation failed on instance i-12: Ray installation failed with unexpected status: None",
        "Terminating the node with id 10.0.0.11 and ip 10.0.0.11. (launch failed)",
        "No available node types can fulfill resource requests {'GPU': 2.0}*1.",
    ],
)
def test_a_failure_counts_if_it_came_during_the_wait(autoscaler, reason):
    autoscaler.log = at_noon(reason) + at_noon("Terminating the node with id 7 and ip 10.0.0.7. (idle)")
    assert (last_failure("", NOON), last_failure("", NOON + 1)) == (reason, None)


def test_without_a_log_the_status_gives_the_reason(autoscaler, monkeypatch):
    monkeypatch.setattr(launches, "_autoscaler_log", open)
    autoscaler.failed_launches = [
        SimpleNamespace(ray_node_type_name="l40s", failed_ts_s=NOON, details="Late.")
    ]
    assert (last_failure("", NOON), last_failure("", NOON + 1)) == ("l40s: Late.", None)


def test_each_reason_is_logged_once(autoscaler, monkeypatch):
    logged, clock = [], SimpleNamespace(now=NOON)
    monkeypatch.setattr(launches, "time", SimpleNamespace(time=lambda: clock.now))
    watch = LaunchWatch("", logged.append, NOON)
    for cause in ("No quota.", "No quota.", "No capacity."):
        autoscaler.log = at_noon(f"Failed to launch 1 nodes of type l40s: {cause}")
        clock.now += 3600
        watch.poll()
    assert [line.rpartition(": ")[2] for line in logged] == ["No quota.", "No capacity."]
