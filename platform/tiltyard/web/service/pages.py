"""The pages. The operator may make the `readable` ones public."""

import threading
import time
from itertools import groupby
from typing import Any, get_args

from fastapi import APIRouter, Request, Response

from tiltyard.errors import InputError
from tiltyard.lifecycle.desk import Action
from tiltyard.lifecycle.leaderboard import leaderboard
from tiltyard.lifecycle.people import next_ballot, tally
from tiltyard.lifecycle.record import Record, record
from tiltyard.lifecycle.slots import places_in_queue
from tiltyard.lifecycle.steps import MEASUREMENTS, stages_of
from tiltyard.store.ballots import Choice
from tiltyard.store.entries import Entry
from tiltyard.submissions.generation import GenerationParams
from tiltyard.web import report, tradeoff
from tiltyard.web.service import form
from tiltyard.web.service.access import LoggedIn
from tiltyard.web.service.given import ChatBody, DeskOf, FormBody, reply_of
from tiltyard.web.service.rendering import page, redirect
from tiltyard.web.service.routes import Count

readable, private = APIRouter(), APIRouter()

_plotting = threading.Lock()  # matplotlib's style is global, and pages are made on several threads.


@readable.get("/")
def ranking(request: Request, desk: DeskOf, judge: str | None = None) -> Response:
    rows = leaderboard(desk.store, judge, False, lambda _: None)
    entries = {entry.id: entry for entry in desk.store.contestants()}
    boards = [
        _board(entries, list(group), tally(desk.store, fingerprint))
        for fingerprint, group in groupby(rows, key=lambda row: row["conversations"]["fingerprint"])
    ]
    judges = [one.summary() for one in desk.store.arena.judges()]
    shown = rows[0]["judge"]["fingerprint"] if rows and rows[0]["judge"] else judge
    return page(request, "leaderboard", boards=boards, judges=judges, shown=shown)


def _board(entries: dict[str, Entry], rows: list[Record], people: dict[str, Any]) -> dict[str, Any]:
    rows = [row | tradeoff.figures(entries[row["submission_id"]]) for row in rows]
    with _plotting:
        plot = tradeoff.plot(rows)
    return {"rows": rows, "entries": entries, "scale": report.scale_of(rows), "plot": plot, "people": people}


@readable.get("/submissions")
def submissions(request: Request, desk: DeskOf) -> Response:
    places = places_in_queue(desk.store.unsettled())
    return page(request, "submissions", entries=desk.store.all()[::-1], places=places)


@readable.get("/submissions/{submission_id}")
def submission(request: Request, desk: DeskOf, submission_id: str) -> Response:
    news, entry = desk.news(submission_id, 0), desk.store.get(submission_id)
    with _plotting:
        section = report.section_of(desk.store, entry, record(desk.store, entry))
    links = _on_ray(entry, desk.terms().dashboard_url)
    return page(
        request, "submission", entry=entry, section=section, news=news, steps=_steps(entry), on_ray=links
    )


def _on_ray(entry: Entry, dashboard: str | None) -> dict[str, tuple[str, str]]:
    """Each job and the application, by name: a label, and its page in Ray's dashboard."""
    links = {}
    for attempt in entry.attempts:
        if dashboard and (name := attempt.ray_name):
            if attempt.stage in ("quantize", *MEASUREMENTS) and not attempt.result.get("reused"):
                links[name] = (f"job {name.rpartition('.')[2]}", f"{dashboard}/#/jobs/{name}")
            elif attempt.stage == "deploy":
                links[name] = ("Serve application", f"{dashboard}/#/serve/applications/{name}")
    return links


def _steps(entry: Entry) -> list[tuple[str, str]]:
    """Each stage with how it last went, and those that are still to come."""
    outcomes = {attempt.stage: attempt.outcome for attempt in entry.attempts}
    is_over = entry.settled_at or entry.error
    coming = [] if is_over else [stage for stage in stages_of(entry) if stage not in outcomes]
    return [*outcomes.items(), *((stage, "ahead") for stage in coming)]


@readable.get("/submissions/{submission_id}/news")
def news(desk: DeskOf, submission_id: str, after: Count = 0) -> dict[str, Any]:
    return desk.news(submission_id, after)


@private.post("/submissions/{submission_id}/{action}")
def change(request: Request, desk: DeskOf, caller: LoggedIn, submission_id: str, action: Action) -> Response:
    desk.ask(action, submission_id, caller)
    return redirect(request, f"/submissions/{submission_id}")


@private.get("/submit")
def submit_form(request: Request, desk: DeskOf, like: str | None = None) -> Response:
    return page(
        request,
        "submit",
        like=like,
        values=form.filled_in(desk.store.get(like)) if like else {},
        formatters=form.FORMATTERS,
        defaults=GenerationParams(),
        settings=desk.terms().settings,
    )


@private.post("/submit")
def submit(desk: DeskOf, caller: LoggedIn, given: FormBody) -> dict[str, str]:
    """The page's script posts here and shows any error, so that no token is ever sent back in a page."""
    return {"submission_id": desk.admit(form.read_form(given), caller, form.FORM)}


@private.get("/chat")
def chat_page(request: Request, desk: DeskOf, model: str | None = None) -> Response:
    served = [entry for entry in reversed(desk.store.deployed()) if not entry.submission.endpoint]
    return page(request, "chat", served=served, chosen=model and desk.for_chat(model).id)


@private.post("/chat/{submission_id}")
async def chat(request: Request, submission_id: str, conversation: ChatBody) -> dict[str, Any]:
    started = time.monotonic()
    reply = await reply_of(request, submission_id, conversation)
    return reply.model_dump() | {"seconds": time.monotonic() - started}


@private.get("/vote")
def ballot(request: Request, desk: DeskOf, caller: LoggedIn) -> Response:
    store = desk.store
    cast = sum(one.score is not None for one in store.ballots.shown_to(caller.name))
    if not (shown := next_ballot(store, caller.name)):
        return page(request, "vote", ballot=None, cast=cast)
    prompt = shown.prompt
    conversation = store.asked([prompt])[prompt]
    replies = [store.arena.replies(one)[prompt] for one in (shown.left_id, shown.right_id)]
    return page(request, "vote", ballot=shown.id, cast=cast, conversation=conversation, replies=replies)


@private.post("/vote")
def vote(request: Request, desk: DeskOf, caller: LoggedIn, given: FormBody) -> Response:
    choices: tuple[Choice, ...] = get_args(Choice)
    if not (choice := next((one for one in choices if one == given.get("choice")), None)):
        raise InputError(f"The choice must be one of {', '.join(choices)}.")
    desk.store.ballots.cast(given.get("ballot", ""), caller.name, choice)
    return redirect(request, "/vote")
