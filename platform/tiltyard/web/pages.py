"""The HTML pages. The operator may make those of the `readable` router public."""

import threading
import time
from itertools import groupby
from typing import get_args

from fastapi import APIRouter, Request, Response
from pydantic import JsonValue

from tiltyard.arena.stored_scorers import stored_judges
from tiltyard.cluster.names import Names
from tiltyard.errors import InputError
from tiltyard.lifecycle.history import contestants, stage_of, stages_of
from tiltyard.lifecycle.pipeline import CHAT, QUANTIZE
from tiltyard.lifecycle.slots import places_in_queue
from tiltyard.results.human_votes import voters_on
from tiltyard.results.leaderboard import leaderboard
from tiltyard.results.news import news_of
from tiltyard.results.records import record
from tiltyard.results.report import html
from tiltyard.service.requests import Action
from tiltyard.service.voting import next_ballot
from tiltyard.store.ballots import Choice
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.generation import GenerationParams
from tiltyard.web import cost_plot, submit_form, tiltyard_routes
from tiltyard.web.access import LoggedIn
from tiltyard.web.dependencies import ChatBody, FormBody, Queue, reply_of
from tiltyard.web.rendering import page, redirect

readable, private = APIRouter(), APIRouter()

_PLOT_LOCK = threading.Lock()  # matplotlib's style is global, and pages are made on several threads.


@readable.get("/")
def leaderboard_page(request: Request, queue: Queue, judge: str | None = None) -> Response:
    rows = leaderboard(queue.store, judge, False, lambda _: None)
    states = {state.id: state for state in contestants(queue.store)}
    boards = []  # One for each set of conversations.
    for fingerprint, group in groupby(rows, key=lambda row: row.conversations.fingerprint):
        costed = [cost_plot.with_costs(row, states[row.submission_id]) for row in group]
        with _PLOT_LOCK:
            plot = cost_plot.plot(costed)
        voters = voters_on(queue.store, fingerprint)
        boards.append({"rows": costed, "scale": html.scale_of(costed), "plot": plot, "voters": voters})
    judges = [scorer.summary() for scorer in stored_judges(queue.store)]
    selected = rows[0].judge.fingerprint if rows and rows[0].judge else judge
    return page(request, "leaderboard", boards=boards, states=states, judges=judges, selected=selected)


@readable.get("/submissions")
def submissions_page(request: Request, queue: Queue) -> Response:
    places = places_in_queue(queue.store.active())
    return page(request, "submissions", states=queue.store.all()[::-1], places=places, chat=CHAT)


@readable.get("/submissions/{submission_id}")
def submission_page(request: Request, queue: Queue, submission_id: str) -> Response:
    progress, state = news_of(queue.store, submission_id, 0), queue.store.get(submission_id)
    with _PLOT_LOCK:
        section = html.section_of(queue.store, state, record(queue.store, state))
    links = _ray_links(state, Names(queue.store.id), queue.service_config().dashboard_url)
    steps = _stage_outcomes(state)
    return page(
        request, "submission", state=state, section=section, progress=progress, steps=steps, ray_links=links
    )


def _ray_links(state: SubmissionState, names: Names, dashboard: str | None) -> dict[str, tuple[str, str]]:
    """A label and a URL in Ray's dashboard for each job and the application, by its name in Ray."""
    links = {}
    for attempt in state.attempts:
        if dashboard and (name := attempt.ray_name) and not stage_of(attempt).scorer:
            if name == names.application(state.id):
                links[name] = ("Serve application", f"{dashboard}/#/serve/applications/{name}")
            elif not ((artifact := QUANTIZE.parse(attempt)) and artifact.reused):
                links[name] = (f"job {name.rpartition('.')[2]}", f"{dashboard}/#/jobs/{name}")
    return links


def _stage_outcomes(state: SubmissionState) -> list[tuple[str, str]]:
    """Each stage's name with its last outcome, which is `ahead` for a stage that is still to come."""
    outcomes = {attempt.stage: attempt.outcome for attempt in state.attempts}
    is_over = state.finished_at or state.error
    coming = [] if is_over else [stage.name for stage in stages_of(state) if stage.name not in outcomes]
    return [*outcomes.items(), *((stage, "ahead") for stage in coming)]


readable.add_api_route("/submissions/{submission_id}/news", tiltyard_routes.news)


@private.post("/submissions/{submission_id}/{action}")
def act(request: Request, queue: Queue, caller: LoggedIn, submission_id: str, action: Action) -> Response:
    queue.request_action(action, submission_id, caller)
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
def submit(queue: Queue, caller: LoggedIn, form: FormBody) -> dict[str, str]:
    """Takes the form from the page's script, which shows any error, so no token is sent back in a page."""
    return {"submission_id": queue.admit(submit_form.read_form(form), caller, submit_form.FORM)}


@private.get("/chat")
def chat_page(request: Request, queue: Queue, model: str | None = None) -> Response:
    served = [state for state in reversed(queue.store.deployed()) if state.submission.has_weights]
    return page(request, "chat", served=served, chosen=model and queue.for_chat(model).id)


@private.post("/chat/{submission_id}")
async def chat(request: Request, submission_id: str, conversation: ChatBody) -> dict[str, JsonValue]:
    started = time.monotonic()
    reply = await reply_of(request, submission_id, conversation)
    return reply.model_dump(mode="json") | {"seconds": time.monotonic() - started}


@private.get("/vote")
def vote_page(request: Request, queue: Queue, caller: LoggedIn) -> Response:
    store = queue.store
    cast = sum(ballot.score is not None for ballot in store.ballots.shown_to(caller.name))
    if not (ballot := next_ballot(store, caller.name)):
        return page(request, "vote", ballot=None, cast=cast)
    conversation = store.conversations_up_to([ballot.prompt])[ballot.prompt]
    replies = [store.arena.replies(side)[ballot.prompt] for side in (ballot.left_id, ballot.right_id)]
    return page(request, "vote", ballot=ballot.id, cast=cast, conversation=conversation, replies=replies)


@private.post("/vote")
def vote(request: Request, queue: Queue, caller: LoggedIn, form: FormBody) -> Response:
    choices: tuple[Choice, ...] = get_args(Choice)
    if (choice := form.get("choice")) not in choices:
        raise InputError(f"The choice must be one of {', '.join(choices)}.")
    queue.store.ballots.cast(form.get("ballot", ""), caller.name, choice)
    return redirect(request, "/vote")
