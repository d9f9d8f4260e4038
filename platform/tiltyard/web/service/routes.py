"""Tiltyard's own routes, which its commands use."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from tiltyard.artifacts.upload import Upload
from tiltyard.lifecycle.battle_pages import Asked, Layout, battle_page
from tiltyard.lifecycle.comparison import compare
from tiltyard.lifecycle.leaderboard import leaderboard
from tiltyard.lifecycle.record import Record, records
from tiltyard.lifecycle.uploads import Uploads
from tiltyard.reading.fields import parse
from tiltyard.settings import VERDICT_SETTINGS, Settings
from tiltyard.submissions.submission import Submission
from tiltyard.web.service.access import Developer
from tiltyard.web.service.given import REQUEST, DeskOf, Piece, SubmissionBody, UploadBody
from tiltyard.web.service.reference import body_of

router = APIRouter(prefix="/api", tags=["Tiltyard"])

Count = Annotated[int, Query(ge=0, lt=2**31)]
_SWITCHES = {name for name, field in Settings.model_fields.items() if field.annotation is bool}
_SETTINGS = [
    {"name": name, "in": "query", "schema": {"type": "boolean" if name in _SWITCHES else "number"}}
    for name in VERDICT_SETTINGS
]


@router.post("/submissions", openapi_extra=body_of(Submission))
def submit(desk: DeskOf, caller: Developer, submission: SubmissionBody) -> dict[str, str]:
    """Queues a submission, and gives its `submission_id`. Without a `formatter` it gets the model's own."""
    return {"submission_id": desk.admit(submission, caller, REQUEST)}


@router.post("/uploads", openapi_extra=body_of(Upload))
def offer(desk: DeskOf, caller: Developer, upload: UploadBody) -> dict[str, Any]:
    """Offers a model folder. Gives `upload_id`, the `repo` to submit, and `missing` files' offsets."""
    limit = desk.terms().settings.api_upload_gb
    return Uploads(desk.store).offer(caller.name, upload, limit)


@router.post("/uploads/{upload_id}/{name}")
def piece(
    desk: DeskOf, caller: Developer, upload_id: str, name: str, offset: int, body: Piece
) -> dict[str, int]:
    """The body is up to 16 MiB of a file, from `offset` on. Gives the `offset` to go on from."""
    return {"offset": Uploads(desk.store).add(caller.name, upload_id, name, offset, body)}


@router.get("/submissions")
def all_records(desk: DeskOf) -> list[Record]:
    """Everyone's records, oldest first."""
    return records(desk.store, desk.store.all())


@router.get("/submissions/{submission_id}/news")
def news(desk: DeskOf, submission_id: str, after: Count = 0) -> dict[str, Any]:
    """Its `status`, `error`, `stage`, `queue_position`, `has_results`, and `logs` past line `after`."""
    return desk.news(submission_id, after)


@router.get("/ranking")
def ranking(desk: DeskOf, judge: str | None = None, control_length: bool = False) -> list[Record]:
    """The rows of `tiltyard leaderboard`. With `judge=people`, the ranking by people's votes."""
    return leaderboard(desk.store, judge, control_length, lambda _: None)


@router.get("/battles")
def battles(
    desk: DeskOf,
    layout: Layout = "figures",
    submission_id: str | None = None,
    judge: str | None = None,
    conversations: str | None = None,
    after: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
) -> dict[str, Any]:
    """A page of `tiltyard battles`, in `rows`. `next` holds the query for the page after it, if any."""
    asked = Asked(
        layout=layout, submission_id=submission_id, judge=judge, conversations=conversations, after=after
    )
    return dict(battle_page(desk.store, asked))


@router.get("/caller")
def whose_key(desk: DeskOf, caller: Developer) -> dict[str, Any]:
    """The key's `name`, whether it is an `admin`'s, and whether the service `has_driver`."""
    return {"name": caller.name, "admin": caller.is_admin, "has_driver": desk.has_driver()}


@router.get("/verdict", openapi_extra={"parameters": _SETTINGS})
def verdict(
    request: Request, desk: DeskOf, candidate: str, baseline: str, judge: str | None = None
) -> dict[str, Any]:
    """The `verdict` of `tiltyard compare`: ship, hold or undecided."""
    given = {name: value for name, value in request.query_params.items() if name in VERDICT_SETTINGS}
    pair = desk.store.get(candidate), desk.store.get(baseline)
    return compare(desk.store, *pair, parse(Settings, given, REQUEST), judge)
