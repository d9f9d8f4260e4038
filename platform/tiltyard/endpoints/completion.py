"""An endpoint's completion, and the part of it that a user would see."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from tiltyard.chat.reasoning import without_reasoning
from tiltyard.chat.reply import Reply, ScoredCandidate

_MIN_CONTEXT = 200  # Tokens. A lower count is a placeholder, or leaves out what was cached.
# Some chat templates open the reasoning in the prompt, so that the reply only closes it.
_END_OF_REASONING = re.compile(r"</think>[^\S\n]*$", re.MULTILINE)


@dataclass(frozen=True)
class Completion:
    text: str
    input_tokens: int | None
    output_tokens: int | None
    was_capped: bool
    cached_tokens: int | None = None
    has_reasoning: bool = False  # Whether the model also returned reasoning, which `text` leaves out.
    input_cut: bool = False

    def visible(self, stopping_words: Sequence[str] | None = None) -> Self:
        """The completion as a user would see it: the text after any reasoning, up to the first stop word."""
        closed = None if "<think>" in self.text else _END_OF_REASONING.search(self.text)
        answer = without_reasoning(self.text[closed.end() :] if closed else self.text)
        end = min((answer.index(word) for word in stopping_words or () if word in answer), default=None)
        return replace(
            self,
            text=answer[:end].strip(),
            was_capped=self.was_capped and end is None,
            has_reasoning=self.has_reasoning or answer != self.text,
        )

    def with_input_cut(self, min_tokens: int) -> Self:
        """A copy with `input_cut` set if the server counted fewer tokens than the prompt must have."""
        counted, cached = self.input_tokens or 0, self.cached_tokens or 0
        read = counted + cached if cached > counted else counted  # Then the count leaves the cached out.
        return replace(self, input_cut=_MIN_CONTEXT <= read < min_tokens)

    def as_reply(self, model_name: str) -> Reply:
        return Reply(
            model_input="",
            reward_input=None,
            model_output=self.text,
            model_name=model_name,
            candidates=(ScoredCandidate(text=self.text, reward=None, tokens=self.output_tokens),),
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            input_cut=self.input_cut,
            reply_capped=self.was_capped,
            cached_tokens=self.cached_tokens,
        )
