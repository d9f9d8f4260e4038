"""Sweeps and routing, on real actors and replicas."""

import asyncio
import json
import threading
import time
from collections import Counter

import pytest
import ray
from ray import serve

import tiltyard
from support.history import finished
from support.servers import completion, serving
from tiltyard.chat.conversation import GREETING
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.names import Names
from tiltyard.load.generator import LoadGenerator
from tiltyard.load.targets import Target
from tiltyard.serving.chat import router_for
from tiltyard.serving.models import Models

pytestmark = pytest.mark.ray


def test_any_openai_server_is_searched_to_where_it_sheds_load_and_swept_at_rates(cli, tmp_path, monkeypatch):
    places, keys = threading.Semaphore(13), set()

    def respond(request):
        keys.add(request.headers.get("Authorization"))
        if not places.acquire(blocking=False):
            return 429, {"error": "Too many"}, {}
        time.sleep(0.2)
        places.release()
        return completion("Hi")

    monkeypatch.setenv("TILTYARD_KEY", "not-for-strangers")
    with serving(respond) as url:
        given = "sweep", "--url", f"{url}/v1", "--model", "m", "--requests"
        found = json.loads(cli(*given, 6, "--json")[1])
        status, table, _ = cli(
            *given, 10, "--rates", "10,20", "--arrivals", "even", "--out", tmp_path / "out"
        )
    rows = {row["batch_size"]: row for row in found["latencies"]}
    assert (
        rows[20]["failed"] + rows[20]["failed_unmeasured"] > 0
        and rows[10]["failed"] + rows[10]["failed_unmeasured"] == 0
    )
    assert 0 < found["throughput_at_limit"] <= 13 / 0.2 and rows[1]["latency_mean"] >= 0.2
    assert (status, "20 a second" in table, "in flight" in table, keys) == (0, True, False, {None})
    requests = [json.loads(line) for line in (tmp_path / "out" / "requests.jsonl").read_text().splitlines()]
    assert Counter(one["rate"] for one in requests if one["phase"] == "measured") == {10: 10, 20: 10}


def test_a_submission_that_is_gone_is_swept_on_a_deployment_of_its_own(
    store, home, tiny_model, tiny_reward, tmp_path
):
    one = finished(store, home, tiny_model, tiny_reward, generation_params={"max_output_tokens": 4})
    before = tiltyard.show(one)
    (tmp_path / "chats.jsonl").write_text(read_conversations()[0].model_dump_json())
    found = tiltyard.sweep(one, rates=[5], requests=4, conversations=tmp_path / "chats.jsonl")
    (row,) = found["latencies"]
    assert (row["rate"], row["succeeded"], found["traffic"]) == (5, 4, "replay")
    again = tiltyard.show("tiny_v2")
    assert (again["status"], again["rate_latencies"], tiltyard.show(one)) == ("torndown", [row], before)
    assert again["latencies"][0]["cache_hit_rate"] > 0.2


def test_a_node_that_is_lost_before_its_load_actor_starts_is_a_transient_fault(monkeypatch):
    gone = [node | {"NodeID": ray.NodeID.from_random().hex()} for node in ray.nodes()]
    monkeypatch.setattr(ray, "nodes", lambda: gone)
    target = Target(url="http://127.0.0.1:9", timeout=1)
    with pytest.raises(ray.exceptions.RayError) as raised, LoadGenerator(target, 1, "on-a-lost-node"):
        pass
    assert as_fault(raised.value).transient


def test_a_chat_stays_on_one_replica_until_that_is_overloaded(cluster, store):
    @serve.deployment(
        num_replicas=2,
        request_router_config=router_for(2),
        max_ongoing_requests=1024,
        ray_actor_options={"num_cpus": 0},
    )
    class WhoAnswers:
        async def reply(self, conversation, cache_salt, asked):
            await asyncio.sleep(2 if cache_salt else 0)
            return serve.get_replica_context().replica_tag

    names, applications = Names(store.id), Applications(cluster)
    applications.start(name := names.application("m_v1"), WhoAnswers.bind())

    async def main():
        ask, chats, crowd = Models(names).reply, [], []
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
    assert ({len(own) for own in chats}, len(set.union(*chats))) == ({1}, 2)
    assert len(crowd) == 2 and max(crowd.values()) <= 10
