"""`tiltyard up` on an existing cluster, while real clients take two submissions through their lives."""

import time
from types import SimpleNamespace

import pytest
import ray

import tiltyard
from support.cluster import process_of
from support.commands import log_text, stages
from support.service import CHAT, call, chai_client
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.connection import environment
from tiltyard.cluster.names import Names
from tiltyard.serving.keys import issue_key

pytestmark = pytest.mark.ray
HELLO = {"model": "tiny_v1", "messages": [{"role": "user", "content": "Hello"}]}


def greet(client):
    return client.chat.completions.create(**HELLO).choices[0].message.content


@pytest.fixture(scope="module")
def life(up, cli, cluster, store, folder, tiny_model, submission, stored_weights):
    from openai import OpenAI

    service, key, names = up(), cli("keys", "add", "ann")[1].strip(), Names(store.id)
    life = SimpleNamespace(path=submission(generation_params={"temperature": 0.001, "best_of": 2}))
    life.longest_chat = max(read_conversations(), key=lambda chat: len(chat.chat_history)).model_dump()
    with environment({"TILTYARD_URL": service.url, "TILTYARD_KEY": key}):
        life.submit = cli("submit", life.path, "--wait")
        life.long_reply = tiltyard.ask("tiny_v1", life.longest_chat)
        life.sweep = tiltyard.sweep("tiny_v1", batch_sizes=[2], requests=4)
    life.greeting = tiltyard.ask("tiny_v1", CHAT)["model_output"]  # On this machine, with no key.

    client = OpenAI(base_url=f"{service.url}/v1", api_key=key)
    life.models = [model.id for model in client.models.list()]
    life.openai_greeting = greet(client)
    life.chunks = list(client.chat.completions.create(**HELLO, stream=True))
    life.capped = client.chat.completions.create(**HELLO, max_tokens=2)

    life.routes = call(f"{service.url}/-/routes")[1]
    own, other = (issue_key(store.gateway_secret, name, time.time() + 600) for name in ("tiny_v1", "tiny_v2"))
    gateway, api = service.url + names.chat_path("tiny_v1"), f"{service.url}/models/tiny_v1/chat"
    life.gateway_statuses = [call(gateway, wrong_key, CHAT)[0] for wrong_key in (None, key, other)]
    life.api_statuses = [call(api, wrong_key, CHAT)[0] for wrong_key in (None, own)]

    process_of(cluster, store, "#tiny-v1#").kill()
    service.until(lambda: "Starting chat, attempt 2" in log_text("tiny_v1"))
    life.greeting_after_loss = greet(client)

    life.deactivated = tiltyard.deactivate("tiny_v1")
    service.until(lambda: ray.available_resources().get("GPU") == 2)
    life.redeployed = tiltyard.redeploy("tiny_v1")
    life.chai, life.chai_output = chai_client(
        service.url, key, folder, "life", tiny_model, typed=["accept", "Hi there", "exit"]
    )
    service.until(lambda: tiltyard.show("tiny_v1")["status"] == "deployed")
    life.greeting_after_redeploy = greet(client)
    service.stop()
    return life


def test_submit_waits_until_the_model_is_deployed_and_prints_its_id(life):
    status, stdout, stderr = life.submit
    assert (status, stdout, "Status is deployed" in stderr) == (0, "tiny_v1\n", True)


def test_the_replica_truncates_a_long_chat_as_the_prompt_command_does(life):
    assert life.long_reply["input_cut"] is True
    assert life.long_reply["model_input"] == tiltyard.prompt(life.path, life.longest_chat)["model_input"]


def test_a_deployed_model_is_swept_through_the_api_without_cache_hits(life):
    (row,) = life.sweep["latencies"]
    assert (row["succeeded"], row["cache_hit_rate"]) == (4, 0)


def test_openais_client_lists_the_model_and_gets_the_same_reply_as_ask(life):
    assert life.models == ["tiny_v1"]
    assert life.openai_greeting == life.greeting != ""


def test_a_streamed_reply_is_the_same_reply(life):
    assert "".join(chunk.choices[0].delta.content or "" for chunk in life.chunks) == life.greeting


def test_max_tokens_caps_a_reply(life):
    assert life.capped.usage.completion_tokens == 2


def test_only_the_api_and_the_gateway_have_a_route(life, store):
    names = Names(store.id)
    assert life.routes == {"/": names.api, names.gateway_route: names.gateway}


def test_the_gateway_refuses_no_key_a_users_key_and_another_models_key(life):
    assert life.gateway_statuses == [401, 401, 401]


def test_the_api_refuses_no_key_and_the_gateways_key(life):
    assert life.api_statuses == [401, 401]


def test_a_lost_replica_is_replaced(life):
    assert life.greeting_after_loss == life.greeting


def test_a_deactivated_model_is_redeployed_without_being_measured_again(life):
    assert (life.deactivated["status"], life.redeployed["status"]) == ("inactive", "pending")
    assert life.greeting_after_redeploy == life.greeting
    assert log_text("tiny_v1").count("Submitted the Ray Job") == 2  # The first stress check and sweep.


def test_chaiverses_client_submits_a_model_and_chats_with_it(life):
    assert "Model successfully deployed" in life.chai_output
    assert "You: Hi there\nLeo (Your bodyguard) [sfw]:" in life.chai_output
    assert (life.chai["id"], life.chai["listed"]["tiny_v2"]) == ("tiny_v2", "deployed")


def test_chaiverses_client_reads_the_leaderboard_and_the_feedback(life):
    assert [row["model_name"] for row in life.chai["leaderboard"]] == ["tiny_v1", "from-chai"]
    assert life.chai["feedback"] == []


def test_chaiverses_client_deactivates_and_tears_down(life):
    assert life.chai["statuses"] == ["inactive", "torndown"]


def test_a_service_that_stops_leaves_the_chat_stage_for_the_next(life):
    assert stages(tiltyard.show("tiny_v1"))[-1] == ("chat", "stopped")
