"""Endpoints and logs, in a process that ends if it imports Ray, torch or transformers."""

import json
from types import SimpleNamespace

import pytest

import tiltyard
from support.arena import add_replies
from support.attempts import attempted
from support.commands import ROOT, arena_settings, log_text, stages, write_endpoint
from support.history import add
from support.servers import openai, prefers, serving
from support.world import planned, retirement
from tiltyard.arena.prompts import stored_prompts
from tiltyard.chat.conversation import Conversation
from tiltyard.settings.operator import Settings
from tiltyard.store.lineup import Lineup
from tiltyard.store.statuses import Status

CHATS = [
    Conversation(
        chat_history=[{"sender": "user", "message": f"Question {n}"}, {"sender": "Bot", "message": "Plain."}]
    )
    for n in range(6)
]


def left_deployed(store, conversations):
    """A served model whose driver was killed after it had answered half of the prompts."""
    model = store.get(add(store, "org/queued")).submission.model_copy(update={"model_repo": "org/served"})
    (one,) = store.add(Lineup.of([model]), Settings().for_hardware(0), conversations, "dev")
    attempted(store, one, "preflight", planned(None))
    store.set_status(store.get(one), Status.DEPLOYED, "scripted.")
    attempted(store, one, "answer", retirement(replies=3))
    prompts = stored_prompts(store, conversations.fingerprint)[:3]
    add_replies(store, one, {prompt.id: "Plain." for prompt in prompts})
    return one


@pytest.fixture(scope="module")
def life(python, store, folder):
    life = SimpleNamespace(events=[])
    (chats := folder / "chats.jsonl").write_text("\n".join(chat.model_dump_json() for chat in CHATS))
    (log := folder / "log.json").write_text('{"replies": "logged"}')
    life.served = left_deployed(store, store.add_conversations(chats.name, CHATS))
    life.left = store.active()

    def webhook(handler):
        life.events.append(json.loads(handler.body))
        return 200, {}, {}

    with openai(prefers("good")) as scorers, openai(lambda _: "good") as model, serving(webhook) as hook:
        new = write_endpoint(folder / "new.json", model.url, "new", requests_per_second=1000)
        # Something listens at RAY_ADDRESS, as a cluster would.
        env = {"RAY_ADDRESS": model.url.split("/")[2], "TILTYARD_WEBHOOK_URL": hook}
        options = {"conversations": str(chats), "baseline": life.served, "out": str(folder / "out")}
        script = (
            f"import sys; sys.path.append({str(ROOT / 'tests')!r}); import support.without_ray, tiltyard; "
            f"tiltyard.run({[str(log), str(new)]}, **{options})"
        )
        python("-c", script, env=arena_settings(scorers, 6) | env).finish()
    return life


def test_an_endpoint_and_a_log_go_through_the_arena_to_a_report(life, folder):
    records = json.loads((folder / "out" / "records.json").read_text())
    whole = [
        (stage, "done") for stage in ("preflight", "baseline", "answer", "safety", "battles", "teardown")
    ]
    assert [stages(record) for record in records] == [whole, whole]
    assert "new_v1" in (folder / "out" / "report.html").read_text()


def test_a_deployed_baseline_out_of_reach_is_met_on_its_stored_replies_with_a_warning(life):
    assert f"{life.served} cannot be asked any more: That takes a Ray cluster" in log_text("new_v1")
    assert (tiltyard.show("new_v1")["num_battles"], tiltyard.show("new_v1")["win_ratio"]) == (3, 1)


def test_unfinished_work_that_needs_a_cluster_is_left_as_it_was(life, store):
    assert store.active() == life.left


def test_the_webhook_hears_of_each_submission(life):
    heard = sorted((event["submission_id"], event["event"]) for event in life.events)
    assert heard == [("logged_v1", "finished"), ("new_v1", "finished")]
