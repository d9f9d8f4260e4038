"""What the driver does for a service's submissions: chatting, the queue, and developers' requests."""

import json
import random
import time

import pytest

from support.attempts import begin
from support.history import add
from support.servers import serving
from support.world import LIFE, LOST, in_the_arena, retirement
from tiltyard.cluster.local import free_port
from tiltyard.cluster.names import Names
from tiltyard.errors import Conflict, Fault
from tiltyard.lifecycle.history import holds_cluster
from tiltyard.results.records import record
from tiltyard.service.requests import Caller, SubmissionQueue
from tiltyard.service.webhook import Webhook
from tiltyard.settings.operator import Settings
from tiltyard.store.state import ServiceConfig

MEASURED = LIFE[:-1]
SCORED = [*MEASURED, "answer", "safety", "battles"]


@pytest.fixture
def act(store, home):
    queue, caller = SubmissionQueue(store), Caller("dev", False)
    return lambda action, model_id: queue.request_action(action, model_id, caller)["status"]


def submit(store, **fields):
    return add(store, origin="api", **fields)


def events(store):
    return [(event.kind, event.submission_id) for event in store.events.open_since(0)]


def statuses(store, model_id):
    lines = (line.entry for line in store.log_lines([model_id]))
    return [line.removeprefix("Status is ") for line in lines if line.startswith("Status is")]


def test_a_model_is_scored_while_up_for_chat_then_inactive_and_torn_down_after_a_week(world, store):
    model_id = submit(store, hf_token="hf_SECRET")
    in_the_arena(world)
    world.until(lambda: world.is_in(model_id, "chat"))
    assert (world.stages(model_id), store.get(model_id).status) == ([*SCORED, "chat"], "deployed")
    assert events(store) == [("finished", model_id)]
    world.now += 1780
    world.tick(3, gpus=1)
    assert world.is_in(model_id, "chat")
    world.until(lambda: not store.active())
    assert statuses(store, model_id)[-1] == "inactive: its time for chatting is over."
    assert (world.stages(model_id)[-2:], store.hf_token(model_id)) == (["chat", "retire"], "hf_SECRET")

    for days, status in ((6.9, "inactive"), (0.2, "torndown")):
        world.now += days * 86_400
        world.driver().expire(Settings())
        world.tick(4, gpus=1)
        assert store.get(model_id).status == status
    assert (store.hf_token(model_id), events(store)) == (None, [("finished", model_id)])


@pytest.mark.parametrize(("gpus", "replicas", "staying"), [(0, 1, 0), (2, 1, 1), (2, 2, 0), (3, 1, 2)])
def test_only_as_many_replicas_make_way_as_the_next_submission_needs(world, store, gpus, replicas, staying):
    earlier = [submit(store), submit(store)]
    world.until(lambda: world.is_in(earlier[1], "chat"), gpus)
    late = add(store, settings=Settings(replicas=replicas))
    world.until(lambda: store.get(late).finished_at, gpus)
    assert [model_id for model_id in earlier if store.get(model_id).status == "deployed"] == earlier[
        2 - staying :
    ]


def test_a_slow_judge_does_not_keep_a_gpu_from_the_next_submission(world, store):
    first = submit(store)
    in_the_arena(world, judge_url="http://judge")
    world.script.outcomes["battles"] = None
    world.until(lambda: world.is_in(first, "battles"))
    second = submit(store)
    world.until(lambda: world.is_in(second, "deploy"))
    assert world.stages(first)[-3:] == ["battles", "retire", "battles"]


def test_a_place_in_the_queue_is_in_the_record_and_the_log_and_a_redeploy_joins_at_the_end(world, store, act):
    world.script.outcomes["sweep"] = None
    ids = [submit(store) for _ in range(4)]
    world.until(lambda: world.is_in(ids[0], "sweep"))
    assert [record(store, state).queue_position for state in store.all()] == [None, 1, 2, 3]
    assert store.log_lines([ids[3]])[-1].entry == "Waiting for a GPU, at place 3 in the queue."
    act("deactivate", ids[1])
    world.tick(5, gpus=1)
    assert (events(store), act("redeploy", ids[1])) == ([], "pending")
    assert [record(store, state).queue_position for state in store.all()] == [None, 3, 1, 2]


def test_a_model_that_underperforms_does_not_stay_for_chat(world, store):
    model_id = submit(store)
    in_the_arena(world)
    world.script.results["answer"] = retirement("underperformed", detail="it underperforms.")
    world.until(lambda: not store.active())
    assert world.stages(model_id) == [*MEASURED, "answer", "retire", "safety", "battles"]


def test_a_replica_that_is_up_for_chat_is_replaced_as_often_as_it_dies_but_gets_no_more_time(world, store):
    model_id = submit(store, settings=Settings(chat_seconds=70))
    world.script.outcomes["chat"] = [LOST] * 9
    world.until(lambda: not store.active())
    assert (store.get(model_id).status, world.stages(model_id).count("chat")) == ("inactive", 5)


def test_losing_the_whole_cluster_uses_up_no_attempts(world, store):
    model_id, world.script.outcomes["sweep"] = submit(store), None
    for _ in range(4):
        world.until(lambda: world.is_in(model_id, "sweep"))
        world.address = f"127.0.0.1:{free_port()}"
        world.driver().take_over()
    assert world.stages(model_id)[4:] == ["sweep", "deploy"] * 3 + ["sweep"]
    assert store.get(model_id).status == "pending"


def test_a_redeploy_repeats_only_what_is_missing(world, store, act):
    model_id, world.script.outcomes["sweep"] = submit(store), [Fault("broken")]
    in_the_arena(world)
    world.until(lambda: store.get(model_id).status == "failed")
    assert act("redeploy", model_id) == "pending"  # Before the driver has released anything.
    world.script.outcomes["answer"] = None
    world.until(lambda: world.is_in(model_id, "answer"))
    assert (world.stages(model_id)[5:], store.get(model_id).error) == (
        ["release", "quantize", "deploy", "sweep", "answer"],
        None,
    )

    act("deactivate", model_id)
    world.until(lambda: not store.active())
    assert world.stages(model_id)[10:] == ["retire", "safety", "battles"]
    del world.script.outcomes["answer"]
    act("redeploy", model_id)
    world.until(lambda: world.is_in(model_id, "chat"))
    assert world.stages(model_id)[13:] == ["quantize", "deploy", "answer", "safety", "battles", "chat"]

    act("deactivate", model_id)
    world.until(lambda: not store.active())
    act("redeploy", model_id)
    submit(store)  # It waits, but a redeployed one is given time to chat in.
    world.tick(30, gpus=1)
    assert (world.stages(model_id)[20:], world.is_in(model_id, "chat")) == (
        ["quantize", "deploy", "chat"],
        True,
    )
    assert [kind for kind, _ in events(store)] == ["failed", "finished", "finished", "finished"]


def test_a_replica_that_was_waiting_between_stages_is_deployed_again_on_a_new_cluster(world, store):
    first, second = submit(store), submit(store)
    in_the_arena(world)
    world.script.outcomes["battles"] = None
    world.until(lambda: world.is_in(first, "battles"), gpus=2)
    world.address = f"127.0.0.1:{free_port()}"
    world.driver().take_over()
    world.tick(4, gpus=2)
    assert [world.stages(model_id).count("deploy") for model_id in (first, second)] == [2, 2]


def test_a_redeploy_takes_the_operators_new_settings_until_it_has_figures(world, store, act):
    def restart(**settings):
        conversations = store.get(model_id).conversations
        store.open_service(
            ServiceConfig(url=None, settings=Settings(**settings), conversations=conversations)
        )

    model_id = submit(store, reward_repo=Settings().for_hardware(1).reward_repo)
    world.script.outcomes = {"stress": [Fault("too slow")], "sweep": [Fault("broken")]}
    for limit in (5, 9):
        world.until(lambda: not store.active())
        restart(latency_limit=limit, reward_repo=f"org/reward-{limit}")
        act("redeploy", model_id)
        assert (store.get(model_id).settings.latency_limit, store.get(model_id).submission.reward_repo) == (
            5,
            "org/reward-5",
        )
    world.until(lambda: not store.active())
    assert world.stages(model_id).count("preflight") == 2


def test_a_scorers_key_goes_only_to_the_url_that_it_was_given_for(store):
    def judged_at(host):
        return Settings(judge_url=f"http://{host}/v1", judge_model="m", judge_key=f"key-of-{host}")

    begun, waiting = (submit(store, settings=judged_at("old")) for _ in range(2))
    own_run = add(store, settings=judged_at("run"))
    begin(store, begun, "preflight")
    store.open_service(
        ServiceConfig(url=None, settings=judged_at("new"), conversations=store.get(begun).conversations)
    )
    keys = [store.scorer_key(store.get(model_id), "judge") for model_id in (begun, waiting, own_run)]
    assert keys == [None, "key-of-new", "key-of-run"]


def test_a_failure_stays_failed_with_its_weights_until_it_is_torn_down(world, store, act):
    with world.artifacts.create("key", {}, Names(store.id).application("model_v1")) as draft:
        (draft / "weights").write_text("w")
    model_id = submit(store, settings=Settings(artifact_retention_days=0))
    store.use_artifacts(model_id, ["key"])
    world.script.outcomes["deploy"] = [Fault("broken")]
    world.until(lambda: not store.active())
    assert (act("deactivate", model_id), bool(world.artifacts.find("key"))) == ("failed", True)
    act("teardown", model_id)
    world.until(lambda: not store.active())
    assert (store.get(model_id).status, store.get(model_id).error, world.artifacts.find("key")) == (
        "torndown",
        "broken",
        None,
    )
    assert events(store) == [("failed", model_id)]
    with pytest.raises(Conflict, match="Submit it again"):
        act("redeploy", model_id)


@pytest.mark.parametrize(("seed", "gpus"), [(0, 0), (1, 1), (2, 2)])
def test_under_random_actions_and_faults_no_gpu_is_booked_twice_and_everything_ends(
    world, store, act, seed, gpus
):
    draw = random.Random(seed)
    in_the_arena(world)
    endpoint = {"url": "http://host/v1", "model": "m", "sweep": True}
    ids = [submit(store), submit(store), add(store), submit(store, endpoint=endpoint)]
    for _ in range(120):
        model_id, chance = draw.choice(ids), draw.random()
        if chance < 0.12:
            act(
                "redeploy" if store.get(model_id).status in ("inactive", "failed") else "deactivate", model_id
            )
        elif chance < 0.17 and (running := store.get(model_id).running) and running.stage != "chat":
            world.script.outcomes[running.stage] = [draw.choice([LOST, Fault("broken")])]
        world.tick(1, gpus)
        serving_stages = ("quantize", "deploy", "stress", "sweep", "answer", "chat")
        at_work = [
            state for state in store.all()[:3] if state.running and state.running.stage in serving_stages
        ]
        assert len(at_work) <= max(gpus, 1)
    world.script.outcomes = {}
    for model_id in ids:
        act("teardown", model_id)
    world.until(lambda: not store.active(), gpus)
    assert {(state.status, holds_cluster(state), state.running) for state in store.all()} == {
        ("torndown", False, None)
    }


def test_the_webhook_hears_each_event_in_order_after_an_outage_and_its_url_stays_out_of_the_log(world, store):
    world.script.outcomes["preflight"] = [Fault("<!channel> hf_SECRET is wrong")]
    failed, good = add(store, hf_token="hf_SECRET"), add(store)
    world.until(lambda: not store.active())
    failures, bodies = [503], []

    def hook(handler):
        if failures:
            return failures.pop(), {}, {}
        bodies.append(json.loads(handler.body))
        return 200, {}, {}

    with serving(hook) as url:
        first = Webhook(store, f"{url}/HOOK-SECRET")
        first.poll()
        while "HTTP 503" not in store.log_lines([failed])[-1].entry:
            time.sleep(0.01)
        for _ in range(2):  # Two later drivers.
            Webhook(store, f"{url}/HOOK-SECRET").flush()
    assert [(body["event"], body["record"]["submission_id"]) for body in bodies] == [
        ("failed", failed),
        ("finished", good),
    ]
    assert bodies[0]["text"] == f"{failed} failed: &lt;!channel&gt; [hf_token] is wrong"
    assert "SECRET" not in repr([bodies, store.log_lines([failed, good])])
