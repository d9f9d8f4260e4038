"""Probing an OpenAI-compatible server before a sweep: what it accepts, and how it counts tokens."""

from itertools import product

from tiltyard.chat.conversation import Conversation, Message
from tiltyard.concurrency import run_sync
from tiltyard.endpoints.connection import UNTRUSTED_CERTIFICATE
from tiltyard.endpoints.request import RoleOrder, renames_for
from tiltyard.endpoints.response import EndpointFailure
from tiltyard.errors import Fault
from tiltyard.load.actor import LoadActor
from tiltyard.load.prompts import MAX_CHARS_PER_TOKEN, Traffic
from tiltyard.load.schedule import ActorSchedule
from tiltyard.load.targets import LoadRequest, OpenAiModel, Streaming, Target
from tiltyard.load.timing import Timing

_STREAMING_MODES: tuple[Streaming, ...] = ("with usage", "plain", "off")
_PERMANENT_STATUSES = (401, 403, 404, 407)
_UNREACHABLE_ERRORS = ("No reply in", "ClientConnector", "ClientProxyConnection")
# All that a strict chat template refuses: a system message, a bot that opens, and a user who repeats.
_STRICTNESS_PROBE = Conversation(
    memory="Be friendly.",
    chat_history=(Message("Bot", "Hello!"), Message("user", "Hi."), Message("user", "How are you?")),
)
_TYPICAL_CHARS_PER_TOKEN = 3.5
# The share of the window to fill. A server refuses a prompt that is too long, and token counts vary.
_WINDOW_FILL = 0.95


def send_one(target: Target, request: LoadRequest) -> Timing:
    async def send() -> Timing:
        actor = LoadActor(target)
        await actor.load(ActorSchedule(1, arrivals=[(0, "measured")], chats=[[request]]))
        await actor.measure()
        return (await actor.stop()).timings[0]

    return run_sync(send())


def probe_server(target: Target, traffic: Traffic) -> tuple[Target, Traffic]:
    """The target with a request form that its server accepts, and the traffic sized by its token counts."""
    if not target.openai:
        return target, traffic
    chars = 2 * traffic.window
    adapted = _negotiate_form(target, target.openai)
    first = send_one(adapted, adapted.request(traffic.filled(0, chars)))
    ratio = _chars_per_token(chars, first) or _TYPICAL_CHARS_PER_TOKEN
    if traffic.kind == "cold" and first.input_tokens:  # The template's tokens made the first ratio too low.
        chars = int(_WINDOW_FILL * ratio * traffic.window)
        ratio = _chars_per_token(chars, send_one(adapted, adapted.request(traffic.filled(1, chars)))) or ratio
    return adapted, traffic.model_copy(update={"chars_per_token": _WINDOW_FILL * ratio})


def _negotiate_form(target: Target, model: OpenAiModel) -> Target:
    """The target with the first request form that is not refused. If all are, the sweep shows the failure."""
    for roles, streaming in product(RoleOrder, _STREAMING_MODES):
        # Each form starts from the original parameters, as an error that quotes the request blames them all.
        form = model.model_copy(update={"roles": roles, "streaming": streaming})
        adapted, failure = _negotiate_parameters(target, form)
        if not (failure and _is_refusal(failure)):
            return adapted
    return target


def _is_refusal(failure: EndpointFailure) -> bool:
    return failure.kind == "invalid" or failure.status == 501 or "roles" in failure.named_in_error


def _negotiate_parameters(target: Target, model: OpenAiModel) -> tuple[Target, EndpointFailure | None]:
    """The target with the parameter names that the server takes, and any failure that remains.

    Raises a Fault if no request could get through, as with a wrong key or a server that is down.
    """
    while True:
        adapted, body = target.model_copy(update={"openai": model}), model.body(_STRICTNESS_PROBE)
        timing = send_one(adapted, adapted.request(_STRICTNESS_PROBE))
        error, failure = timing.error or "", timing.failure
        if failure:
            is_permanent = failure.status in _PERMANENT_STATUSES or failure.kind == "no credit"
        else:
            is_permanent = error.startswith("ClientHttpProxyError") or error.endswith(UNTRUSTED_CERTIFICATE)
        if is_permanent or error.startswith(_UNREACHABLE_ERRORS):
            raise Fault(f"{target.url} cannot be measured. {error}", transient=not is_permanent)
        change = renames_for(body, failure.named_in_error) if failure else {}
        if timing.reply == "" and "stop" in body:  # A stop word ended a thought.
            change = {"stop": None}
        if not change:
            return adapted, failure
        model = model.model_copy(update={"renamed": model.renamed | change})


def _chars_per_token(chars: int, timing: Timing) -> float | None:
    return min(chars / timing.input_tokens, MAX_CHARS_PER_TOKEN) if timing.input_tokens else None
