"""OpenAI's routes, with a submission's id as the model."""

import json
import secrets
import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BeforeValidator, Field

from tiltyard import limits
from tiltyard.chat.conversation import Conversation, Message
from tiltyard.chat.reply import Reply
from tiltyard.errors import InputError
from tiltyard.reading.fields import Count, Frozen, Name, Text, parse
from tiltyard.serving.http import Refusal
from tiltyard.store.entries import Entry
from tiltyard.submissions.generation import GenerationParams, Penalty, StoppingWords, Temperature, TopP
from tiltyard.web.service.given import REQUEST, DeskOf, json_body, reply_of
from tiltyard.web.service.reference import body_of

router = APIRouter(prefix="/v1", tags=["OpenAI"])

_OUR_NAMES = {
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "stop": "stopping_words",
}
_AS_THEY_ARE = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
# What would change the answer's shape, and the values that do not.
_UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "tools": ([],),
    "functions": ([],),
    "logprobs": (False,),
    "logit_bias": ({},),
    "response_format": ({"type": "text"},),
}


def _text(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise ValueError("it may hold only parts of text")
    return "\n".join(part["text"] for part in content)


class ChatMessage(Frozen):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[Text, BeforeValidator(_text)]


class StreamOptions(Frozen):
    include_usage: bool = False


class ChatCompletion(Frozen):
    model: Name
    messages: tuple[ChatMessage, ...] = Field(fail_fast=True)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    stop: StoppingWords | None = None
    temperature: Temperature | None = None
    top_p: TopP | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None

    def conversation(self) -> Conversation:
        senders = {"user": "user", "assistant": "Bot"}
        history = [
            Message(sender=senders[m.role], message=m.content) for m in self.messages if m.role in senders
        ]
        memory = "\n\n".join(m.content for m in self.messages if m.role not in senders)
        return Conversation(memory=memory, chat_history=tuple(history))

    def params(self) -> GenerationParams | None:
        given = self.model_dump(include={*_OUR_NAMES, *_AS_THEY_ARE}, exclude_none=True)
        renamed = {_OUR_NAMES.get(name, name): value for name, value in given.items()}
        return GenerationParams.model_validate(renamed) if renamed else None


def _validated(body: Any) -> tuple[ChatCompletion, Conversation]:
    if isinstance(body, dict):
        limits.check_fields({"stop": body.get("stop")}, REQUEST)
    asked = parse(ChatCompletion, body, REQUEST)
    if not asked.messages:
        raise InputError(f"{REQUEST}: messages is empty; it must hold at least one.")
    for name, harmless in _UNSUPPORTED.items():
        if body.get(name) not in (None, *harmless):
            raise InputError(f"{REQUEST}: {name} is not supported. The answer is one reply of plain text.")
    return asked, asked.conversation()


CompletionBody = Annotated[tuple[ChatCompletion, Conversation], json_body(_validated)]


@router.get("/models")
def models(desk: DeskOf) -> dict[str, Any]:
    """The submissions that are deployed."""
    served = [entry for entry in desk.store.deployed() if not entry.submission.endpoint]
    return {"object": "list", "data": [_model(entry) for entry in served]}


@router.get("/models/{submission_id}")
def model(desk: DeskOf, submission_id: str) -> dict[str, Any]:
    """One of them."""
    return _model(desk.for_chat(submission_id))


@router.post("/chat/completions", openapi_extra=body_of(ChatCompletion))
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


def error_response(refusal: Refusal) -> JSONResponse:
    """Its clients try a 409 again, and know bad input as 400."""
    status = 400 if refusal.status in (409, 422) else refusal.status
    kind = (
        "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    )
    error = {"message": refusal.message, "type": kind, "param": None, "code": None}
    return JSONResponse({"error": error}, status)


def _model(entry: Entry) -> dict[str, Any]:
    return {
        "id": entry.id,
        "object": "model",
        "created": int(entry.submitted_at),
        "owned_by": entry.developer_uid,
    }


def _usage(reply: Reply) -> dict[str, Any]:
    asked, answered = reply.input_tokens or 0, reply.output_tokens or 0
    return {
        "prompt_tokens": asked,
        "completion_tokens": answered,
        "total_tokens": asked + answered,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens or 0},
    }
