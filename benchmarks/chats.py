"""The serving benchmarks' work: chats of random words, each of which is one token."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

Chat = dict[str, Any]  # The body of a chat request.

# Mistral-Nemo's template adds 3 tokens to a message and its reply. The rest is for the start and the persona.
_MARKUP, _SPARE = 3, 8


class Chats:
    """A user's messages have the same lengths on every side, but no text is ever sent twice.

    So sides that share a server find nothing of each other's in its prefix cache.
    """

    def __init__(self, words: Sequence[str], window: int, reply_tokens: int) -> None:
        self._words, self._window, self._reply_tokens = words, window, reply_tokens
        self._draw = random.Random(0)

    def new_prompts(self, user: int) -> Iterator[Chat]:
        """Unrelated chats that just fit the window, so that every side reads all of each."""
        lengths = random.Random(user)
        while True:
            yield self._chat(self._window - _SPARE, lengths)

    def long_chat(self, user: int) -> Iterator[Chat]:
        """The turns of one chat. It starts at two to three windows, so that users step at different turns."""
        lengths = random.Random(user)
        chat = self._chat(lengths.randrange(2 * self._window, 3 * self._window), lengths)
        while True:
            yield chat
            turn = [self._message("Bot", self._reply_tokens), self._message("user", self._question(lengths))]
            chat = chat | {"chat_history": chat["chat_history"] + turn}

    def reply(self) -> str:
        return self._text(self._reply_tokens)

    def _chat(self, tokens: int, lengths: random.Random) -> Chat:
        """A persona of an eighth of the window, and as many turns as make `tokens` in all."""
        persona, history = self._window // 8, []
        left = tokens - persona
        while (turn := (question := self._question(lengths)) + self._reply_tokens + _MARKUP) < left:
            history += [self._message("user", question), self._message("Bot", self._reply_tokens)]
            left -= turn
        return {"memory": self._text(persona), "chat_history": [*history, self._message("user", left)]}

    def _question(self, lengths: random.Random) -> int:
        return lengths.randint(self._reply_tokens // 8, 3 * self._reply_tokens // 8)

    def _message(self, sender: str, tokens: int) -> dict[str, str]:
        return {"sender": sender, "message": self._text(tokens)}

    def _text(self, tokens: int) -> str:
        return " ".join(self._draw.choices(self._words, k=tokens))
