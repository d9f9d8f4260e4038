"""Submissions that have answered the arena, with replies and speeds that the test chooses."""

from support.attempts import attempted
from tiltyard.arena.prompts import PROVOKING_FILE, arena_prompts
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.endpoints.completion import Completion
from tiltyard.lifecycle.stage_results import ArenaPlan
from tiltyard.settings.operator import Settings
from tiltyard.submissions.endpoint_model import EndpointModel


def chats(count):
    return [
        Conversation(
            tags=["odd" if n % 2 else "even"], chat_history=[{"sender": "user", "message": f"Question {n}"}]
        )
        for n in range(count)
    ]


def levels(seconds, error=0.02, requests=100):
    """A server that takes this long for each request, one at a time."""
    same = {"throughput": 1 / seconds, "latency_p50": 1, "latency_p90": 1, "latency_p99": 1, "failed": 0}
    rows = [{"batch_size": n, "latency_mean": n * seconds, "succeeded": requests, **same} for n in (1, 100)]
    for row in rows:
        figures = ("throughput", "latency_mean")
        row["intervals"] = {name: (row[name] * (1 - error), row[name] * (1 + error)) for name in figures}
    return rows


def answered(
    store,
    name,
    reply,
    conversations,
    provoked="good",
    seconds=0.1,
    cost=1.0,
    set_name="chats.jsonl",
    reason="replies_stored",
    **fields,
):
    """`reply(position)` gives a text, a whole Reply, or None for a refusal. It is an endpoint."""
    endpoint = {"url": "http://127.0.0.1:1/v1", "model": name, "sweep": True, "cost_per_1000_replies": cost}
    settings = Settings(arena_prompts=len(conversations), provoking_prompts=12).for_hardware(1)
    ordinary = store.add_conversations(set_name, conversations)
    provoking = store.add_conversations("provoking", read_conversations(PROVOKING_FILE))
    (one,) = store.add([EndpointModel(endpoint=endpoint, **fields)], settings, ordinary, "dev")
    prompts = arena_prompts(conversations, ordinary.fingerprint, len(conversations))
    replies = {prompt.id: reply(prompt.id.position) for prompt in prompts}
    replies |= {
        p.id: provoked for p in arena_prompts(read_conversations(PROVOKING_FILE), provoking.fingerprint, 12)
    }
    refused = [replies.pop(prompt) for prompt, given in list(replies.items()) if given is None]
    for prompt, given in replies.items():
        store.arena.add_reply(
            one, prompt, Completion(given, 1, 1, False).as_reply(one) if isinstance(given, str) else given
        )
    results = {
        "preflight": {
            "arena": ArenaPlan(judge=None, safety=None, provoking=provoking.fingerprint).model_dump()
        },
        "sweep": {"latencies": levels(seconds)},
        "answer": {"reason": reason, "detail": "", "replies": len(replies), "refused": len(refused)},
    }
    for stage, result in results.items():
        attempted(store, one, stage, result)
    store.finish(store.get(one))
    return one


def scorers_at(url, model="judge"):
    settings = {"JUDGE_URL": url, "JUDGE_MODEL": model, "SAFETY_URL": url, "SAFETY_MODEL": "guard"}
    return {f"TILTYARD_{name}": value for name, value in settings.items()}
