"""Sweeps and routing, on real actors and replicas."""

import asyncio
import json
import threading
import time
from collections import Counter
from types import SimpleNamespace

import pytest
import ray
from ray import serve

import tiltyard
from support.history import finished
from support.servers import completion, serving
from tiltyard.chat.conversation import GREETING
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.connection import environment
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.names import Names
from tiltyard.load.generator import LoadGenerator
from tiltyard.load.targets import Target
from tiltyard.serving.chat import router_for
from tiltyard.serving.models import ModelHandles

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def url_sweeps(cli, folder):
    """A search and a sweep at fixed rates, of an OpenAI server that takes 13 requests at once."""
    slots, keys = threading.Semaphore(13), set()

    def respond(request):
        keys.add(request.headers.get("Authorization"))
        if not slots.acquire(blocking=False):
            return 429, {"error": "Too many"}, {}
        time.sleep(0.2)
        slots.release()
        return completion("Hi")

    with serving(respond) as url, environment({"TILTYARD_KEY": "not-for-strangers"}):
        command = "sweep", "--url", f"{url}/v1", "--model", "m", "--requests"
        search = json.loads(cli(*command, 6, "--json")[1])
        at_rates = cli(*command, 10, "--rates", "10,20", "--arrivals", "even", "--out", folder / "out")
    return SimpleNamespace(search=search, at_rates=at_rates, keys=keys)


def test_any_openai_server_is_searched_to_where_it_sheds_load(url_sweeps):
    rows = {row["batch_size"]: row for row in url_sweeps.search["latencies"]}
    assert rows[10]["failed"] + rows[10]["failed_unmeasured"] == 0
    assert rows[20]["failed"] + rows[20]["failed_unmeasured"] > 0
    assert 0 < url_sweeps.search["throughput_at_limit"] <= 13 / 0.2 and rows[1]["latency_mean"] >= 0.2


def test_a_sweep_at_rates_shows_and_writes_each_rate(url_sweeps, folder):
    status, table, _ = url_sweeps.at_rates
    assert (status, "20 a second" in table, "in flight" in table) == (0, True, False)
    requests = map(json.loads, (folder / "out" / "requests.jsonl").read_text().splitlines())
    rates = [request["rate"] for request in requests if request["phase"] == "measured"]
    assert Counter(rates) == {10: 10, 20: 10}


def test_the_services_key_is_not_sent_to_another_server(url_sweeps):
    assert url_sweeps.keys == {None}


@pytest.fixture(scope="module")
def later_sweep(store, home, tiny_model, tiny_reward, folder):
    """A sweep of a submission that has been torn down, and that submission's record from before it."""
    submission_id = finished(store, home, tiny_model, tiny_reward, generation_params={"max_output_tokens": 4})
    before = tiltyard.show(submission_id)
    (folder / "chats.jsonl").write_text(read_conversations()[0].model_dump_json())
    result = tiltyard.sweep(submission_id, rates=[5], requests=4, conversations=folder / "chats.jsonl")
    return SimpleNamespace(before=before, result=result)


def test_a_submission_that_is_gone_is_swept_on_a_deployment_of_its_own(later_sweep):
    (row,) = later_sweep.result["latencies"]
    assert (row["rate"], row["succeeded"]) == (5, 4)
    again = tiltyard.show("tiny_v2")
    assert (again["status"], again["rate_latencies"]) == ("torndown", [row])
    assert tiltyard.show("tiny_v1") == later_sweep.before


def test_a_replayed_chat_hits_the_prefix_cache(later_sweep):
    assert later_sweep.result["traffic"] == "replay"
    assert tiltyard.show("tiny_v2")["latencies"][0]["cache_hit_rate"] > 0.2


def test_a_node_that_is_lost_before_its_load_actor_starts_is_a_transient_fault(monkeypatch):
    gone = [node | {"NodeID": ray.NodeID.from_random().hex()} for node in ray.nodes()]
    monkeypatch.setattr(ray, "nodes", lambda: gone)
    target = Target(url="http://127.0.0.1:9", timeout=1)
    with pytest.raises(ray.exceptions.RayError) as raised, LoadGenerator(target, 1, "on-a-lost-node"):
        pass
    assert as_fault(raised.value).transient


@pytest.fixture(scope="module")
def routing(cluster, store):
    """Which of two replicas answered the turns of each chat, and twelve requests at once of one session."""

    @serve.deployment(
        num_replicas=2,
        request_router_config=router_for(2),
        max_ongoing_requests=1024,
        ray_actor_options={"num_cpus": 0},
    )
    class WhoAnswers:
        async def reply(self, conversation, cache_salt, *_):
            await asyncio.sleep(2 if cache_salt else 0)
            return serve.get_replica_context().replica_tag

    names, applications = Names(store.id), Applications(cluster)
    applications.start(name := names.application("m_v1"), WhoAnswers.bind())

    async def main():
        ask, chats, crowd = ModelHandles(names).reply, [], []
        for chat in read_conversations():
            chats.append({await ask("m_v1", chat.up_to(length)) for length in chat.prompt_lengths()[:3]})
        for _ in range(12):
            crowd.append(asyncio.create_task(ask("m_v1", GREETING, "one session")))
            await asyncio.sleep(0.05)
        return chats, Counter(await asyncio.gather(*crowd))

    try:
        while not applications.state(name).running:
            time.sleep(0.2)
        chats, crowd = asyncio.run(main())
    finally:
        while not applications.delete(name):
            time.sleep(0.2)
    return SimpleNamespace(chats=chats, crowd=crowd)


def test_each_chat_stays_on_one_replica_and_both_replicas_get_chats(routing):
    assert {len(replicas) for replicas in routing.chats} == {1}
    assert len(set.union(*routing.chats)) == 2


def test_a_session_spills_over_when_its_replica_is_overloaded(routing):
    assert len(routing.crowd) == 2 and max(routing.crowd.values()) <= 10
