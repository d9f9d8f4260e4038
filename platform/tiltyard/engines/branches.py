"""Decoding several candidates as branches of one prompt, which is prefilled once."""

from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import DynamicCache

from tiltyard.engines.checkpoint import only_last_logits
from tiltyard.engines.prefix_cache import PrefixCache


class Branches(Protocol):
    first_logits: Tensor
    cached_tokens: int

    def advance(self, parents: Tensor, tokens: Tensor) -> Tensor:
        """Continues branch `parents[i]` of the last step with `tokens[i]`. Returns each new one's logits."""


def _prefill(model: Any, prompt: Tensor, cache: Any = None) -> tuple[Tensor, Any]:
    output = model(
        input_ids=prompt[None], past_key_values=cache, use_cache=True, **only_last_logits(model, 1)
    )
    return output.logits[0, -1:], output.past_key_values


class SharedBranches:
    """All branches lie in one sequence behind the prompt, and a mask shows each only its own tokens.

    The prompt's KV cache exists once, so a step moves a fraction of the memory that a batch would.
    """

    def __init__(self, model: Any, prompt: Tensor, prefix_cache: PrefixCache, salt: str | None) -> None:
        self._model = model
        self._cache = DynamicCache()
        for layer, (keys, values) in enumerate(prefix_cache.get(prompt.tolist(), salt)):
            self._cache.update(keys, values, layer)
        self.cached_tokens = int(self._cache.get_seq_length())
        self.first_logits, _ = _prefill(model, prompt[self.cached_tokens :], self._cache)
        # A cache grows by making new tensors, so the stored ones never change.
        prefix_cache.put(prompt.tolist(), salt, [(layer.keys, layer.values) for layer in self._cache.layers])
        self._position = len(prompt)
        self._visible = torch.ones(1, len(prompt), dtype=torch.bool, device=prompt.device)

    def advance(self, parents: Tensor, tokens: Tensor) -> Tensor:
        new_columns = torch.eye(len(tokens), dtype=torch.bool, device=tokens.device)
        self._visible = torch.cat([self._visible[parents], new_columns], dim=1)
        output = self._model(
            input_ids=tokens[None],
            position_ids=torch.full_like(tokens, self._position)[None],
            attention_mask=_additive_mask(self._visible, self._model.dtype)[None, None],
            past_key_values=self._cache,
            use_cache=True,
        )
        self._position += 1
        logits: Tensor = output.logits[0]
        return logits


class CopiedBranches:
    """Each branch is a row of a batch with a copy of the KV cache, which works for any architecture.

    It serves what `SharedBranches` cannot, such as a prompt past a sliding window, and has no prefix cache.
    """

    cached_tokens = 0

    def __init__(self, model: Any, prompt: Tensor) -> None:
        self._model = model
        self.first_logits, self._cache = _prefill(model, prompt)
        self._rows = 1

    def advance(self, parents: Tensor, tokens: Tensor) -> Tensor:
        if parents.tolist() != list(range(self._rows)):
            self._cache.reorder_cache(parents)
            self._rows = len(parents)
        output = self._model(input_ids=tokens[:, None], past_key_values=self._cache, use_cache=True)
        logits: Tensor = output.logits[:, -1]
        return logits


# Families whose attention depends only on the mask and position ids: no ALiBi, convolution or recurrence.
PLAIN_ATTENTION = {"llama", "mistral", "mixtral", "qwen2", "qwen3", "gemma", "gpt2", "gpt_neox"}


def _takes_custom_mask(model: Any, tokens: int) -> bool:
    window = getattr(model.config, "sliding_window", None)
    return model.config.model_type in PLAIN_ATTENTION and (not window or tokens < window)


def _additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)


def start_branches(
    model: Any, prompt: Tensor, new_tokens: int, cache: PrefixCache, salt: str | None
) -> Branches:
    """Prefills the prompt. `new_tokens` is the most that all candidates together will add."""
    if _takes_custom_mask(model, len(prompt) + new_tokens):
        return SharedBranches(model, prompt, cache, salt)
    return CopiedBranches(model, prompt)
