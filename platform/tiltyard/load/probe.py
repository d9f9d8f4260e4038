"""A few requests before a sweep of somebody else's server: what it takes, and how it counts tokens."""

from itertools import product

from tiltyard.chat.conversation import Conversation, Message
from tiltyard.concurrency import run_to_end
from tiltyard.endpoints.connection import UNTRUSTED
from tiltyard.endpoints.request import Roles, renaming
from tiltyard.endpoints.response import Failure
from tiltyard.errors import Fault
from tiltyard.load.actor import LoadActor
from tiltyard.load.prompts import MOST_LETTERS_A_TOKEN, Traffic
from tiltyard.load.schedule import ActorSchedule
from tiltyard.load.targets import LoadRequest, OpenAiModel, Streaming, Target
from tiltyard.load.timing import Timing

_WAYS: tuple[Streaming, ...] = ("with usage", "plain", "off")
_BARRED = (401, 403, 404, 407)
_AWAY = ("No reply in", "ClientConnector", "ClientProxyConnection")
# It has all that a strict chat template refuses: a system message, a bot that opens, and a user who repeats.
_AWKWARD = Conversation(
    memory="Be friendly.",
    chat_history=(Message("Bot", "Hello!"), Message("user", "Hi."), Message("user", "How are you?")),
)
_USUAL_LETTERS_A_TOKEN = 3.5
# Such a server refuses what is too long, and prompts of one size differ in their tokens.
_FILL = 0.95


def alone(target: Target, request: LoadRequest) -> Timing:
    async def send() -> Timing:
        actor = LoadActor(target)
        await actor.load(ActorSchedule(1, arrivals=[(0, "measured")], chats=[[request]]))
        await actor.measure()
        return (await actor.stop()).timings[0]

    return run_to_end(send())


def fitted(target: Target, traffic: Traffic) -> tuple[Target, Traffic]:
    if not target.openai:
        return target, traffic
    letters = 2 * traffic.window
    tried = _accepted(target, target.openai)
    first = alone(tried, tried.request(traffic.filled(0, letters)))
    ratio = _letters_a_token(letters, first) or _USUAL_LETTERS_A_TOKEN
    if traffic.kind == "cold" and first.input_tokens:  # The template's own tokens made that one too low.
        letters = int(_FILL * ratio * traffic.window)
        ratio = _letters_a_token(letters, alone(tried, tried.request(traffic.filled(1, letters)))) or ratio
    return tried, traffic.model_copy(update={"letters_a_token": _FILL * ratio})


def _accepted(target: Target, model: OpenAiModel) -> Target:
    """Asks for less until it is not refused. If nothing helps, the sweep will show how it fails."""
    for roles, streaming in product(Roles, _WAYS):
        # Each starts anew, as an error that quotes the request seems to blame its parameters too.
        tried, failure = _renamed(target, model.model_copy(update={"roles": roles, "streaming": streaming}))
        if not (failure and _is_refusal(failure)):
            return tried
    return target


def _is_refusal(failure: Failure) -> bool:
    return failure.kind == "invalid" or failure.status == 501 or "roles" in failure.blamed


def _renamed(target: Target, model: OpenAiModel) -> tuple[Target, Failure | None]:
    """With the parameters that the server takes, and any failure that is left.

    What no load could get past is a Fault.
    """
    while True:
        tried, sent = target.model_copy(update={"openai": model}), model.body(_AWKWARD)
        timing = alone(tried, tried.request(_AWKWARD))
        error, failure = timing.error or "", timing.failure
        if failure:
            is_lasting = failure.status in _BARRED or failure.kind == "no credit"
        else:
            is_lasting = error.startswith("ClientHttpProxyError") or error.endswith(UNTRUSTED)
        if is_lasting or error.startswith(_AWAY):
            raise Fault(f"{target.url} cannot be measured. {error}", transient=not is_lasting)
        change = renaming(sent, failure.blamed) if failure else {}
        if timing.reply == "" and "stop" in sent:  # A stop word ended a thought.
            change = {"stop": None}
        if not change:
            return tried, failure
        model = model.model_copy(update={"renamed": model.renamed | change})


def _letters_a_token(letters: int, timing: Timing) -> float | None:
    return min(letters / timing.input_tokens, MOST_LETTERS_A_TOKEN) if timing.input_tokens else None
