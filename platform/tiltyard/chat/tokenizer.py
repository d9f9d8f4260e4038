"""The part of a Hugging Face tokenizer that formatting and truncation need."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

from jinja2 import TemplateError

from tiltyard.chat.jinja import render
from tiltyard.chat.special_tokens import Escaper, markup_tokens
from tiltyard.chat.token_counts import TokenCounts


class Tokenizer:
    """A tokenizer that reads a spelled-out special token as that token, unless the text has been escaped."""

    def __init__(self, pretrained: Any) -> None:
        self._pretrained = pretrained
        self.has_chat_template = bool(pretrained.chat_template)
        self.special_tokens: dict[str, int] = {
            token.content: token_id
            for token_id, token in pretrained.added_tokens_decoder.items()
            if token.special
        }
        self.markup_tokens = frozenset(markup_tokens(pretrained))
        self._escaper = Escaper(self.markup_tokens, pretrained.backend_tokenizer)
        self.escape, self.unescape = self._escaper.escape, self._escaper.unescape
        bos = pretrained.bos_token_id
        self._bos = [bos] if bos is not None and pretrained.encode("a")[:1] == [bos] else []
        self._bos_text = str(pretrained.bos_token) if self._bos else ""
        self.counts = TokenCounts(self._escaper, pretrained.get_vocab())

    def encode(self, text: str) -> list[int]:
        """The text's token ids, with no BOS or EOS added."""
        return list(self._escaper.encode(text).ids)

    def count(self, text: str) -> int:
        return self.counts.of([text])[0]

    def lacks_bos(self, text: str) -> bool:
        """Whether the model expects a BOS that the text does not spell."""
        return not text.startswith(self._bos_text)

    def encode_from_start(self, text: str) -> list[int]:
        """The token ids with exactly one BOS if the model expects it, whether or not the text spells it."""
        token_ids = self.encode(text)
        return token_ids if token_ids[:1] == self._bos else self._bos + token_ids

    def encode_for_classifier(self, *texts: str) -> tuple[list[int], list[int]]:
        """The token ids and type ids of one text or a pair, with the tokenizer's own [CLS] and [SEP]."""
        encoded = self._escaper.encode(*texts, add_special_tokens=True)
        first = 1 if self._bos and encoded.ids[:2] == self._bos * 2 else 0  # Drops a second BOS.
        return encoded.ids[first:], encoded.type_ids[first:]

    def decode(self, token_ids: Sequence[int], skip_special_tokens: bool = True) -> str:
        return str(
            self._pretrained.decode(
                token_ids, skip_special_tokens=skip_special_tokens, clean_up_tokenization_spaces=False
            )
        )

    def token_starts(self, text: str) -> list[int]:
        """The index in the text at which each token starts, which is where the text can be cut."""
        return self._escaper.token_starts(text)

    def start_of(self, text: str, tokens: int) -> str:
        """The text of the first tokens, without the trailing space that RoBERTa would count as one more."""
        if self.count(text) <= tokens:
            return text
        return text[: self.token_starts(text)[tokens]].rstrip(" ") if tokens > 0 else ""

    def apply_chat_template(self, messages: Sequence[Mapping[str, object]], open_reply: bool) -> str:
        """The text that transformers' method of this name returns."""
        template = self._pretrained.chat_template
        if isinstance(template, dict) and not (template := template.get("default")):
            raise TemplateError("it is several named templates, and none of them is named default")
        variables = {
            "messages": messages,
            "add_generation_prompt": open_reply,
            "tools": None,
            "documents": None,
        }
        # A reply of a few dozen tokens would otherwise be the start of the model's reasoning.
        return render(template, self._pretrained.special_tokens_map | variables | {"enable_thinking": False})


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    """The number of tokens that both start with."""
    return sum(takewhile(bool, map(eq, first, second)))
