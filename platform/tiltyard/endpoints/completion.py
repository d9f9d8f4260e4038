"""A reply from an endpoint."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from tiltyard.chat.reasoning import without_reasoning
from tiltyard.chat.reply import Reply, ScoredCandidate

_SMALLEST_CONTEXT = 200  # A count under this is a placeholder, or leaves out what was cached.
# Some chat templates open the thoughts in the prompt, so that the reply only closes them.
_CLOSED_THOUGHTS = re.compile(r"</think>[^\S\n]*$", re.MULTILINE)


@dataclass(frozen=True)
class Completion:
    text: str
    input_tokens: int | None
    output_tokens: int | None
    was_capped: bool
    cached_tokens: int | None = None
    has_reasoning: bool = False  # Apart from the text.
    input_cut: bool = False

    def spoken(self, stopping_words: Sequence[str] | None = None) -> Self:
        """What a user would be shown: the text after any thoughts, up to the first stop word."""
        closed = None if "<think>" in self.text else _CLOSED_THOUGHTS.search(self.text)
        said = without_reasoning(self.text[closed.end() :] if closed else self.text)
        end = min((said.index(word) for word in stopping_words or () if word in said), default=None)
        return replace(
            self,
            text=said[:end].strip(),
            was_capped=self.was_capped and end is None,
            has_reasoning=self.has_reasoning or said != self.text,
        )

    def of_prompt(self, least_tokens: int) -> Self:
        """With `input_cut`, if the server counted fewer tokens than the prompt must have had."""
        counted, cached = self.input_tokens or 0, self.cached_tokens or 0
        read = counted + cached if cached > counted else counted  # Then the count leaves the cached out.
        return replace(self, input_cut=_SMALLEST_CONTEXT <= read < least_tokens)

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
