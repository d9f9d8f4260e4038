"""Stores with a past, written through the store's own methods."""

from support.attempts import attempted
from tiltyard.artifacts.local import LocalArtifactStore
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.lifecycle.preflight.planning import preflight
from tiltyard.load.results import Totals
from tiltyard.load.statistics import stress_round, summarize_level
from tiltyard.load.timing import Timing
from tiltyard.settings.operator import Settings
from tiltyard.store.lineup import Lineup
from tiltyard.store.statuses import Status
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.served_model import ServedModel


def add(store, repo="org/model", settings=None, origin="run", **fields):
    traffic = store.add_conversations("starter", read_conversations()[:2])
    submission = (EndpointModel if "endpoint" in fields else ServedModel)(model_repo=repo, **fields)
    return store.add(Lineup.of([submission]), settings or Settings(), traffic, "dev", origin)[0]


def finished(store, home, model, reward, reply="Hello", quality=None, settings=None, chats=None, **fields):
    """Stores a torn-down submission with known timings: 1 s at batch size 1, 3 s at 5, a limit of 2 s."""
    from support.quantizing import converted  # It imports torch, which takes seconds.

    settings = (settings or Settings()).for_hardware(0)
    fields = {"reward_repo": str(reward), "quantization": "none", "latency_limit": 2} | fields
    submission_id = add(store, str(model), settings, **fields)
    plan = preflight(
        store.get(submission_id).submission,
        settings,
        lambda line: store.log(submission_id, line),
        None,
        chats,
    )
    for recipe in plan.recipes:
        with LocalArtifactStore(home / "artifacts").create(recipe.key, {}, submission_id) as draft:
            converted(recipe, draft)
    slow, fast = _timings(5, 3.0, reply), _timings(1, 1.0, reply)
    levels = [summarize_level(fast).model_dump(), summarize_level(slow).model_dump()]
    results = {
        "preflight": (plan, []),
        "quantize": ({"key": plan.model.key, "size_bytes": 10**6, "reused": False, "quality": quality}, []),
        "deploy": ({"cpu": "A CPU", "cpu_threads": 2, "gpu_counts": {}, "limits": {"requests": 16}}, []),
        "stress": ({"rounds": [stress_round([1.0], 0, 2).model_dump()], "totals": Totals.of(fast)}, fast),
        "sweep": ({"latencies": levels, "totals": Totals.of(fast + slow)}, fast + slow),
    }
    for stage, (result, timings) in results.items():
        attempted(store, submission_id, stage, result, timings)
    for status in (Status.DEPLOYED, Status.INACTIVE, Status.TORNDOWN):
        store.set_status(store.get(submission_id), status, "scripted.")
    store.finish(store.get(submission_id))
    return submission_id


def _timings(batch_size, latency, reply):
    """Only lane 0 has its input cut, and only lane 1 an empty reply."""
    same = {"round": 1, "batch_size": batch_size, "phase": "measured", "started_at": 0, "latency": latency}
    return [
        Timing(
            **same,
            lane=lane,
            last_message=f"Question {lane}",
            reply="" if lane == 1 else reply,
            input_tokens=100,
            output_tokens=10,
            input_cut=lane == 0,
            reply_capped=False,
        )
        for lane in range(batch_size)
    ]
