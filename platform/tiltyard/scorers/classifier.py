"""A sequence classifier as a reward model. A decoder reads the context once for all of its candidates."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import RewardScores
from tiltyard.chat.templates import PAIR, RewardFormatterChoice
from tiltyard.chat.tokenizer import common_length
from tiltyard.engines.branches import PLAIN_ATTENTION
from tiltyard.engines.checkpoint import load_tokenizer
from tiltyard.scorers.batches import batch_tokens, batches
from tiltyard.scorers.classifier_input import Candidates, ClassifierInput, TokenRow
from tiltyard.scorers.loading import load_scorer, score_in_float32
from tiltyard.scorers.prompt_tree import PromptTree, fullest_trees, read_trees, use_tree_attention
from tiltyard.scorers.reply_scorer import ReplyScorer

# Decoders that are scored by a linear layer on one token's state. A test compares each with its plain self.
DECODERS = PLAIN_ATTENTION | {"gemma2", "gemma3_text", "olmo2", "phi", "qwen3_moe", "smollm3"}


class RewardClassifier(ReplyScorer[Candidates]):
    def __init__(
        self,
        folder: Path,
        formatter: RewardFormatterChoice,
        max_tokens: int,
        on_gpu: bool,
        reply_tokens: int | None = None,
    ) -> None:
        pretrained = load_tokenizer(folder)
        self._model = score_in_float32(load_scorer(AutoModelForSequenceClassification, folder, on_gpu))
        self._model.config.use_cache = False
        self._has_types = formatter == PAIR and "token_type_ids" in pretrained.model_input_names
        self._pad_token_id, self._on_gpu = self._model.config.pad_token_id, on_gpu
        positions = getattr(self._model.config, "max_position_embeddings", max_tokens)
        self._window: int = min(max_tokens, pretrained.model_max_length, positions)
        self._input = ClassifierInput(pretrained, formatter, self._window, reply_tokens)
        self._takes_trees = not self._has_types and use_tree_attention(self._model, DECODERS, self._window)

    def prepare(self, conversation: Conversation, replies: Sequence[str]) -> Candidates:
        return self._input.candidates(conversation, replies)

    @torch.inference_mode()
    def run(self, inputs: Sequence[Candidates]) -> list[RewardScores]:
        groups = [list(dict.fromkeys(candidates.rows)) for candidates in inputs]
        rows = list(itertools.chain(*groups))
        if self._takes_trees:
            trees = [self._tree(group) for group in groups if group]
            scores = list(itertools.chain(*read_trees(self._model, trees, self._read_last_tokens)))
        else:
            scores = self._score_padded(rows)
        rewards = dict(zip(rows, scores, strict=True))
        return [RewardScores(context, [rewards[row] for row in own]) for context, own in inputs]

    @torch.inference_mode()
    def run_full_batch(self) -> None:
        if self._takes_trees:
            read_trees(self._model, fullest_trees(self._window, self._on_gpu), self._read_last_tokens)
        else:
            row = self._input.longest_row()
            self._score_padded([row] * max(1, batch_tokens(self._on_gpu) // len(row.token_ids)))

    def _tree(self, rows: list[TokenRow]) -> PromptTree:
        lines = [self._up_to_scored_token(row.token_ids) for row in rows]
        shared = min(common_length(min(lines), max(lines)), min(map(len, lines)) - 1)
        return PromptTree(lines[0][:shared], [line[shared:] for line in lines])

    def _up_to_scored_token(self, token_ids: tuple[int, ...]) -> tuple[int, ...]:
        """A decoder is scored at its last token that is not padding, which many use to end a turn too."""
        while len(token_ids) > 1 and token_ids[-1] == self._pad_token_id:
            token_ids = token_ids[:-1]
        return token_ids

    def _read_last_tokens(self, tree: PromptTree, states: Tensor) -> Tensor:
        ends = itertools.accumulate(map(len, tree.rows))
        logits: Tensor = self._model.score(states[[len(tree.context) + end - 1 for end in ends]])
        return logits[:, -1]  # The only logit, or the second.

    def _score_padded(self, rows: list[TokenRow]) -> list[float]:
        scores: dict[int, float] = {}
        for batch in batches([len(row.token_ids) for row in rows], self._model.device):
            logits = self._model(**self._pad([rows[index] for index in batch])).logits
            scores |= dict(zip(batch, logits[:, -1].tolist(), strict=True))
        return [scores[index] for index in range(len(rows))]

    def _pad(self, rows: list[TokenRow]) -> dict[str, Tensor]:
        pad = self._pad_token_id
        if pad is None:
            # A decoder is scored at its last token that is not padding, and many name no padding token.
            last_tokens = {row.token_ids[-1] for row in rows}
            pad = self._model.config.pad_token_id = next(t for t in itertools.count() if t not in last_tokens)
        width = max(len(row.token_ids) for row in rows)

        def padded(lines: list[tuple[int, ...]], filler: int) -> Tensor:
            filled = [line + (filler,) * (width - len(line)) for line in lines]
            return torch.tensor(filled, device=self._model.device)

        inputs = {
            "input_ids": padded([row.token_ids for row in rows], pad),
            "attention_mask": padded([(1,) * len(row.token_ids) for row in rows], 0),
        }
        if self._has_types:
            inputs["token_type_ids"] = padded([row.type_ids for row in rows], 0)
        return inputs
