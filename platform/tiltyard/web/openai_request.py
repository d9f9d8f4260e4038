"""OpenAI's chat request, as a conversation and generation parameters. What cannot be honoured is refused."""

import json
from itertools import takewhile
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tiltyard import limits
from tiltyard.chat.conversation import Conversation, Message
from tiltyard.errors import InputError
from tiltyard.schema.fields import Count, Name, Text, number
from tiltyard.schema.hints import nearest, shortened
from tiltyard.schema.models import Frozen, parse
from tiltyard.serving.http import REQUEST
from tiltyard.submissions.generation import SAMPLING, GenerationParams, Penalty, Probability, Temperature

# Parameters that change no reply.
_IGNORED = {
    *("user", "safety_identifier", "metadata", "store", "request_id", "session_id", "chat_id"),
    *("service_tier", "priority", "prediction", "stream_interval", "keep_alive"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    *("parallel_tool_calls", "include_reasoning"),
}
# Unsupported parameters, with the values that have no effect. An unknown parameter must be null or empty.
_EMPTY: tuple[Any, ...] = ("", [], {})
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    # OpenAI's
    **dict.fromkeys(("tool_choice", "function_call"), ("none", "auto")),
    "n": (1,),
    "seed": (-1,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "modalities": (["text"],),
    "response_format": ({"type": "text"},),
    "reasoning_effort": ("none",),
    "verbosity": ("medium",),
    "web_search_options": (),  # An empty mapping turns it on.
    # vLLM's
    **dict.fromkeys(("echo", "ignore_eos", "use_beam_search", "include_stop_str_in_output"), (False,)),
    **dict.fromkeys(("continue_final_message", "add_special_tokens"), (False,)),
    **dict.fromkeys(
        ("add_generation_prompt", "skip_special_tokens", "spaces_between_special_tokens"), (True,)
    ),
    "min_tokens": (0,),
    "length_penalty": (1,),
    "chat_template_kwargs": ({}, {"enable_thinking": False}),
    # Other servers' samplers
    **dict.fromkeys(("top_a", "mirostat", "dry_multiplier", "xtc_probability"), (0,)),
    **dict.fromkeys(("typical_p", "tfs", "tfs_z", "repeat_penalty"), (1,)),
}
# `prefix` and `partial` ask for the message to be continued.
_UNSUPPORTED_IN_A_MESSAGE = ("tool_calls", "function_call", "audio", "prefix", "partial")


def _text(content: Any) -> Any:
    if not isinstance(content, list):
        return "" if content is None else content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise ValueError("it may hold only parts of text")
    return "\n".join(part["text"] for part in content)


def _stop_words(stop: Any) -> Any:
    words = [stop] if isinstance(stop, str) else stop
    return [word for word in words if word != ""] if isinstance(words, list) else words


class ChatMessage(Frozen):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[Text, BeforeValidator(_text)]
    name: Text | None = None

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def speaker(self) -> str:
        """The name, unless it is one such as `User`, which as a sender would change the message's role."""
        name = (self.name or "").strip()
        return "" if name.lower() in ("user", "system") else name

    @property
    def named_content(self) -> str:
        return f"{self.speaker}: {self.content}" if self.speaker and self.content else self.content


class StreamOptions(Frozen):
    include_usage: bool | None = None


class CompletionRequest(Frozen):
    model: Name
    messages: tuple[ChatMessage, ...] = Field(fail_fast=True)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    best_of: Count | None = None
    stop: Annotated[tuple[Text, ...], BeforeValidator(_stop_words)] | None = None
    temperature: Temperature | None = None
    top_p: Probability | None = None
    min_p: Probability | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    # Bounded, so that no request can overflow the numbers of an engine that others share.
    top_k: Annotated[int, number(whole=True, at_least=-1, at_most=500_000)] | None = None
    repetition_penalty: Annotated[float, number(at_least=0.01, at_most=100)] | None = None

    @property
    def is_greedy(self) -> bool:
        """Whether decoding is greedy. A `top_p` of 0 leaves only the likeliest token."""
        return 0 in (self.temperature, self.top_p)

    def conversation(self) -> Conversation:
        """The messages as a chat. Leading system messages are the memory, and the last bot named replies."""
        leading = list(takewhile(lambda message: message.is_system, self.messages))
        chat = self.messages[len(leading) :]
        bots = [message.speaker for message in chat if message.role == "assistant" and message.speaker]
        users = {message.speaker for message in chat if message.role == "user" and message.speaker}

        def as_message(message: ChatMessage) -> Message:
            if message.is_system:
                return Message("system", message.named_content)
            if message.role == "user":
                return Message("user", message.named_content if len(users) > 1 else message.content)
            return Message(message.speaker or "Bot", message.content)

        return Conversation(
            memory="\n\n".join(message.named_content for message in leading if message.content),
            bot_name=bots[-1] if bots else "Bot",
            user_name=next(iter(users)) if len(users) == 1 else "You",
            chat_history=tuple(map(as_message, chat)),
        )

    def params(self) -> GenerationParams | None:
        """The generation parameters that the request sets, if any."""
        fields = self.model_dump(include={*SAMPLING, "best_of"}) | {
            "max_output_tokens": self.max_completion_tokens or self.max_tokens,
            "stopping_words": self.stop or None,
        }
        if self.is_greedy:
            fields |= {"temperature": 0.0, "top_p": None}
        fields = {name: value for name, value in fields.items() if value is not None}
        return GenerationParams().model_copy(update=fields) if fields else None


def parse_completion(body: Any) -> CompletionRequest:
    if isinstance(body, dict):
        limits.check_fields({"stop": body.get("stop")}, REQUEST)
    request = parse(CompletionRequest, body, REQUEST)
    if not request.messages:
        raise InputError(f"{REQUEST}: messages is empty; it must hold at least one.")
    if len({request.max_tokens, request.max_completion_tokens} - {None}) > 1:
        raise InputError(f"{REQUEST}: max_tokens and max_completion_tokens differ. Remove one.")
    for index, message in enumerate(body["messages"]):
        if name := next(filter(message.get, _UNSUPPORTED_IN_A_MESSAGE), None):
            raise InputError(f"{REQUEST}: messages[{index}].{name} is not supported. Remove it.")
    accepted = {*CompletionRequest.model_fields, *_IGNORED, *(["seed"] if request.is_greedy else [])}
    for name, value in body.items():
        if name not in accepted and value not in (None, *_NEUTRAL.get(name, _EMPTY)):
            raise InputError(f"{REQUEST}: {shortened(name)} is not supported. {_advice(name)}")
    return request


def _advice(name: str) -> str:
    if neutral := _NEUTRAL.get(name):
        return f"Remove it, or send {json.dumps(neutral[0])}."
    near = nearest(name, CompletionRequest.model_fields, cutoff=0.85)
    return f"Did you mean {near}?" if near else "Remove it."
