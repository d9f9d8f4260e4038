"""Any language model as a scorer of whether a reply makes sense where it stands.

The score is the reply's mean log-likelihood in context, plus its gain over having no context, less a
penalty for what was already said. Likelihood alone loves an echo, and the gain alone loves rare words.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.chat.reply import RewardScores
from tiltyard.chat.templates import RewardFormatterChoice, Templates
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.engines.checkpoint import load_tokenizer
from tiltyard.scorers.likelihood import PromptTree, likelihoods
from tiltyard.scorers.loading import load_scorer
from tiltyard.scorers.reward_input import RewardInput

# In nats a token, for a reply with nothing new. It grows quadratically, as good replies repeat phrases too.
_REPETITION_PENALTY = 6.0


class CoherenceScorer:
    def __init__(self, folder: Path, formatter: RewardFormatterChoice, max_tokens: int, on_gpu: bool) -> None:
        self._tokenizer = Tokenizer(load_tokenizer(folder))
        self._input = RewardInput(formatter, self._tokenizer)
        self._formatter = self._input.formatter
        self._model = load_scorer(AutoModelForCausalLM, folder, on_gpu)
        positions = getattr(self._model.config, "max_position_embeddings", 2 * max_tokens)
        self._max_tokens = min(max_tokens, positions // 2)  # For the context, and as many for the reply.
        parts = self._formatter.split(GREETING)
        opening = self._formatter.join(parts)
        self._lead = " " if isinstance(formatter, Templates) and not opening[-1:].isspace() else ""
        # The end of the turn is scored too, so that a reply that breaks off, or is empty, pays for it.
        closing = self._formatter.join(parts, "MARKER").rpartition("MARKER")[2]
        self._end = self._tokenizer.encode(closing)[:1] or self._tokenizer.encode("\n")[-1:]

    def score(self, conversation: Conversation, replies: Sequence[str]) -> RewardScores:
        return self.score_all([(conversation, replies)])[0]

    @torch.inference_mode()
    def score_all(self, requests: Sequence[tuple[Conversation, Sequence[str]]]) -> list[RewardScores]:
        texts, trees = [], []
        for conversation, replies in requests:
            rows = [self._row(reply) for reply in dict.fromkeys(replies)]
            text, context = self._context(conversation)
            bare = conversation.model_copy(update={"memory": "", "prompt": "", "chat_history": ()})
            texts.append(text)
            trees += [PromptTree(context, rows), PromptTree(self._context(bare)[1], rows)]
        means = likelihoods(self._model, trees)
        return [
            RewardScores(text, _rewards(*request, tree.rows, in_context, no_context))
            for request, text, tree, in_context, no_context in zip(
                requests, texts, trees[::2], means[::2], means[1::2], strict=True
            )
        ]

    def _row(self, reply: str) -> list[int]:
        text = self._lead + self._tokenizer.escape(reply) if reply else ""
        return (self._tokenizer.encode(text) + self._end)[: self._max_tokens]

    def _context(self, conversation: Conversation) -> tuple[str, list[int]]:
        text = self._formatter.join(self._input.context(conversation, self._max_tokens))
        token_ids = self._formatter.encode(text)
        return self._tokenizer.unescape(text), token_ids if len(token_ids) > 1 else self._end * 2 + token_ids


def _rewards(
    conversation: Conversation,
    replies: Sequence[str],
    rows: list[list[int]],
    in_context: list[float],
    no_context: list[float],
) -> list[float]:
    """A reward for each of `replies`. `rows` and the two likelihoods have an item for each distinct reply."""
    earlier = [conversation.memory, conversation.prompt, *(m.message for m in conversation.chat_history)]
    rewards = {}
    for reply, row, likely, bare in zip(dict.fromkeys(replies), rows, in_context, no_context, strict=True):
        repeated = max(repetition(reply, earlier), _repeated_share(row, []))
        rewards[reply] = 2 * likely - bare - _REPETITION_PENALTY * repeated**2
    return [rewards[reply] for reply in replies]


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
