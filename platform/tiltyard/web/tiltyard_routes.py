"""Tiltyard's own routes, which its commands use."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from tiltyard.artifacts.upload import Upload
from tiltyard.results.battles import BattleLayout, BattleQuery, battle_page
from tiltyard.results.leaderboard import LeaderboardRow, leaderboard
from tiltyard.results.news import News, news_of
from tiltyard.results.record import Record
from tiltyard.results.records import records
from tiltyard.results.verdict.comparison import Verdict, compare
from tiltyard.schema.models import parse
from tiltyard.service.uploads import Uploads
from tiltyard.settings.operator import Settings
from tiltyard.settings.sections import VerdictSettings
from tiltyard.submissions.served_model import ServedModel
from tiltyard.web.access import Developer
from tiltyard.web.dependencies import REQUEST, Piece, Queue, SubmissionBody, UploadBody
from tiltyard.web.openapi import SUBMISSION_EXAMPLE, UPLOAD_EXAMPLE, body_of

router = APIRouter(prefix="/api", tags=["Tiltyard"])

Offset = Annotated[int, Query(ge=0, lt=2**31)]
_SWITCHES = {name for name, field in Settings.model_fields.items() if field.annotation is bool}
_SETTINGS = [
    {"name": name, "in": "query", "schema": {"type": "boolean" if name in _SWITCHES else "number"}}
    for name in VerdictSettings.model_fields
]


@router.post("/submissions", openapi_extra=body_of(ServedModel, SUBMISSION_EXAMPLE))
def submit(queue: Queue, caller: Developer, submission: SubmissionBody) -> dict[str, str]:
    """Queues a submission, and gives its `submission_id`. Without a `formatter` it gets the model's own."""
    return {"submission_id": queue.admit(submission, caller, REQUEST)}


@router.post("/uploads", openapi_extra=body_of(Upload, UPLOAD_EXAMPLE))
def offer(queue: Queue, caller: Developer, upload: UploadBody) -> dict[str, Any]:
    """Offers a model folder. Gives `upload_id`, the `repo` to submit, and `missing` files' offsets."""
    limit = queue.service_config().settings.api_upload_gb
    return Uploads(queue.store).offer(caller.name, upload, limit)


@router.post("/uploads/{upload_id}/{name}")
def piece(
    queue: Queue, caller: Developer, upload_id: str, name: str, offset: int, body: Piece
) -> dict[str, int]:
    """The body is up to 16 MiB of a file, from `offset` on. Gives the `offset` to go on from."""
    return {"offset": Uploads(queue.store).add(caller.name, upload_id, name, offset, body)}


@router.get("/submissions")
def all_records(queue: Queue) -> list[Record]:
    """Everyone's records, oldest first."""
    return records(queue.store, queue.store.all())


@router.get("/submissions/{submission_id}/news")
def news(queue: Queue, submission_id: str, after: Offset = 0) -> News:
    """Its `status`, `error`, `stage`, `queue_position`, `has_results`, and `logs` past line `after`."""
    return news_of(queue.store, submission_id, after)


@router.get("/ranking")
def ranking(queue: Queue, judge: str | None = None, control_length: bool = False) -> list[LeaderboardRow]:
    """The rows of `tiltyard leaderboard`. With `judge=people`, the ranking by people's votes."""
    return leaderboard(queue.store, judge, control_length, lambda _: None)


@router.get("/battles")
def battles(
    queue: Queue,
    layout: BattleLayout = "figures",
    submission_id: str | None = None,
    judge: str | None = None,
    conversations: str | None = None,
    after: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
) -> dict[str, Any]:
    """A page of `tiltyard battles`, in `rows`. `next` holds the query for the page after it, if any."""
    asked = BattleQuery(
        layout=layout, submission_id=submission_id, judge=judge, conversations=conversations, after=after
    )
    return dict(battle_page(queue.store, asked))


@router.get("/caller")
def whose_key(queue: Queue, caller: Developer) -> dict[str, Any]:
    """The key's `name`, whether it is an `admin`'s, and whether the service `has_driver`."""
    return {"name": caller.name, "admin": caller.is_admin, "has_driver": queue.has_driver()}


@router.get("/verdict", openapi_extra={"parameters": _SETTINGS})
def verdict(
    request: Request, queue: Queue, candidate: str, baseline: str, judge: str | None = None
) -> Verdict:
    """The `verdict` of `tiltyard compare`: ship, hold or undecided."""
    given = {
        name: value for name, value in request.query_params.items() if name in VerdictSettings.model_fields
    }
    pair = queue.store.get(candidate), queue.store.get(baseline)
    return compare(queue.store, *pair, parse(Settings, given, REQUEST), judge)
