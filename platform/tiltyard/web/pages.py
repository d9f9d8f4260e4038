"""The pages. The operator may make the `readable` ones public."""

import threading
import time
from itertools import groupby
from typing import Any, get_args

from fastapi import APIRouter, Request, Response

from tiltyard.arena.stored_scorers import stored_judges
from tiltyard.cluster.names import Names
from tiltyard.errors import InputError
from tiltyard.lifecycle.history import contestants, stages_of
from tiltyard.lifecycle.pipeline import QUANTIZE
from tiltyard.lifecycle.slots import places_in_queue
from tiltyard.results.human_votes import voters_on
from tiltyard.results.leaderboard import LeaderboardRow, leaderboard
from tiltyard.results.news import News, news_of
from tiltyard.results.record import Voters
from tiltyard.results.records import record
from tiltyard.results.report import html
from tiltyard.service.requests import Action
from tiltyard.service.voting import next_ballot
from tiltyard.store.ballots import Choice
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.generation import GenerationParams
from tiltyard.web import submit_form, tradeoff
from tiltyard.web.access import LoggedIn
from tiltyard.web.dependencies import ChatBody, FormBody, Queue, reply_of
from tiltyard.web.rendering import page, redirect
from tiltyard.web.tiltyard_routes import Offset

readable, private = APIRouter(), APIRouter()

_plotting = threading.Lock()  # matplotlib's style is global, and pages are made on several threads.


@readable.get("/")
def ranking(request: Request, queue: Queue, judge: str | None = None) -> Response:
    rows = leaderboard(queue.store, judge, False, lambda _: None)
    states = {state.id: state for state in contestants(queue.store)}
    boards = [
        _board(states, list(group), voters_on(queue.store, fingerprint))
        for fingerprint, group in groupby(rows, key=lambda row: row.conversations.fingerprint)
    ]
    judges = [one.summary() for one in stored_judges(queue.store)]
    shown = rows[0].judge.fingerprint if rows and rows[0].judge else judge
    return page(request, "leaderboard", boards=boards, judges=judges, shown=shown)


def _board(
    states: dict[str, SubmissionState], ranked: list[LeaderboardRow], people: Voters
) -> dict[str, object]:
    rows = [tradeoff.costed(row, states[row.submission_id]) for row in ranked]
    with _plotting:
        plot = tradeoff.plot(rows)
    return {"rows": rows, "states": states, "scale": html.scale_of(rows), "plot": plot, "people": people}


@readable.get("/submissions")
def submissions(request: Request, queue: Queue) -> Response:
    places = places_in_queue(queue.store.active())
    return page(request, "submissions", states=queue.store.all()[::-1], places=places)


@readable.get("/submissions/{submission_id}")
def submission(request: Request, queue: Queue, submission_id: str) -> Response:
    news, state = news_of(queue.store, submission_id, 0), queue.store.get(submission_id)
    with _plotting:
        section = html.section_of(queue.store, state, record(queue.store, state))
    links = _on_ray(state, Names(queue.store.id), queue.service_config().dashboard_url)
    return page(
        request, "submission", state=state, section=section, news=news, steps=_steps(state), on_ray=links
    )


def _on_ray(state: SubmissionState, names: Names, dashboard: str | None) -> dict[str, tuple[str, str]]:
    """Each job and the application, by name: a label, and its page in Ray's dashboard."""
    links = {}
    for attempt in state.attempts:
        if dashboard and (name := attempt.ray_name):
            if name == names.application(state.id):
                links[name] = ("Serve application", f"{dashboard}/#/serve/applications/{name}")
            elif not ((artifact := QUANTIZE.parse(attempt)) and artifact.reused):
                links[name] = (f"job {name.rpartition('.')[2]}", f"{dashboard}/#/jobs/{name}")
    return links


def _steps(state: SubmissionState) -> list[tuple[str, str]]:
    """Each stage with how it last went, and those that are still to come."""
    outcomes = {attempt.stage: attempt.outcome for attempt in state.attempts}
    is_over = state.finished_at or state.error
    coming = [] if is_over else [stage.name for stage in stages_of(state) if stage.name not in outcomes]
    return [*outcomes.items(), *((stage, "ahead") for stage in coming)]


@readable.get("/submissions/{submission_id}/news")
def news(queue: Queue, submission_id: str, after: Offset = 0) -> News:
    return news_of(queue.store, submission_id, after)


@private.post("/submissions/{submission_id}/{action}")
def change(request: Request, queue: Queue, caller: LoggedIn, submission_id: str, action: Action) -> Response:
    queue.ask(action, submission_id, caller)
    return redirect(request, f"/submissions/{submission_id}")


@private.get("/submit")
def submit_page(request: Request, queue: Queue, like: str | None = None) -> Response:
    return page(
        request,
        "submit",
        like=like,
        values=submit_form.filled_in(queue.store.get(like)) if like else {},
        formatters=submit_form.FORMATTERS,
        defaults=GenerationParams(),
        settings=queue.service_config().settings,
    )


@private.post("/submit")
def submit(queue: Queue, caller: LoggedIn, given: FormBody) -> dict[str, str]:
    """The page's script posts here and shows any error, so that no token is ever sent back in a page."""
    return {"submission_id": queue.admit(submit_form.read_form(given), caller, submit_form.FORM)}


@private.get("/chat")
def chat_page(request: Request, queue: Queue, model: str | None = None) -> Response:
    served = [state for state in reversed(queue.store.deployed()) if state.submission.has_weights]
    return page(request, "chat", served=served, chosen=model and queue.for_chat(model).id)


@private.post("/chat/{submission_id}")
async def chat(request: Request, submission_id: str, conversation: ChatBody) -> dict[str, Any]:
    started = time.monotonic()
    reply = await reply_of(request, submission_id, conversation)
    return reply.model_dump() | {"seconds": time.monotonic() - started}


@private.get("/vote")
def ballot(request: Request, queue: Queue, caller: LoggedIn) -> Response:
    store = queue.store
    cast = sum(one.score is not None for one in store.ballots.shown_to(caller.name))
    if not (shown := next_ballot(store, caller.name)):
        return page(request, "vote", ballot=None, cast=cast)
    prompt = shown.prompt
    conversation = store.requests_of([prompt])[prompt]
    replies = [store.arena.replies(one)[prompt] for one in (shown.left_id, shown.right_id)]
    return page(request, "vote", ballot=shown.id, cast=cast, conversation=conversation, replies=replies)


@private.post("/vote")
def vote(request: Request, queue: Queue, caller: LoggedIn, given: FormBody) -> Response:
    choices: tuple[Choice, ...] = get_args(Choice)
    if not (choice := next((one for one in choices if one == given.get("choice")), None)):
        raise InputError(f"The choice must be one of {', '.join(choices)}.")
    queue.store.ballots.cast(given.get("ballot", ""), caller.name, choice)
    return redirect(request, "/vote")
