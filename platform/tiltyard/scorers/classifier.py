"""A sequence classifier as a reward model. It reads the conversation and a candidate."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoModelForSequenceClassification

from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.chat.formatter import Parts
from tiltyard.chat.reply import RewardScores
from tiltyard.chat.templates import PAIR, RewardFormatterChoice, Templates
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.engines.checkpoint import load_tokenizer
from tiltyard.scorers.batches import batches
from tiltyard.scorers.loading import load_scorer, score_in_float32
from tiltyard.scorers.reward_input import RewardInput

_MARKER = "MARKER"


class _EncodedInput(NamedTuple):
    token_ids: tuple[int, ...]
    type_ids: tuple[int, ...]


class RewardClassifier:
    def __init__(
        self,
        folder: Path,
        formatter: RewardFormatterChoice,
        max_tokens: int,
        on_gpu: bool,
        reply_tokens: int | None = None,
    ) -> None:
        """`reply_tokens`, at most half the window, are reserved, so that all replies get one context."""
        pretrained = load_tokenizer(folder)
        self._tokenizer = Tokenizer(pretrained)
        self._choice, self._input = formatter, RewardInput(formatter, self._tokenizer)
        self._formatter = self._input.formatter
        self._model = score_in_float32(load_scorer(AutoModelForSequenceClassification, folder, on_gpu))
        self._model.config.use_cache = False
        self._has_types = formatter == PAIR and "token_type_ids" in pretrained.model_input_names
        self._pad_token_id = self._model.config.pad_token_id
        positions = getattr(self._model.config, "max_position_embeddings", max_tokens)
        self._window: int = min(max_tokens, pretrained.model_max_length, positions)
        greeting = self._formatter.split(GREETING)
        opening = self._formatter.encode(self._formatter.join(greeting))
        closing = len(self._encode(greeting, "").token_ids) - len(opening)
        self._context_tokens = self._window - closing - min(reply_tokens or self._window, self._window // 2)

    def score(self, conversation: Conversation, replies: Sequence[str]) -> RewardScores:
        return self.score_all([(conversation, replies)])[0]

    @torch.inference_mode()
    def score_all(self, requests: Sequence[tuple[Conversation, Sequence[str]]]) -> list[RewardScores]:
        contexts, rows = [], []
        for conversation, replies in requests:
            context = self._input.context(conversation, self._context_tokens)
            by_reply = {reply: self._row(context, reply) for reply in set(replies)}
            contexts.append(self._before_reply(context))
            rows.append([by_reply[reply] for reply in replies])
        distinct, rewards = list(dict.fromkeys(itertools.chain(*rows))), dict[_EncodedInput, float]()
        for indices in batches([len(row.token_ids) for row in distinct], self._model.device):
            batch = [distinct[index] for index in indices]
            logits = self._model(**self._pad(batch)).logits
            rewards |= dict(zip(batch, logits[:, -1].tolist(), strict=True))  # The only logit, or the second.
        scores = ([rewards[row] for row in candidates] for candidates in rows)
        return list(map(RewardScores, contexts, scores))

    def _before_reply(self, context: Parts) -> str:
        text = self._formatter.join(context, _MARKER)
        if self._choice != PAIR:
            text = text.rpartition(_MARKER)[0].rstrip(" ")
        return self._tokenizer.unescape(text)

    def _row(self, context: Parts, reply: str) -> _EncodedInput:
        """The encoded context and reply. A reply that is too long loses its end."""
        reply = self._tokenizer.escape(reply)
        while (excess := len((row := self._encode(context, reply)).token_ids) - self._window) > 0 and reply:
            reply = self._tokenizer.start_of(reply[:-1], self._tokenizer.count(reply) - excess)
        return row

    def _encode(self, context: Parts, reply: str) -> _EncodedInput:
        text = self._formatter.join(context, reply)
        if self._choice == PAIR:
            token_ids, type_ids = self._tokenizer.encode_for_classifier(text, reply)
        elif isinstance(self._choice, Templates):
            token_ids, type_ids = self._tokenizer.encode_for_classifier(text)
        else:
            token_ids, type_ids = self._formatter.encode(text), []
        return _EncodedInput(tuple(token_ids), tuple(type_ids))

    def _pad(self, rows: list[_EncodedInput]) -> dict[str, torch.Tensor]:
        pad = self._pad_token_id
        if pad is None:
            # A decoder is scored at its last token that is not padding, and many name no padding token.
            last_tokens = {row.token_ids[-1] for row in rows}
            pad = self._model.config.pad_token_id = next(t for t in itertools.count() if t not in last_tokens)
        width = max(len(row.token_ids) for row in rows)

        def padded(lines: list[tuple[int, ...]], filler: int) -> torch.Tensor:
            filled = [line + (filler,) * (width - len(line)) for line in lines]
            return torch.tensor(filled, device=self._model.device)

        inputs = {
            "input_ids": padded([row.token_ids for row in rows], pad),
            "attention_mask": padded([(1,) * len(row.token_ids) for row in rows], 0),
        }
        if self._has_types:
            inputs["token_type_ids"] = padded([row.type_ids for row in rows], 0)
        return inputs
