"""Turns sampled tokens into a candidate reply: cut at the first stop word, and without reasoning."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tiltyard.chat.reasoning import outside_tags, reasoning_tags, without_reasoning
from tiltyard.chat.tokenizer import Tokenizer


@dataclass(frozen=True)
class Candidate:
    text: str
    tokens: int
    was_capped: bool
    only_reasoned: bool = False


class StopWords:
    def __init__(self, words: Iterable[str], end_token_ids: Iterable[int], tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        token_ids, strings = set(end_token_ids), []
        for word in words:
            # Special tokens are dropped before text is matched, so "</s>" has to be known by its id.
            special = {token_id for token, token_id in tokenizer.special_tokens.items() if token in word}
            token_ids |= special
            if not special:
                strings.append(word)
        self.token_ids = frozenset(token_ids)
        self.strings = tuple(strings)
        self._think_tags = reasoning_tags(tokenizer.markup_tokens)

    def reached(self, token_ids: Sequence[int]) -> bool:
        if token_ids and token_ids[-1] in self.token_ids:
            return True
        return bool(self.strings) and self._first_stop(self._tokenizer.decode(token_ids)) is not None

    def candidate(self, token_ids: Sequence[int]) -> Candidate:
        """The reply in these sampled tokens. Both engines end here, so both cut text alike."""
        ended = bool(token_ids) and token_ids[-1] in self.token_ids
        sampled = token_ids[:-1] if ended else token_ids
        decoded = self._tokenizer.decode(sampled)
        answer = self._decode_answer(sampled) if self._think_tags else decoded
        text = without_reasoning(answer[: self._first_stop(answer)])
        stop = self._first_stop(decoded)
        was_capped = not ended and stop is None
        only_reasoned = not text and (answer != decoded or bool(decoded[:stop].strip()))
        return Candidate(text, len(token_ids), was_capped, only_reasoned)

    def _decode_answer(self, token_ids: Sequence[int]) -> str:
        """The text outside the reasoning. Its tags may be special tokens, which plain decoding would drop."""
        text = outside_tags(self._tokenizer.decode(token_ids, skip_special_tokens=False), self._think_tags)
        for token in self._tokenizer.special_tokens:
            text = text.replace(token, "")
        return text

    def _first_stop(self, text: str) -> int | None:
        return min((index for word in self.strings if (index := text.find(word)) >= 0), default=None)
