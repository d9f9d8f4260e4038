"""A service with its own cluster is killed, and a run that was following it takes over.

Serve's proxy is killed as it starts, under each of them.
"""

import os
from types import SimpleNamespace

import pytest

import tiltyard
from support.commands import ONE_THREAD, WHOLE_LIFE, stages
from support.processes import ProcessTree
from support.service import call
from tiltyard.cluster.local import free_port

pytestmark = [pytest.mark.ray, pytest.mark.slow]


def kill_the_proxy_as_it_starts(tree):
    (proxy,) = tree.command.until(lambda: tree.named("ray::ProxyActor"))
    proxy.kill()


@pytest.fixture(scope="module")
def life(python, run, store, folder, submission, stored_weights):
    port, env = free_port(), ONE_THREAD | {"HOSTS_SEEN": str(folder / "hosts")}
    service = ProcessTree(python("-m", "tiltyard", "up", "--port", port, env=env))
    life = SimpleNamespace(service=service)
    kill_the_proxy_as_it_starts(service)
    service.until(lambda: f"up at http://127.0.0.1:{port}" in service.command.stderr)
    life.health = call(f"http://127.0.0.1:{port}/health")
    life.second_service = python("-m", "tiltyard", "up", "--port", free_port())

    follower = run(submission(engine="auto"), env=ONE_THREAD | {"TILTYARD_STRESS_REQUESTS": "100"})
    life.second_service.finish(2)
    service.until(lambda: "Stress check, round 1" in service.command.stderr)
    life.follower_output = follower.stderr
    life.niceness = {replica.nice() for replica in service.named("ray::ServeReplica")}
    service.command.process.kill()
    kill_the_proxy_as_it_starts(ProcessTree(follower))
    follower.finish()
    return life


def test_a_service_comes_up_though_its_first_proxy_is_lost(life):
    assert life.health == (200, {"status": "ok"})


def test_a_second_service_on_the_store_is_refused(life):
    assert "already running" in life.second_service.stderr


def test_a_run_follows_the_service_that_is_the_driver(life):
    assert "The service is this store's driver" in life.follower_output


def test_replicas_run_at_the_users_own_priority(life):
    assert life.niceness == {os.nice(0)}


def test_a_killed_service_takes_its_cluster_with_it(life):
    assert life.service.alive() == []


def test_a_service_and_its_cluster_stay_on_loopback(life, folder):
    life.service.assert_all_on_loopback(folder / "hosts")


def test_the_run_deploys_again_and_finishes_though_its_first_proxy_is_lost(life):
    (record,) = tiltyard.list_submissions()
    assert record["status"] == "torndown"
    assert stages(record) == [*WHOLE_LIFE[:3], ("stress", "stopped"), *WHOLE_LIFE[2:]]
