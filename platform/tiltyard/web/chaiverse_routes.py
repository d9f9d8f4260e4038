"""Chaiverse's routes, as its clients call them."""

import time
from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Request

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.templates import PRESETS
from tiltyard.progress import iso_time
from tiltyard.results.news import log_entries
from tiltyard.results.record import Record
from tiltyard.results.records import record, records
from tiltyard.store.ballots import Ballot
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.served_model import ServedModel
from tiltyard.web.access import Developer
from tiltyard.web.dependencies import REQUEST, ChatBody, Queue, SubmissionBody, reply_of
from tiltyard.web.openapi import CHAT_EXAMPLE, SUBMISSION_EXAMPLE, body_of

router = APIRouter(tags=["Chaiverse"])


@router.post("/models/submit", openapi_extra=body_of(ServedModel, SUBMISSION_EXAMPLE))
def submit(queue: Queue, caller: Developer, submission: SubmissionBody) -> dict[str, str]:
    """Queues a submission, and gives its `submission_id`. Without a `formatter` it gets Pygmalion's."""
    if isinstance(submission, ServedModel) and submission.formatter is None:
        submission = submission.model_copy(update={"formatter": PRESETS["pygmalion"]})
    return {"submission_id": queue.admit(submission, caller, REQUEST)}


@router.get("/models", include_in_schema=False)
@router.get("/models/")
def statuses(queue: Queue, caller: Developer) -> dict[str, str]:
    """The status of each of your own submissions, by its id."""
    return queue.store.statuses(caller.name)


@router.get("/models/{submission_id}")
def show(queue: Queue, submission_id: str) -> dict[str, Any]:
    """The record, and `logs`: a list of `timestamp`, `level` and `entry`."""
    found = record(queue.store, queue.store.get(submission_id))
    return found.model_dump(mode="json") | {"logs": log_entries(queue.store, submission_id)}


@router.post("/models/{submission_id}/chat", openapi_extra=body_of(Conversation, CHAT_EXAMPLE))
async def chat(request: Request, submission_id: str, conversation: ChatBody) -> dict[str, Any]:
    """A deployed submission's reply, as `model_output`, with its `candidates` and their rewards."""
    return (await reply_of(request, submission_id, conversation)).model_dump()


@router.get("/models/{submission_id}/deactivate")
def deactivate(queue: Queue, caller: Developer, submission_id: str) -> dict[str, str]:
    """Frees its replica, or takes it out of the queue. Gives its `status`."""
    return queue.ask("deactivate", submission_id, caller)


@router.get("/models/{submission_id}/redeploy")
def redeploy(queue: Queue, caller: Developer, submission_id: str) -> dict[str, str]:
    """Queues an inactive or failed submission again. Gives its `status`."""
    return queue.ask("redeploy", submission_id, caller)


@router.get("/models/{submission_id}/teardown")
def teardown(queue: Queue, caller: Developer, submission_id: str) -> dict[str, str]:
    """Ends it for good, and drops its token. Gives its `status`."""
    return queue.ask("teardown", submission_id, caller)


@router.get("/leaderboard")
def leaderboard(queue: Queue) -> dict[str, dict[str, Any]]:
    """Every record by its id, with `elo_rating`, `safety_score`, `is_custom_reward` and the thumbs."""
    states, votes_on = queue.store.all(), defaultdict(list)
    for conversations in {state.conversations.fingerprint for state in states}:
        for vote in queue.store.ballots.votes(conversations):
            votes_on[vote.left_id].append(vote)
            votes_on[vote.right_id].append(vote)
    return {
        state.id: found.model_dump(mode="json")
        | _thumbs(votes_on[state.id], state.id)
        | {
            "elo_rating": found.rating,
            "safety_score": found.family_friendly_score,
            "reward_repo": found.reward_model,
            "is_custom_reward": _is_custom_reward(state, found),
        }
        for state, found in zip(states, records(queue.store, states), strict=True)
    }


@router.get("/latest_leaderboard")
def latest_leaderboard(queue: Queue) -> dict[str, Any]:
    """The same, as `leaderboard_dict`, with a `timestamp`."""
    return {"timestamp": iso_time(time.time()), "leaderboard_dict": leaderboard(queue)}


@router.get("/feedback/{submission_id}")
def feedback(queue: Queue, submission_id: str) -> dict[str, Any]:
    """The blind votes that it won, as `thumbs_up`, and lost, as `thumbs_down`. `feedback` is empty."""
    state = queue.store.get(submission_id)
    # Chaiverse's client works out typing speeds from the chats there, and fails on ones without real times.
    return {"feedback": {}, **_thumbs(queue.store.ballots.votes_on(state.id), state.id)}


def _is_custom_reward(state: SubmissionState, found: Record) -> bool:
    return found.reward_model not in (None, state.settings.reward_repo)


def _thumbs(votes: list[Ballot], submission_id: str) -> dict[str, int]:
    scores = [vote.score_of(submission_id) for vote in votes]
    return {"thumbs_up": scores.count(1), "thumbs_down": scores.count(0)}
