"""The body of a chat completion request, and its adaptations for strict endpoints."""

import re
from enum import IntEnum
from itertools import pairwise
from typing import Any

from tiltyard.chat.conversation import Conversation, Turn
from tiltyard.chat.model_template import alternating
from tiltyard.submissions.generation import SAMPLING, GenerationParams

RequestBody = dict[str, Any]
Messages = list[dict[str, str]]
ParamRenames = dict[str, str | None]  # An endpoint's own name for a parameter, or None to leave it out.

PROBE_MESSAGES: Messages = [{"role": "user", "content": "Hello!"}]

_EMPTY_MESSAGE = "..."  # Many endpoints refuse an empty message.
# The most that a token holds: a word, a part of a long one, or a few CJK characters.
_TOKEN = re.compile(r"[\u3000-\ud7af]{1,3}|[^\s\u3000-\ud7af]{1,16}")


class RoleOrder(IntEnum):
    """The order of roles that an endpoint demands. Each is stricter than the one before."""

    ANY = 0
    ALTERNATING = 1
    NO_SYSTEM = 2


def chat_body(conversation: Conversation, params: GenerationParams) -> RequestBody:
    """A request with the token limit, any stop words, and only the sampling parameters that were set."""
    system = "\n\n".join(filter(None, (conversation.memory, conversation.prompt)))
    messages = [{"role": "system", "content": system}] if system else []
    messages += history_messages(conversation)
    return {
        "messages": messages,
        "max_tokens": params.max_output_tokens,
        **params.model_dump(include=set(SAMPLING), exclude_unset=True),
        **({"stop": list(params.stopping_words)} if params.stopping_words else {}),
    }


def history_messages(conversation: Conversation) -> Messages:
    return [{"role": turn.role, "content": turn.named_text} for turn in conversation.turns()]


def with_role_order(messages: Messages, roles: RoleOrder) -> Messages:
    if roles is RoleOrder.ANY:
        return messages
    system = "user" if roles is RoleOrder.NO_SYSTEM else "system"
    turns = [Turn(system if m["role"] == "system" else m["role"], m["content"]) for m in messages]
    return [{"role": turn.role, "content": turn.text or _EMPTY_MESSAGE} for turn in alternating(turns)]


def outline(messages: Messages) -> Messages:
    """A few greetings that start and end as these messages do, with each step from one role to the next."""
    turns = [{"role": m["role"], "content": m["content"] and "Hello!"} for m in messages]
    outlined = turns[:1]
    for before, turn in pairwise(turns):
        if (before, turn) not in pairwise(outlined):
            outlined += [turn] if outlined[-1] == before else [before, turn]
    return outlined if outlined[-1:] == turns[-1:] else [*outlined, turns[-1]]


def with_renames(body: RequestBody, model: str, renamed: ParamRenames) -> RequestBody:
    named = {renamed.get(name, name): value for name, value in body.items()}
    return {"model": model, **{name: value for name, value in named.items() if name}}


def renames_for(sent: RequestBody, blamed: frozenset[str]) -> ParamRenames:
    """The rename that an error calls for, if it changes no reply. We apply stop words ourselves too."""
    if "max_tokens" in sent and "max_tokens" in blamed:
        return {"max_tokens": "max_completion_tokens"}
    return {"stop": None} if "stop" in sent and "stop" in blamed else {}


def min_prompt_tokens(messages: Messages) -> int:
    """A lower bound on the tokens that any tokenizer makes of the messages."""
    return int(0.9 * sum(_fewest_tokens(message["content"]) for message in messages))


def _fewest_tokens(text: str) -> int:
    words = text.split()  # The pattern is slow, so it gets only the words that may be several tokens.
    others = [word for word in words if len(word) > 16 or not word.isascii()]
    return len(words) - len(others) + len(_TOKEN.findall(" ".join(others)))
