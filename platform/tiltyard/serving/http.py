"""What all chat routes share: reading a request's body, and the status and JSON of each error."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from tiltyard import limits
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.protocol import CACHE_SALT_HEADER
from tiltyard.chat.reply import Reply
from tiltyard.cluster.faults import as_fault
from tiltyard.errors import Conflict, Fault, Forbidden, InputError, NotFound, TooLarge, TooMany
from tiltyard.files.documents import parse_body
from tiltyard.schema.models import parse
from tiltyard.serving.pending import PendingRequests
from tiltyard.submissions.generation import GenerationParams

T = TypeVar("T")

REQUEST = "The request"

_STATUSES = {Forbidden: 403, NotFound: 404, Conflict: 409, TooLarge: 413, TooMany: 429}
# A chat request's other unknown fields, such as ids and dates, change no reply.
_OVERRIDES = ("generation_params", "formatter", "max_tokens", "stop", *GenerationParams.model_fields)
_RETRY_SECONDS = 5
_MAX_MESSAGE_CHARACTERS = 2000
# Large bodies are read one at a time. On a thread each, they would leave other requests no turn at the GIL.
_LARGE_BYTES, _LARGE_BODY_THREAD = 2**17, ThreadPoolExecutor(1)


class ErrorResponse(NamedTuple):
    status: int
    cause: str
    retry_seconds: int | None = None

    @classmethod
    def of(cls, error: InputError | Fault) -> "ErrorResponse":
        if isinstance(error, Fault):
            return cls(503 if error.transient else 500, error.message)
        retry_seconds = error.retry_seconds if isinstance(error, TooMany) else None
        return cls(_STATUSES.get(type(error), 422), str(error), retry_seconds)

    @property
    def message(self) -> str:
        """The cause, shortened and as valid Unicode. It may quote a request of megabytes, with any bytes."""
        text, half = self.cause.encode(errors="replace").decode(), _MAX_MESSAGE_CHARACTERS // 2
        return text if len(text) <= _MAX_MESSAGE_CHARACTERS else f"{text[:half]}...{text[-half:]}"

    @property
    def headers(self) -> dict[str, str]:
        if self.status in (429, 503):
            return {"Retry-After": str(self.retry_seconds or _RETRY_SECONDS)}
        return {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}

    def as_json(self) -> JSONResponse:
        return JSONResponse({"error": self.message}, self.status, self.headers)


async def read_body(request: Request, max_bytes: int) -> bytes:
    content = bytearray()
    try:
        async for chunk in request.stream():
            if len(content) <= max_bytes:  # The rest is read too, or the client would not hear the answer.
                content += chunk
    except ClientDisconnect:
        raise InputError(f"{REQUEST} broke off.") from None
    if len(content) > max_bytes:
        size = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
        raise TooLarge(f"{REQUEST} is over {size}.")
    return bytes(content)


async def read_json(request: Request, validate: Callable[[Any], T]) -> T:
    """What `validate` makes of the body, which is parsed and validated off the event loop.

    Routes do not leave this to FastAPI, which would read it before the key is checked,
    and quote a token in its errors.
    """
    content = await read_body(request, limits.REQUEST_BYTES)

    def read() -> T:
        body = parse_body(content, REQUEST, limits.REQUEST_TOTAL_ITEMS)
        limits.check_request(body, REQUEST)
        return validate(body)

    threads = _LARGE_BODY_THREAD if len(content) > _LARGE_BYTES else None
    return await asyncio.get_running_loop().run_in_executor(threads, read)


def as_conversation(body: Any) -> Conversation:
    conversation = parse(Conversation, body, REQUEST)
    for name in _OVERRIDES:
        if body.get(name) not in (None, {}):
            raise InputError(
                f"{REQUEST}: {name} cannot be set on this route. Remove it, and set it in the submission. "
                "/v1/chat/completions takes sampling parameters with each request."
            )
    return conversation


async def answer_chat(
    request: Request,
    reply: Callable[[Conversation, str | None], Awaitable[Reply]],
    pending: PendingRequests,
    queue_limit: int | None,
) -> JSONResponse:
    """Answers a chat request. With no `queue_limit`, it is the operator's measurement: no limit applies."""
    try:
        if queue_limit:
            conversation = await read_json(request, as_conversation)
        else:
            conversation = as_conversation(parse_body(await request.body(), REQUEST))
        with pending.admit(queue_limit):
            result = await reply(conversation, request.headers.get(CACHE_SALT_HEADER) or None)
    except Exception as error:
        return ErrorResponse.of(error if isinstance(error, InputError) else as_fault(error)).as_json()
    return JSONResponse(result.model_dump())
