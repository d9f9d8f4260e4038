"""The mean log-likelihood of several continuations of a context, which is computed once."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tiltyard.engines.branches import PLAIN_ATTENTION
from tiltyard.scorers.batches import LOGITS_AT_ONCE, batches
from tiltyard.scorers.prompt_tree import PromptTree, fullest_trees, read_trees, use_tree_attention

_COPIES = 8  # Of a context's KV cache, at once.


class Likelihoods:
    """For trees of up to `positions` tokens from root to leaf. A context has at least two."""

    def __init__(self, model: Any, positions: int) -> None:
        self._model, self._positions = model, positions
        self._takes_trees = use_tree_attention(model, PLAIN_ATTENTION, positions)

    def of(self, trees: Sequence[PromptTree]) -> list[list[float]]:
        if self._takes_trees:
            return read_trees(self._model, trees, partial(_means, self._model.get_output_embeddings()))
        return [_copied(self._model, tree) for tree in trees]

    def run_full_batch(self) -> None:
        half, on_gpu = self._positions // 2, self._model.device.type == "cuda"
        copies = PromptTree([0] * half, [[0] * min(half, 2 * LOGITS_AT_ONCE // _COPIES)] * _COPIES)
        self.of(fullest_trees(self._positions, on_gpu) if self._takes_trees else [copies])


def _means(head: Any, tree: PromptTree, states: Tensor) -> Tensor:
    places, start = [], len(tree.context)
    for row in tree.rows:
        places += [len(tree.context) - 1, *range(start, start + len(row) - 1)]
        start += len(row)
    targets = torch.tensor([token for row in tree.rows for token in row], device=states.device)
    pieces = zip(states[places].split(LOGITS_AT_ONCE), targets.split(LOGITS_AT_ONCE), strict=True)
    losses = torch.cat([cross_entropy(head(x).float(), y, reduction="none") for x, y in pieces])
    return -torch.stack([row.mean() for row in losses.split([len(row) for row in tree.rows])])


def _copied(model: Any, tree: PromptTree) -> list[float]:
    """Likelihoods from a copy of the context's KV cache for each row, which works for any architecture."""
    context, rows = tree.context, tree.rows
    tensor = torch.tensor(context, device=model.device).new_tensor
    cache = model.base_model(input_ids=tensor([context[:-1]]), use_cache=True).past_key_values
    means = {}
    sizes = [max(len(row), 2 * LOGITS_AT_ONCE // _COPIES) for row in rows]
    for batch in batches(sizes, model.device, 2 * LOGITS_AT_ONCE):
        width, shared = max(len(rows[index]) for index in batch), copy.deepcopy(cache)
        shared.reorder_cache(tensor([0] * len(batch)))
        # Padding on the right needs no mask: no token sees what follows it.
        inputs = [([context[-1], *rows[index]] + [0] * width)[:width] for index in batch]
        logits = model(input_ids=tensor(inputs), past_key_values=shared, use_cache=True).logits
        for index, row_logits in zip(batch, logits, strict=True):
            targets = tensor(rows[index])
            means[index] = -cross_entropy(row_logits[: len(targets)].float(), targets).item()
    return [means[index] for index in range(len(rows))]
