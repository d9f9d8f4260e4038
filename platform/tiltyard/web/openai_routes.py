"""OpenAI's routes, with a submission's id as the model."""

import json
import secrets
import time
from typing import Annotated, Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from pydantic import JsonValue

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import Reply
from tiltyard.serving.http import ErrorResponse
from tiltyard.store.state import SubmissionState
from tiltyard.web.dependencies import Queue, json_body, reply_of
from tiltyard.web.openai_request import CompletionRequest, parse_completion
from tiltyard.web.openapi import body_of

router = APIRouter(prefix="/v1", tags=["OpenAI"])

_EXAMPLE: JsonValue = {"model": "ID", "messages": [{"role": "user", "content": "Hello!"}]}


def _parse(body: Any) -> tuple[CompletionRequest, Conversation]:
    call = parse_completion(body)
    return call, call.conversation()


CompletionBody = Annotated[tuple[CompletionRequest, Conversation], json_body(_parse)]


@router.get("/models")
def models(queue: Queue) -> dict[str, JsonValue]:
    """The submissions that are deployed."""
    served = [state for state in queue.store.deployed() if state.submission.has_weights]
    return {"object": "list", "data": [_model(state) for state in served]}


@router.get("/models/{submission_id}")
def model(queue: Queue, submission_id: str) -> dict[str, JsonValue]:
    """One deployed submission."""
    return _model(queue.for_chat(submission_id))


@router.post("/chat/completions", openapi_extra=body_of(CompletionRequest, _EXAMPLE))
async def complete(request: Request, body: CompletionBody) -> Response:
    """The best of the candidates. With `stream`, it comes as events once it has been chosen."""
    call, conversation = body
    reply = await reply_of(request, call.model, conversation, call.params())
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": call.model}
    finish_reason = "length" if reply.reply_capped else "stop"
    if not call.stream:
        message = {"role": "assistant", "content": reply.model_output}
        choices = [{"index": 0, "message": message, "finish_reason": finish_reason}]
        return JSONResponse({**head, "object": "chat.completion", "choices": choices, "usage": _usage(reply)})
    chunks: list[dict[str, JsonValue]] = [
        {"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {"content": reply.model_output}, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]},
    ]
    if call.stream_options and call.stream_options.include_usage:
        chunks.append({"choices": [], "usage": _usage(reply)})
    events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    stream = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
    return Response(stream, media_type="text/event-stream")


def error_response(failure: ErrorResponse) -> JSONResponse:
    """An error in OpenAI's form. OpenAI's clients would retry a 409, and know bad input as 400."""
    status = 400 if failure.status in (409, 422) else failure.status
    client_error = "rate_limit_error" if status == 429 else "invalid_request_error"
    kind = "server_error" if status >= 500 else client_error
    error = {"message": failure.message, "type": kind, "param": None, "code": None}
    return JSONResponse({"error": error}, status)


def _model(state: SubmissionState) -> dict[str, JsonValue]:
    created = int(state.submitted_at)
    return {"id": state.id, "object": "model", "created": created, "owned_by": state.developer_uid}


def _usage(reply: Reply) -> dict[str, JsonValue]:
    input_tokens, output_tokens = reply.input_tokens or 0, reply.output_tokens or 0
    return {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens or 0},
    }
