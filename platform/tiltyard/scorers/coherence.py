"""Any language model as a scorer of whether a reply makes sense where it stands.

The score is the reply's mean log-likelihood in context, plus its gain over having no context, less a
penalty for what was already said. Likelihood alone loves an echo, and the gain alone loves rare words.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoModelForCausalLM

from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.chat.reply import RewardScores
from tiltyard.chat.templates import RewardFormatterChoice, Templates
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.engines.checkpoint import load_tokenizer
from tiltyard.scorers.likelihood import Likelihoods
from tiltyard.scorers.loading import load_scorer
from tiltyard.scorers.prompt_tree import PromptTree
from tiltyard.scorers.reply_scorer import ReplyScorer
from tiltyard.scorers.reward_input import RewardInput

# In nats a token, for a reply with nothing new. It grows quadratically, as good replies repeat phrases too.
_REPETITION_PENALTY = 6.0


class _Candidates(NamedTuple):
    context: str
    trees: tuple[PromptTree, PromptTree]  # In context, and with none. Each distinct reply is a row.
    repeated: list[float]  # The share of each row that was said before.
    row_of_each_reply: list[int]


class CoherenceScorer(ReplyScorer[_Candidates]):
    def __init__(self, folder: Path, formatter: RewardFormatterChoice, max_tokens: int, on_gpu: bool) -> None:
        self._tokenizer = Tokenizer(load_tokenizer(folder))
        self._input = RewardInput(formatter, self._tokenizer)
        self._formatter = self._input.formatter
        self._model = load_scorer(AutoModelForCausalLM, folder, on_gpu)
        positions = getattr(self._model.config, "max_position_embeddings", 2 * max_tokens)
        self._max_tokens = min(max_tokens, positions // 2)  # For the context, and as many for the reply.
        self._likelihoods = Likelihoods(self._model, 2 * self._max_tokens)
        parts = self._formatter.split(GREETING)
        opening = self._formatter.join(parts)
        self._lead = " " if isinstance(formatter, Templates) and not opening[-1:].isspace() else ""
        # The end of the turn is scored too, so that a reply that breaks off, or is empty, pays for it.
        closing = self._formatter.join(parts, "MARKER").rpartition("MARKER")[2]
        self._end = self._tokenizer.encode(closing)[:1] or self._tokenizer.encode("\n")[-1:]

    def prepare(self, conversation: Conversation, replies: Sequence[str]) -> _Candidates:
        distinct = list(dict.fromkeys(replies))
        rows, (text, context) = list(map(self._row, distinct)), self._context(conversation)
        bare = conversation.model_copy(update={"memory": "", "prompt": "", "chat_history": ()})
        earlier = [conversation.memory, conversation.prompt, *(m.message for m in conversation.chat_history)]
        repeated = [
            max(repetition(reply, earlier), _repeated_share(row, []))
            for reply, row in zip(distinct, rows, strict=True)
        ]
        trees = PromptTree(context, rows), PromptTree(self._context(bare)[1], rows)
        return _Candidates(text, trees, repeated, list(map(distinct.index, replies)))

    @torch.inference_mode()
    def run(self, inputs: Sequence[_Candidates]) -> list[RewardScores]:
        means = self._likelihoods.of([tree for candidates in inputs for tree in candidates.trees])
        return list(map(_scores, inputs, means[::2], means[1::2]))

    @torch.inference_mode()
    def run_full_batch(self) -> None:
        self._likelihoods.run_full_batch()

    def _row(self, reply: str) -> list[int]:
        text = self._lead + self._tokenizer.escape(reply) if reply else ""
        return (self._tokenizer.encode(text) + self._end)[: self._max_tokens]

    def _context(self, conversation: Conversation) -> tuple[str, list[int]]:
        _, text, token_ids = self._input.context(conversation, self._max_tokens)
        return self._tokenizer.unescape(text), token_ids if len(token_ids) > 1 else self._end * 2 + token_ids


def _scores(candidates: _Candidates, in_context: list[float], no_context: list[float]) -> RewardScores:
    rewards = [
        2 * likely - bare - _REPETITION_PENALTY * repeated**2
        for likely, bare, repeated in zip(in_context, no_context, candidates.repeated, strict=True)
    ]
    return RewardScores(candidates.context, [rewards[row] for row in candidates.row_of_each_reply])


def repetition(reply: str, earlier: Iterable[str]) -> float:
    """The share of the reply's word trigrams that came before, in `earlier` or in the reply itself."""
    return _repeated_share(_words(reply), map(_words, earlier))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold()) or list(text.strip())


def _repeated_share(items: Sequence[Hashable], before: Iterable[Sequence[Hashable]]) -> float:
    if not items:
        return 1.0
    size = min(3, len(items))
    seen = {ngram for text in before for ngram in _ngrams(text, size)}
    ngrams = _ngrams(items, size)
    return 1 - len(set(ngrams) - seen) / len(ngrams)


def _ngrams(items: Sequence[Hashable], size: int) -> list[tuple[Hashable, ...]]:
    return [tuple(items[start : start + size]) for start in range(len(items) - size + 1)]
