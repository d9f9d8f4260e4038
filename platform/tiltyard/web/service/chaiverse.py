"""Chaiverse's routes, as its clients call them."""

import time
from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Request

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.templates import NAMED
from tiltyard.lifecycle.record import Record, log_entry, record, records
from tiltyard.narration import iso_time
from tiltyard.store.ballots import Ballot
from tiltyard.store.entries import Entry
from tiltyard.submissions.submission import Submission
from tiltyard.web.service.access import Developer
from tiltyard.web.service.given import REQUEST, ChatBody, DeskOf, SubmissionBody, reply_of
from tiltyard.web.service.reference import body_of

router = APIRouter(tags=["Chaiverse"])


@router.post("/models/submit", openapi_extra=body_of(Submission))
def submit(desk: DeskOf, caller: Developer, submission: SubmissionBody) -> dict[str, str]:
    """Queues a submission, and gives its `submission_id`. Without a `formatter` it gets Pygmalion's."""
    if submission.formatter is None and not submission.endpoint:
        submission = submission.model_copy(update={"formatter": NAMED["pygmalion"]})
    return {"submission_id": desk.admit(submission, caller, REQUEST)}


@router.get("/models", include_in_schema=False)
@router.get("/models/")
def statuses(desk: DeskOf, caller: Developer) -> dict[str, str]:
    """The status of each of your own submissions, by its id."""
    return desk.store.statuses(caller.name)


@router.get("/models/{submission_id}")
def show(desk: DeskOf, submission_id: str) -> Record:
    """The record, and `logs`: a list of `timestamp`, `level` and `entry`."""
    found = record(desk.store, desk.store.get(submission_id))
    return found | {"logs": [log_entry(line) for line in desk.store.log_lines([submission_id])]}


@router.post("/models/{submission_id}/chat", openapi_extra=body_of(Conversation))
async def chat(request: Request, submission_id: str, conversation: ChatBody) -> dict[str, Any]:
    """A deployed submission's reply, as `model_output`, with its `candidates` and their rewards."""
    return (await reply_of(request, submission_id, conversation)).model_dump()


@router.get("/models/{submission_id}/deactivate")
def deactivate(desk: DeskOf, caller: Developer, submission_id: str) -> dict[str, str]:
    """Frees its replica, or takes it out of the queue. Gives its `status`."""
    return desk.ask("deactivate", submission_id, caller)


@router.get("/models/{submission_id}/redeploy")
def redeploy(desk: DeskOf, caller: Developer, submission_id: str) -> dict[str, str]:
    """Queues an inactive or failed submission again. Gives its `status`."""
    return desk.ask("redeploy", submission_id, caller)


@router.get("/models/{submission_id}/teardown")
def teardown(desk: DeskOf, caller: Developer, submission_id: str) -> dict[str, str]:
    """Ends it for good, and drops its token. Gives its `status`."""
    return desk.ask("teardown", submission_id, caller)


@router.get("/leaderboard")
def leaderboard(desk: DeskOf) -> dict[str, Record]:
    """Every record by its id, with `elo_rating`, `safety_score`, `is_custom_reward` and the thumbs."""
    entries, votes_on = desk.store.all(), defaultdict(list)
    for conversations in {entry.conversations.fingerprint for entry in entries}:
        for vote in desk.store.ballots.votes(conversations):
            votes_on[vote.left_id].append(vote)
            votes_on[vote.right_id].append(vote)
    return {
        entry.id: found
        | _thumbs(votes_on[entry.id], entry.id)
        | {
            "elo_rating": found["rating"],
            "safety_score": found["family_friendly_score"],
            "reward_repo": found["reward_model"],
            "is_custom_reward": _is_custom_reward(entry, found),
        }
        for entry, found in zip(entries, records(desk.store, entries), strict=True)
    }


@router.get("/latest_leaderboard")
def latest_leaderboard(desk: DeskOf) -> dict[str, Any]:
    """The same, as `leaderboard_dict`, with a `timestamp`."""
    return {"timestamp": iso_time(time.time()), "leaderboard_dict": leaderboard(desk)}


@router.get("/feedback/{submission_id}")
def feedback(desk: DeskOf, submission_id: str) -> dict[str, Any]:
    """The blind votes that it won, as `thumbs_up`, and lost, as `thumbs_down`. `feedback` is empty."""
    entry = desk.store.get(submission_id)
    # Chaiverse's client works out typing speeds from the chats there, and fails on ones without real times.
    return {"feedback": {}, **_thumbs(desk.store.ballots.votes_on(entry.id), entry.id)}


def _is_custom_reward(entry: Entry, found: Record) -> bool:
    return found["reward_model"] not in (None, entry.settings.reward_repo)


def _thumbs(votes: list[Ballot], submission_id: str) -> dict[str, int]:
    scores = [vote.score_of(submission_id) for vote in votes]
    return {"thumbs_up": scores.count(1), "thumbs_down": scores.count(0)}
