"""A chat request, in Chaiverse's format."""

import difflib
from typing import Any, Self

from pydantic import model_validator

from tiltyard.reading.fields import Frozen, Text, suggest, unknown_field


class Message(Frozen):
    sender: Text
    message: Text

    @property
    def from_user(self) -> bool:
        return self.sender.strip().lower() == "user"


class Conversation(Frozen):
    memory: Text = ""
    prompt: Text = ""
    bot_name: Text = "Bot"
    user_name: Text = "You"
    chat_history: tuple[Message, ...]

    @model_validator(mode="before")
    @classmethod
    def _no_misspelt_fields(cls, data: Any) -> Any:
        """Exported chats carry ids and dates, which are ignored; `memroy` would lose the persona."""
        if not isinstance(data, dict):
            return data
        absent = [name for name in cls.model_fields if name not in data]
        for name in map(str, data):
            if name not in cls.model_fields and difflib.get_close_matches(name.lower(), absent, cutoff=0.8):
                raise unknown_field(name, suggest(name, absent))
        return {name: value for name, value in data.items() if value is not None}

    def prompt_lengths(self) -> list[int]:
        """The length of the history at each point where the user has just spoken."""
        return [length for length, message in enumerate(self.chat_history, 1) if message.from_user]

    def up_to(self, length: int) -> Self:
        return self.model_copy(update={"chat_history": self.chat_history[:length]})


# The least that any formatter and model must be able to answer.
GREETING = Conversation(chat_history=(Message(sender="user", message="Hello!"),))
