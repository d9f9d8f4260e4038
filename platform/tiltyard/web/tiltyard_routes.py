"""Tiltyard's own routes, which its commands use."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from tiltyard.artifacts.upload import Upload
from tiltyard.results.battles import BattlePage, BattleQuery, battle_page
from tiltyard.results.leaderboard import LeaderboardRow, leaderboard
from tiltyard.results.news import News, news_of
from tiltyard.results.own_verdict import baseline_for
from tiltyard.results.record import Record
from tiltyard.results.records import records
from tiltyard.results.verdict.comparison import Verdict, compare
from tiltyard.schema.models import Frozen, parse
from tiltyard.service.uploads import UploadOffer, Uploads
from tiltyard.serving.http import REQUEST
from tiltyard.settings.operator import Settings
from tiltyard.settings.sections import VerdictSettings
from tiltyard.web.access import Developer
from tiltyard.web.dependencies import (
    DefaultBaseline,
    DefaultBaselineBody,
    PieceBody,
    Queue,
    RunBody,
    RunSubmission,
    SubmissionBody,
    UploadBody,
)
from tiltyard.web.openapi import SUBMISSION_BODY, body_of

router = APIRouter(prefix="/api", tags=["Tiltyard"])

_Offset = Annotated[int, Query(ge=0, lt=2**31)]  # The range of an SQL integer.
_UPLOAD_BODY = body_of(Upload, {"name": "my-model", "files": {"config.json": {"size": 861, "sha256": "..."}}})
_RUN_BODY = body_of(RunSubmission, {"submission": {"model_repo": "my-org/new"}, "baseline": "my-org-old_v1"})
_BASELINE_BODY = body_of(DefaultBaseline, {"baseline": "my-org-old_v1"})
_VERDICT_PARAMETERS = [
    {"name": name, "in": "query", "schema": {"type": "boolean" if field.annotation is bool else "number"}}
    for name, field in VerdictSettings.model_fields.items()
]


class _BoundedBattleQuery(BattleQuery):
    after: _Offset | None = None


class CallerInfo(Frozen):
    name: str
    admin: bool
    has_driver: bool


@router.post("/submissions", openapi_extra=SUBMISSION_BODY)
def submit(queue: Queue, caller: Developer, submission: SubmissionBody) -> dict[str, str]:
    """Queues a submission, and returns its `submission_id`. Without a `formatter` it gets the model's own."""
    return {"submission_id": queue.admit(submission, caller, REQUEST)}


@router.post("/runs", openapi_extra=_RUN_BODY)
def submit_with_baseline(queue: Queue, caller: Developer, run: RunBody) -> dict[str, str]:
    """Queues a submission, and its `baseline` unless that is an id. Returns the former's `submission_id`."""
    return {"submission_id": queue.admit(run.submission, caller, REQUEST, run.baseline)}


@router.get("/baseline")
def default_baseline(queue: Queue) -> DefaultBaseline:
    """The `baseline` of the submissions that name none, or null."""
    return DefaultBaseline(baseline=queue.store.default_baseline())


@router.post("/baseline", openapi_extra=_BASELINE_BODY)
def set_default_baseline(queue: Queue, caller: Developer, choice: DefaultBaselineBody) -> DefaultBaseline:
    """Sets the default `baseline` for later submissions, or clears it with null. Only an admin may."""
    queue.set_default_baseline(choice.baseline, caller)
    return choice


@router.post("/uploads", openapi_extra=_UPLOAD_BODY)
def offer(queue: Queue, caller: Developer, upload: UploadBody) -> UploadOffer:
    """Offers a model folder. Returns `upload_id`, the `repo` to submit, and `missing` files' offsets."""
    return Uploads(queue.store).offer(caller.name, upload, queue.service_config().settings.api_upload_gb)


@router.post("/uploads/{upload_id}/{name}")
def piece(
    queue: Queue, caller: Developer, upload_id: str, name: str, offset: int, body: PieceBody
) -> dict[str, int]:
    """Takes up to 16 MiB of a file as the body, from `offset` on. Returns the next `offset` to send."""
    return {"offset": Uploads(queue.store).add(caller.name, upload_id, name, offset, body)}


@router.get("/submissions")
def all_records(queue: Queue) -> list[Record]:
    """Everyone's records, oldest first."""
    return records(queue.store, queue.store.all())


@router.get("/submissions/{submission_id}/news")
def news(queue: Queue, submission_id: str, after: _Offset = 0) -> News:
    """A submission's status, stage and place in the queue, and its `logs` past line `after`."""
    return news_of(queue.store, submission_id, after)


@router.get("/ranking")
def ranking(queue: Queue, judge: str | None = None, control_length: bool = False) -> list[LeaderboardRow]:
    """The rows of `tiltyard leaderboard`. With `judge=people`, the ranking by people's votes."""
    return leaderboard(queue.store, judge, control_length, lambda _: None)


@router.get("/battles")
def battles(queue: Queue, query: Annotated[_BoundedBattleQuery, Query()]) -> BattlePage:
    """A page of `tiltyard battles`, in `rows`. `next` holds the query for the page after it, if any."""
    return battle_page(queue.store, query)


@router.get("/caller")
def whose_key(queue: Queue, caller: Developer) -> CallerInfo:
    """The key's `name`, whether it is an `admin`'s, and whether the service `has_driver`."""
    return CallerInfo(name=caller.name, admin=caller.is_admin, has_driver=queue.has_driver())


@router.get("/verdict", openapi_extra={"parameters": _VERDICT_PARAMETERS})
def verdict(
    request: Request, queue: Queue, candidate: str, baseline: str | None = None, judge: str | None = None
) -> Verdict:
    """The `verdict` of `tiltyard compare`: ship, hold or undecided. By default, on its own baseline."""
    query = request.query_params
    overrides = {name: query[name] for name in query if name in VerdictSettings.model_fields}
    state = queue.store.get(candidate)
    pair = state, baseline_for(queue.store, state, baseline)
    return compare(queue.store, *pair, parse(Settings, overrides, REQUEST), judge)
