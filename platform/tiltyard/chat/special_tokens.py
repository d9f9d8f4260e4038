"""Escapes users' text, so that only a template can write a special token.

Users' text is escaped before a template sees it, so every token that the rendered prompt spells is the
template's. Those are given secret names, and the prompt goes to a copy of the tokenizer that knows its
special tokens by no other name. The prompt is tokenized whole, so ordinary text gets its usual ids:
splitting it would lose the tokenizer's rules for the spaces around special tokens.
"""

import json
import re
import secrets
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

# Users' text never holds a lone surrogate, so one can stand in for a character, and offsets stay as they are.
_STAND_INS = [chr(code) for code in range(0xDC00, 0xE000)]
_BRACKETED = re.compile(r"[<\[].+[>\]]")
_HTML_TAG = re.compile(r"</?(?!think)[a-z]+\d?>")


def markup_tokens(pretrained: Any) -> list[str]:
    """The special tokens, and those that lack only the flag, as DeepSeek's roles and Qwen's <think> do."""
    template = str(pretrained.chat_template)

    def is_markup(token: Any) -> bool:
        if token.special:
            return len(token.content.strip()) > 1
        is_html = _HTML_TAG.fullmatch(token.content) and token.content not in template  # Gemma has <table>.
        return bool(_BRACKETED.fullmatch(token.content)) and not is_html

    return [token.content for token in pretrained.added_tokens_decoder.values() if is_markup(token)]


class Escaper:
    def __init__(self, tokens: Iterable[str], backend: Any) -> None:
        tokens = sorted(tokens, reverse=True)  # A token then comes before any that is its prefix.
        self._spellings = "\n".join(tokens)
        self._longest = max(map(len, tokens), default=0)
        self.token_pattern = _any_of(tokens)
        self._pattern = re.compile(f"({self.token_pattern})")
        # Templates also look for tags that are no tokens, and cut a message at them.
        edges = {"<", *(token.strip()[end] for token in tokens for end in (0, -1))}
        alphabet = [*sorted(edges), *sorted(set(self._spellings) - edges)]
        self._stand_ins = dict(zip(alphabet, _STAND_INS, strict=False))
        self._hide_edges = str.maketrans({edge: self._stand_ins[edge] for edge in edges})
        self._restore = str.maketrans({stand_in: char for char, stand_in in self._stand_ins.items()})
        secret = secrets.token_hex(8)
        self._secret_names = {token: f"<{secret}{number}>" for number, token in enumerate(tokens)}
        self._backend = _renamed(backend, self._secret_names)

    def escape(self, text: str) -> str:
        """The text, with stand-ins so that it forms no part of a token, as `/s` would in `<{user_name}>`."""
        if 0 < len(core := text.strip()) <= self._longest and core in self._spellings:
            text = text.replace(core[0], self._stand_ins.get(core[0], core[0]))
        return text.translate(self._hide_edges)

    def unescape(self, text: str) -> str:
        return text if text.isascii() else text.translate(self._restore)

    def encode(self, *texts: str, add_special_tokens: bool = False) -> Any:
        """The encoding of one text or a pair. Only the tokenizer's batch call releases the GIL."""
        first, *second = map(self._for_backend, texts)
        return self._backend.encode_batch_fast(
            [(first, *second) if second else first], add_special_tokens=add_special_tokens
        )[0]

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """The number of tokens in each text."""
        named = list(map(self._for_backend, texts))
        return list(map(len, self._backend.encode_batch_fast(named, add_special_tokens=False)))

    def _for_backend(self, text: str) -> str:
        return self.unescape(self._pattern.sub(lambda token: self._secret_names[token[0]], text))

    def token_starts(self, text: str) -> list[int]:
        starts, offset = [], 0
        for number, piece in enumerate(self._pattern.split(text)):
            if number % 2:
                starts.append(offset)
            elif piece:
                (encoded,) = self._backend.encode_batch([self.unescape(piece)], add_special_tokens=False)
                starts += [offset + start for start, _ in encoded.offsets]
            offset += len(piece)
        return starts


def _any_of(tokens: list[str]) -> str:
    """A pattern for any token, grouped by prefix: Mistral has a thousand, and `re` tries each in turn."""
    groups = (
        f"{re.escape(start)}(?:{'|'.join(re.escape(token[2:]) for token in group)})"
        for start, group in groupby(tokens, key=lambda token: token[:2])
    )
    return "|".join(groups) or "(?!)"


def _renamed(backend: Any, names: dict[str, str]) -> Any:
    """A copy of the tokenizer with tokens renamed, in its vocabulary too, or merges could still make them."""
    saved = json.loads(backend.to_str()) | {"truncation": None, "padding": None}
    model = saved["model"]
    for token in saved["added_tokens"]:
        token["content"] = names.get(token["content"], token["content"])
    if isinstance(model["vocab"], dict):
        model["vocab"] = {names.get(token, token): token_id for token, token_id in model["vocab"].items()}
    else:
        model["vocab"] = [(names.get(token, token), score) for token, score in model["vocab"]]
    if model.get("unk_token") in names:
        model["unk_token"] = names[model["unk_token"]]
    if "merges" in model:
        model["merges"] = [
            (left, right)
            for left, right in model["merges"]
            if not (left in names or right in names or left + right in names)
        ]
    return type(backend).from_str(json.dumps(saved))
