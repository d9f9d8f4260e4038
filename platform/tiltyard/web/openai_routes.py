"""OpenAI's routes, with a submission's id as the model."""

import json
import secrets
import time
from typing import Annotated, Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import Reply
from tiltyard.serving.http import ErrorResponse
from tiltyard.store.state import SubmissionState
from tiltyard.web.dependencies import Queue, json_body, reply_of
from tiltyard.web.openai_request import ChatCompletion, parse_completion
from tiltyard.web.openapi import COMPLETION_EXAMPLE, body_of

router = APIRouter(prefix="/v1", tags=["OpenAI"])


def _validated(body: Any) -> tuple[ChatCompletion, Conversation]:
    asked = parse_completion(body)
    return asked, asked.conversation()


CompletionBody = Annotated[tuple[ChatCompletion, Conversation], json_body(_validated)]


@router.get("/models")
def models(queue: Queue) -> dict[str, Any]:
    """The submissions that are deployed."""
    served = [state for state in queue.store.deployed() if state.submission.has_weights]
    return {"object": "list", "data": [_model(state) for state in served]}


@router.get("/models/{submission_id}")
def model(queue: Queue, submission_id: str) -> dict[str, Any]:
    """One of them."""
    return _model(queue.for_chat(submission_id))


@router.post("/chat/completions", openapi_extra=body_of(ChatCompletion, COMPLETION_EXAMPLE))
async def complete(request: Request, body: CompletionBody) -> Response:
    """The best of the candidates. With `stream`, it comes as events once it has been chosen."""
    asked, conversation = body
    reply = await reply_of(request, asked.model, conversation, asked.params())
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": asked.model}
    ending = "length" if reply.reply_capped else "stop"
    if not asked.stream:
        choice = {"index": 0, "message": {"role": "assistant", "content": reply.model_output}}
        choices = [choice | {"finish_reason": ending}]
        return JSONResponse({**head, "object": "chat.completion", "choices": choices, "usage": _usage(reply)})
    deltas = [
        ({"role": "assistant", "content": ""}, None),
        ({"content": reply.model_output}, None),
        ({}, ending),
    ]
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]} for delta, reason in deltas
    ]
    if asked.stream_options and asked.stream_options.include_usage:
        chunks.append({"choices": [], "usage": _usage(reply)})
    events = [
        *(json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks),
        "[DONE]",
    ]
    return Response("".join(f"data: {event}\n\n" for event in events), media_type="text/event-stream")


def error_response(refusal: ErrorResponse) -> JSONResponse:
    """Its clients try a 409 again, and know bad input as 400."""
    status = 400 if refusal.status in (409, 422) else refusal.status
    kind = (
        "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    )
    error = {"message": refusal.message, "type": kind, "param": None, "code": None}
    return JSONResponse({"error": error}, status)


def _model(state: SubmissionState) -> dict[str, Any]:
    return {
        "id": state.id,
        "object": "model",
        "created": int(state.submitted_at),
        "owned_by": state.developer_uid,
    }


def _usage(reply: Reply) -> dict[str, Any]:
    asked, answered = reply.input_tokens or 0, reply.output_tokens or 0
    return {
        "prompt_tokens": asked,
        "completion_tokens": answered,
        "total_tokens": asked + answered,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens or 0},
    }
