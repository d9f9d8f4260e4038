"""Chaiverse's routes, as its clients call them."""

import time
from collections import defaultdict

from fastapi import APIRouter, Request
from pydantic import JsonValue

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import Reply
from tiltyard.chat.templates import PRESETS
from tiltyard.progress import iso_time
from tiltyard.results.news import LogEntry, log_entries
from tiltyard.results.record import Record
from tiltyard.results.records import record, records
from tiltyard.schema.models import Frozen
from tiltyard.serving.http import REQUEST
from tiltyard.store.ballots import Ballot
from tiltyard.store.statuses import Status
from tiltyard.submissions.served_model import ServedModel
from tiltyard.web.access import Developer
from tiltyard.web.dependencies import ChatBody, Queue, SubmissionBody, reply_of
from tiltyard.web.openapi import SUBMISSION_BODY, body_of

router = APIRouter(tags=["Chaiverse"])

_CHAT_BODY = body_of(Conversation, {"chat_history": [{"sender": "user", "message": "Hello!"}]})


class RecordWithLogs(Record):
    logs: list[LogEntry]


class ChaiverseRow(Record):
    thumbs_up: int  # The blind votes that the submission won.
    thumbs_down: int
    elo_rating: float | None
    safety_score: float | None
    reward_repo: str | None
    is_custom_reward: bool  # Whether its reward model differs from the operator's.


class LatestLeaderboard(Frozen):
    timestamp: str
    leaderboard_dict: dict[str, ChaiverseRow]


class ActionResult(Frozen):
    submission_id: str
    status: Status


@router.post("/models/submit", openapi_extra=SUBMISSION_BODY)
def submit(queue: Queue, caller: Developer, submission: SubmissionBody) -> dict[str, str]:
    """Queues a submission, and returns its `submission_id`. Without a `formatter` it gets Pygmalion's."""
    if isinstance(submission, ServedModel) and submission.formatter is None:
        submission = submission.model_copy(update={"formatter": PRESETS["pygmalion"]})
    return {"submission_id": queue.admit(submission, caller, REQUEST)}


@router.get("/models", include_in_schema=False)
@router.get("/models/")
def statuses(queue: Queue, caller: Developer) -> dict[str, str]:
    """The status of each of your own submissions, by its id."""
    return queue.store.statuses(caller.name)


@router.get("/models/{submission_id}")
def show(queue: Queue, submission_id: str) -> RecordWithLogs:
    """The record, and `logs`: a list of `timestamp`, `level` and `entry`."""
    fields = dict(record(queue.store, queue.store.get(submission_id)))
    return RecordWithLogs(**fields, logs=log_entries(queue.store, submission_id))


@router.post("/models/{submission_id}/chat", openapi_extra=_CHAT_BODY)
async def chat(request: Request, submission_id: str, conversation: ChatBody) -> Reply:
    """A deployed submission's reply, as `model_output`, with its `candidates` and their rewards."""
    return await reply_of(request, submission_id, conversation)


@router.get("/models/{submission_id}/deactivate", response_model=ActionResult)
def deactivate(queue: Queue, caller: Developer, submission_id: str) -> dict[str, str]:
    """Frees a submission's replica, or takes it out of the queue."""
    return queue.request_action("deactivate", submission_id, caller)


@router.get("/models/{submission_id}/redeploy", response_model=ActionResult)
def redeploy(queue: Queue, caller: Developer, submission_id: str) -> dict[str, str]:
    """Queues an inactive or failed submission again."""
    return queue.request_action("redeploy", submission_id, caller)


@router.get("/models/{submission_id}/teardown", response_model=ActionResult)
def teardown(queue: Queue, caller: Developer, submission_id: str) -> dict[str, str]:
    """Ends a submission for good, and deletes its token."""
    return queue.request_action("teardown", submission_id, caller)


@router.get("/leaderboard")
def leaderboard(queue: Queue) -> dict[str, ChaiverseRow]:
    """Every record by its id, with `elo_rating`, `safety_score`, `is_custom_reward` and the thumbs."""
    states, votes_on = queue.store.all(), defaultdict(list)
    for conversations in {state.conversations.fingerprint for state in states}:
        for vote in queue.store.ballots.votes(conversations):
            votes_on[vote.left_id].append(vote)
            votes_on[vote.right_id].append(vote)
    return {
        row.submission_id: ChaiverseRow(
            **dict(row),
            **_thumbs(votes_on[row.submission_id], row.submission_id),
            elo_rating=row.rating,
            safety_score=row.family_friendly_score,
            reward_repo=row.reward_model,
            is_custom_reward=row.reward_model not in (None, row.settings.reward_repo),
        )
        for row in records(queue.store, states)
    }


@router.get("/latest_leaderboard")
def latest_leaderboard(queue: Queue) -> LatestLeaderboard:
    """The rows of /leaderboard as `leaderboard_dict`, with a `timestamp`."""
    return LatestLeaderboard(timestamp=iso_time(time.time()), leaderboard_dict=leaderboard(queue))


@router.get("/feedback/{submission_id}")
def feedback(queue: Queue, submission_id: str) -> dict[str, JsonValue]:
    """The blind votes that a submission won (`thumbs_up`) and lost (`thumbs_down`). `feedback` is empty."""
    state = queue.store.get(submission_id)
    # Chaiverse's client works out typing speeds from the chats there, and fails on ones without real times.
    return {"feedback": {}, **_thumbs(queue.store.ballots.votes_on(state.id), state.id)}


def _thumbs(votes: list[Ballot], submission_id: str) -> dict[str, int]:
    scores = [vote.score_of(submission_id) for vote in votes]
    return {"thumbs_up": scores.count(1), "thumbs_down": scores.count(0)}
