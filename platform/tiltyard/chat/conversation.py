"""A chat request, in Chaiverse's format."""

import hashlib
import json
from collections.abc import Iterable
from itertools import islice, takewhile
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator
from pydantic.dataclasses import dataclass
from pydantic.json_schema import SkipJsonSchema

from tiltyard.schema.fields import Text
from tiltyard.schema.hints import nearest, suggest, unknown_field
from tiltyard.schema.models import Frozen

DEFAULT_BOT_NAME = "Bot"
_MAX_SPELLCHECKED = 100  # Unknown fields. difflib is slow, and a request may have thousands.
_NOT_SPELLCHECKED = ("tags", "shared_ids", "starts_a_group")
_BOT_ALIASES = {"", "bot", "assistant", "ai", "model"}


def _normalize(name: str) -> str:
    return name.strip().lower()


@dataclass(frozen=True, slots=True)  # A pydantic model would take ten times the memory.
class Message:
    sender: Text
    message: Text

    @property
    def from_user(self) -> bool:
        return _normalize(self.sender) == "user"


class Turn(NamedTuple):
    """A message with its role, as a model receives it."""

    role: str  # user, assistant or system.
    text: str
    speaker: str = ""  # The character's name, on an assistant's turn in a group chat.

    @property
    def named_text(self) -> str:
        """The text after the speaker's name, for a format that has roles but no names."""
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


class Conversation(Frozen):
    memory: Text = ""
    prompt: Text = ""
    bot_name: Text = DEFAULT_BOT_NAME
    user_name: Text = "You"
    chat_history: tuple[Message, ...] = Field(fail_fast=True)
    # Left out when empty, so that a file without tags has one fingerprint in every store.
    tags: tuple[str, ...] = Field(default=(), exclude_if=lambda tags: not tags)
    # Stand-ins for the conversation and session ids that other chats of its file have too.
    shared_ids: SkipJsonSchema[tuple[str, ...]] = Field(
        default=(), exclude_if=lambda ids: not ids, fail_fast=True
    )
    # Set on the start of a group chat, in which only one of the characters has spoken so far.
    starts_a_group: SkipJsonSchema[bool] = Field(default=False, exclude_if=lambda starts: not starts)

    @model_validator(mode="before")
    @classmethod
    def _no_misspelt_fields(cls, data: Any) -> Any:
        """Ignores an export's ids and dates, but refuses `memroy`, which would lose the persona."""
        if not isinstance(data, dict):
            return data
        absent = [name for name in cls.model_fields if name not in (*data, *_NOT_SPELLCHECKED)]
        unknown = (str(name) for name in data if name not in cls.model_fields)
        for name in islice(unknown, _MAX_SPELLCHECKED):
            if nearest(name, absent, cutoff=0.8):
                raise unknown_field(name, suggest(name, absent))
        fields = {name: value for name, value in data.items() if value is not None}
        return fields | {"tags": _parse_tags(fields.get("tags", fields.get("tag")))}

    def turns(self) -> tuple[Turn, ...]:
        """The history with roles. Turns have a speaker only if several characters speak."""
        speakers = self._character_names() if self._is_group() else {}
        roles = {sender: self._role_of(sender) for sender in self._senders()}
        return tuple(
            Turn(roles[message.sender], message.message, speakers.get(message.sender, ""))
            for message in self.chat_history
        )

    def _senders(self) -> set[str]:
        return {message.sender for message in self.chat_history}

    def _character_names(self) -> dict[str, str]:
        return {
            sender: self.bot_name if _normalize(sender) in _BOT_ALIASES else sender
            for sender in self._senders()
            if self._role_of(sender) == "assistant"
        }

    def _is_group(self) -> bool:
        names = set(map(_normalize, self._character_names().values()))
        return self.starts_a_group or len(names - _BOT_ALIASES) > 1

    def _role_of(self, sender: str) -> str:
        if (name := _normalize(sender)) == "user":
            return "user"
        return "system" if name == "system" and _normalize(self.bot_name) != "system" else "assistant"

    def prompt_lengths(self) -> list[int]:
        """The length of the history at each point where the user has just spoken."""
        return [length for length, message in enumerate(self.chat_history, 1) if message.from_user]

    def prompt_digests(self) -> dict[int, bytes]:
        """A hash of all that a model is given at each prompt, by the length of the history there."""
        start = [self.memory, self.prompt, self.bot_name, self.user_name, self._is_group()]
        digest, digests = hashlib.blake2b(json.dumps(start).encode(), digest_size=16), {}
        for length, message in enumerate(self.chat_history, 1):
            digest.update(json.dumps([message.sender, message.message]).encode())
            if message.from_user:
                digests[length] = digest.digest()
        return digests

    def reply_at(self, length: int) -> str | None:
        """What the bot said next, with a line for each of its messages. None if it was not next to speak."""
        names = self._character_names()
        bots = {s for s in names if not self._is_group() or _normalize(names[s]) == _normalize(self.bot_name)}
        said = [m.message for m in takewhile(lambda m: m.sender in bots, self.chat_history[length:])]
        return "\n".join(said) if said else None

    def up_to(self, length: int) -> Self:
        start = self.model_copy(update={"chat_history": self.chat_history[:length]})
        if self._is_group() and not start._is_group():
            return start.model_copy(update={"starts_a_group": True})
        return start


def fingerprint_of(conversations: Iterable[Conversation]) -> str:
    digest = hashlib.sha256()
    for conversation in conversations:
        digest.update(conversation.model_dump_json().encode())
    return digest.hexdigest()[:16]


def _parse_tags(value: Any) -> tuple[str, ...]:
    """The text tags in a value. Other values are ignored, as an export may use the field differently."""
    values = value if isinstance(value, list | tuple) else [value]
    words = (
        str(tag).encode(errors="replace").decode().strip() for tag in values if isinstance(tag, str | int)
    )
    return tuple(dict.fromkeys(filter(None, words)))


# The smallest request, which every formatter and model must be able to answer.
GREETING = Conversation(chat_history=(Message(sender="user", message="Hello!"),))
