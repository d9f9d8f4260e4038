"""The routes' dependencies: the submission queue, the models, and the request's body."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import Depends, Request

from tiltyard import limits
from tiltyard.artifacts.upload import MAX_FILES, PIECE_BYTES, Upload
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.protocol import CACHE_SALT_HEADER
from tiltyard.chat.reply import Reply
from tiltyard.errors import Fault, InputError
from tiltyard.schema.fields import Name
from tiltyard.schema.hints import normalize_keys
from tiltyard.schema.models import Form, Frozen, parse
from tiltyard.service.requests import BASELINE, SubmissionQueue
from tiltyard.serving.http import REQUEST, as_conversation, read_body, read_json
from tiltyard.serving.pending import PendingRequests
from tiltyard.submissions.generation import GenerationParams
from tiltyard.submissions.kinds import Submission, parse_submission

AskModel = Callable[[str, Conversation, str | None, GenerationParams | None], Awaitable[Reply]]


class RunSubmission(Form):
    """A submission with its baseline: a stored submission's id, or a submission to queue with it."""

    submission: Submission
    baseline: Name | Submission | None = None


class _RunFields(Form):
    """Each of the two is parsed as its own kind, as a union's errors would name the fields of all kinds."""

    submission: Any
    baseline: Any = None


class DefaultBaseline(Frozen):
    baseline: Name | None  # A submission's id, or null for none.


def queue_of(request: Request) -> SubmissionQueue:
    queue: SubmissionQueue = request.app.state.queue
    return queue


async def refuse_nul(request: Request) -> None:
    """Refuses a URL with a NUL character, which PostgreSQL cannot even search for."""
    _refuse_nul_in([*request.path_params.values(), *request.query_params.values()], "its URL")


def _refuse_nul_in(texts: Iterable[str], where: str) -> None:
    if any("\0" in text for text in texts):
        raise InputError(f"{REQUEST} has a NUL character in {where}. Remove it.")


async def _read_form(request: Request) -> dict[str, str]:
    content = await read_body(request, limits.FORM_BYTES)
    if content.count(b"&") >= limits.FORM_ITEMS:
        raise InputError(f"{REQUEST}: a form may have at most {limits.FORM_ITEMS:,} fields.")
    try:
        fields = dict(parse_qsl(content.decode(), errors="strict"))
    except UnicodeDecodeError:
        raise InputError(f"{REQUEST}: this is not UTF-8 text. Send it as UTF-8.") from None
    _refuse_nul_in(fields.values(), "a field")
    return fields


async def _read_piece(request: Request) -> bytes:
    return await read_body(request, PIECE_BYTES)


def json_body(validate: Callable[[Any], object]) -> Any:
    """A dependency that returns what `validate` makes of the request's JSON."""

    async def read(request: Request) -> object:
        return await read_json(request, validate)

    return Depends(read)


def _parse_submission(body: Any, where: str = REQUEST) -> Submission:
    if isinstance(body, dict):
        limits.check_fields(body, where)  # First, as a template of megabytes takes seconds to validate.
    return parse_submission(body, where)


def _parse_run(body: Any) -> RunSubmission:
    fields = parse(_RunFields, body, REQUEST)
    baseline: Submission | str | None
    match fields.baseline:
        case dict():
            baseline = _parse_submission(fields.baseline, BASELINE)
        case str() | None:
            baseline = _parse_default_baseline({"baseline": fields.baseline}).baseline
        case _:
            raise InputError(f"{REQUEST}: baseline must be a submission, or the id of a stored one.")
    return RunSubmission.model_construct(submission=_parse_submission(fields.submission), baseline=baseline)


def _parse_default_baseline(body: Any) -> DefaultBaseline:
    choice = parse(DefaultBaseline, body, REQUEST)
    limits.check_fields(choice, REQUEST)
    return choice


def _parse_upload(body: Any) -> Upload:
    files = normalize_keys(body, ("files",)).get("files") if isinstance(body, dict) else None
    if isinstance(files, dict) and len(files) > MAX_FILES:
        raise InputError(f"{REQUEST}: files has {len(files):,} items; it may have at most {MAX_FILES:,}.")
    return parse(Upload, body, REQUEST)


PieceBody = Annotated[bytes, Depends(_read_piece)]
Queue = Annotated[SubmissionQueue, Depends(queue_of)]
ChatBody = Annotated[Conversation, json_body(as_conversation)]
SubmissionBody = Annotated[Submission, json_body(_parse_submission)]
RunBody = Annotated[RunSubmission, json_body(_parse_run)]
DefaultBaselineBody = Annotated[DefaultBaseline, json_body(_parse_default_baseline)]
UploadBody = Annotated[Upload, json_body(_parse_upload)]
FormBody = Annotated[dict[str, str], Depends(_read_form)]


async def reply_of(
    request: Request, submission_id: str, chat: Conversation, overrides: GenerationParams | None = None
) -> Reply:
    queue = queue_of(request)
    state = await asyncio.to_thread(queue.for_chat, submission_id)
    queue_limit = await asyncio.to_thread(queue.queue_limit, state)
    ask_model: AskModel = request.app.state.ask_model
    pending: PendingRequests = request.app.state.pending[state.id]
    seconds = state.resolved.request_timeout
    # With one cache for all, `cached_tokens` would confirm a guess at another developer's chat.
    cache_owner = (request.state.caller.name, request.headers.get(CACHE_SALT_HEADER))
    salt = hashlib.sha256(repr(cache_owner).encode()).hexdigest()
    try:
        with pending.admit(queue_limit):
            return await asyncio.wait_for(ask_model(state.id, chat, salt, overrides), seconds)
    except TimeoutError:
        raise Fault(f"{state.id} gave no reply within {seconds:g} s.", transient=True) from None
