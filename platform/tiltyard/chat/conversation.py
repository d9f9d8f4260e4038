"""A chat request, in Chaiverse's format."""

import dataclasses
import hashlib
from collections.abc import Iterable
from itertools import islice
from typing import Any, Self

from pydantic import Field, model_validator
from pydantic.dataclasses import dataclass
from pydantic.json_schema import SkipJsonSchema

from tiltyard.schema.fields import Text
from tiltyard.schema.hints import nearest, suggest, unknown_field
from tiltyard.schema.models import Frozen

_MOST_SPELLCHECKED = 100  # Of a chat's unknown fields. difflib is slow, and a request may have thousands.
_NOT_SPELLCHECKED = ("tags", "shared_ids", "starts_a_group")
_WORDS_FOR_THE_BOT = {"", "bot", "assistant", "ai", "model"}


def _plain(name: str) -> str:
    return name.strip().lower()


@dataclass(frozen=True, slots=True)  # A model would take ten times the memory.
class Message:
    sender: Text
    message: Text

    @property
    def from_user(self) -> bool:
        return _plain(self.sender) == "user"


@dataclasses.dataclass(frozen=True)
class Turn:
    """A message as a model is given it."""

    role: str  # user, assistant or system.
    text: str
    speaker: str = ""  # Of an assistant's turn in a group chat.

    @property
    def named_text(self) -> str:
        """For a format that has roles but no names."""
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


class Conversation(Frozen):
    memory: Text = ""
    prompt: Text = ""
    bot_name: Text = "Bot"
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
        """Exported chats carry ids and dates, which are ignored; `memroy` would lose the persona."""
        if not isinstance(data, dict):
            return data
        absent = [name for name in cls.model_fields if name not in (*data, *_NOT_SPELLCHECKED)]
        unknown = (str(name) for name in data if name not in cls.model_fields)
        for name in islice(unknown, _MOST_SPELLCHECKED):
            if nearest(name, absent, cutoff=0.8):
                raise unknown_field(name, suggest(name, absent))
        given = {name: value for name, value in data.items() if value is not None}
        return given | {"tags": _tags(given.get("tags", given.get("tag")))}

    def turns(self) -> tuple[Turn, ...]:
        """Where several characters speak, each turn has its sender's name. Otherwise all are the bot's."""
        speakers = self._characters() if self._is_group() else {}
        return tuple(
            Turn(self._role_of(one.sender), one.message, speakers.get(one.sender, ""))
            for one in self.chat_history
        )

    def _characters(self) -> dict[str, str]:
        """The name of each sender on the bot's side."""
        return {
            sender: self.bot_name if _plain(sender) in _WORDS_FOR_THE_BOT else sender
            for sender in {message.sender for message in self.chat_history}
            if self._role_of(sender) == "assistant"
        }

    def _is_group(self) -> bool:
        names = set(map(_plain, self._characters().values()))
        return self.starts_a_group or len(names - _WORDS_FOR_THE_BOT) > 1

    def _role_of(self, sender: str) -> str:
        if _plain(sender) == "user":
            return "user"
        return "system" if _plain(sender) == "system" != _plain(self.bot_name) else "assistant"

    def prompt_lengths(self) -> list[int]:
        """The length of the history at each point where the user has just spoken."""
        return [length for length, message in enumerate(self.chat_history, 1) if message.from_user]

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


def _tags(given: Any) -> tuple[str, ...]:
    """An export may use the field for something else, which is no reason to refuse its chats."""
    listed = given if isinstance(given, list | tuple) else [given]
    words = (
        str(tag).encode(errors="replace").decode().strip() for tag in listed if isinstance(tag, str | int)
    )
    return tuple(dict.fromkeys(filter(None, words)))


# The least that any formatter and model must be able to answer.
GREETING = Conversation(chat_history=(Message(sender="user", message="Hello!"),))
