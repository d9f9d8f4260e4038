"""Submissions that have answered the arena, with replies and speeds that the test chooses."""

from functools import cache

from support.attempts import attempted
from tiltyard.arena.prompts import PROVOKING_FILE, arena_prompts
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.endpoints.completion import Completion
from tiltyard.lifecycle.stage_results import ArenaPlan
from tiltyard.settings.operator import Settings
from tiltyard.store import tables
from tiltyard.store.arena import _check_row, _reply_row
from tiltyard.store.lineup import Lineup
from tiltyard.submissions.endpoint_model import EndpointModel


def chats(count):
    return [
        Conversation(
            tags=["odd" if n % 2 else "even"], chat_history=[{"sender": "user", "message": f"Question {n}"}]
        )
        for n in range(count)
    ]


def levels(seconds, error=0.02, requests=100):
    """The sweep of a server that takes `seconds` for each request, one at a time."""
    same = {"throughput": 1 / seconds, "latency_p50": 1, "latency_p90": 1, "latency_p99": 1, "failed": 0}
    rows = [{"batch_size": n, "latency_mean": n * seconds, "succeeded": requests, **same} for n in (1, 100)]
    for row in rows:
        figures = ("throughput", "latency_mean")
        row["intervals"] = {name: (row[name] * (1 - error), row[name] * (1 + error)) for name in figures}
    return rows


@cache
def _provoking_chats():
    return read_conversations(PROVOKING_FILE)


def add_replies(store, submission_id, replies):
    """Stores the replies, by prompt, in one transaction. Each is a text or a whole `Reply`."""
    rows = []
    for prompt, reply in replies.items():
        whole = Completion(reply, 1, 1, False).as_reply(submission_id) if isinstance(reply, str) else reply
        rows.append(_reply_row(submission_id, prompt, whole))
    store.arena._add(tables.replies, rows)


def add_safety_checks(store, submission_id, scorer, checks):
    """Stores the checks in one transaction. `scorer` is a fingerprint."""
    store.arena._add(tables.safety_checks, [_check_row(submission_id, scorer, check) for check in checks])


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
    """Stores a finished endpoint. `reply(position)` is a text, a whole `Reply`, or None for a refusal."""
    endpoint = {"url": "http://127.0.0.1:1/v1", "model": name, "sweep": True, "cost_per_1000_replies": cost}
    settings = Settings(arena_prompts=len(conversations), provoking_prompts=12).for_hardware(1)
    ordinary = store.add_conversations(set_name, conversations)
    provoking = store.add_conversations("provoking", _provoking_chats())
    (submission_id,) = store.add(
        Lineup.of([EndpointModel(endpoint=endpoint, **fields)]), settings, ordinary, "dev"
    )
    prompts = arena_prompts(conversations, ordinary.fingerprint)[: len(conversations)]
    replies = {prompt.id: reply(prompt.id.position) for prompt in prompts}
    replies |= {
        prompt.id: provoked for prompt in arena_prompts(_provoking_chats(), provoking.fingerprint)[:12]
    }
    refused = [replies.pop(prompt) for prompt, text in list(replies.items()) if text is None]
    add_replies(store, submission_id, replies)
    results = {
        "preflight": {
            "arena": ArenaPlan(judge=None, safety=None, provoking=provoking.fingerprint).model_dump()
        },
        "sweep": {"latencies": levels(seconds)},
        "answer": {"reason": reason, "detail": "", "replies": len(replies), "refused": len(refused)},
    }
    for stage, result in results.items():
        attempted(store, submission_id, stage, result)
    store.finish(store.get(submission_id))
    return submission_id


def scorers_at(url, model="judge"):
    settings = {"JUDGE_URL": url, "JUDGE_MODEL": model, "SAFETY_URL": url, "SAFETY_MODEL": "guard"}
    return {f"TILTYARD_{name}": value for name, value in settings.items()}
