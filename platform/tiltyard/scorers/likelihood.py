"""The mean log-likelihood of several continuations of a context, which is computed once."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tiltyard.engines.branches import additive_mask, takes_custom_mask
from tiltyard.scorers.batches import batches

_LOGITS_AT_ONCE = 512  # Positions whose logits are held at once, which sets the peak of memory.
_MAX_PACKED_TOKENS = 1024  # Attention over a packed sequence grows with the square of its length.


@dataclass(frozen=True)
class PromptTree:
    context: list[int]  # At least two tokens.
    rows: list[list[int]]  # The tokens of each continuation.

    def __len__(self) -> int:
        return len(self.context) + sum(len(row) - 1 for row in self.rows)


def likelihoods(model: Any, trees: Sequence[PromptTree]) -> list[list[float]]:
    packable = [
        index
        for index, tree in enumerate(trees)
        if len(tree) <= _MAX_PACKED_TOKENS and takes_custom_mask(model, len(tree))
    ]
    packed: dict[int, list[float]] = {}
    for batch in batches([len(trees[index]) for index in packable], model.device):
        indices = [packable[place] for place in batch]
        packed |= dict(zip(indices, _packed(model, [trees[index] for index in indices]), strict=True))
    return [packed[index] if index in packed else _copied(model, tree) for index, tree in enumerate(trees)]


def _packed(model: Any, trees: list[PromptTree]) -> list[list[float]]:
    """Likelihoods from one sequence a tree: its context, then its rows, masked from each other."""
    width = max(map(len, trees))
    layout = torch.tensor([_lay_out(tree, width) for tree in trees], device=model.device)
    tokens, positions, owners = layout.unbind(dim=2)
    is_earlier = torch.ones(width, width, dtype=torch.bool, device=model.device).tril()
    visible = is_earlier & ((owners[:, None, :] == 0) | (owners[:, None, :] == owners[:, :, None]))
    states = model.base_model(
        input_ids=tokens,
        position_ids=positions,
        attention_mask=additive_mask(visible, model.dtype)[:, None],
        use_cache=False,
    ).last_hidden_state
    return [_means(model, tree, hidden) for tree, hidden in zip(trees, states, strict=True)]


def _lay_out(tree: PromptTree, width: int) -> list[tuple[int, int, int]]:
    """(token, position, row number) triples. A row's last token predicts nothing, and is left out."""
    layout = [(token, position, 0) for position, token in enumerate(tree.context)]
    for number, row in enumerate(tree.rows, 1):
        layout += [(token, position, number) for position, token in enumerate(row[:-1], len(tree.context))]
    return layout + [(0, 0, -1)] * (width - len(layout))


def _means(model: Any, tree: PromptTree, states: Tensor) -> list[float]:
    places, start = [], len(tree.context)
    for row in tree.rows:
        places += [len(tree.context) - 1, *range(start, start + len(row) - 1)]
        start += len(row) - 1
    targets = torch.tensor([token for row in tree.rows for token in row], device=states.device)
    pieces = zip(states[places].split(_LOGITS_AT_ONCE), targets.split(_LOGITS_AT_ONCE), strict=True)
    head = model.get_output_embeddings()
    losses = torch.cat([cross_entropy(head(x).float(), y, reduction="none") for x, y in pieces]).cpu()
    return [-row.mean().item() for row in losses.split([len(row) for row in tree.rows])]


def _copied(model: Any, tree: PromptTree) -> list[float]:
    """Likelihoods from a copy of the context's KV cache for each row, which works for any architecture."""
    context, rows = tree.context, tree.rows
    tensor = torch.tensor(context, device=model.device).new_tensor
    cache = model.base_model(input_ids=tensor([context[:-1]]), use_cache=True).past_key_values
    means = {}
    for batch in batches([len(row) for row in rows], model.device, 2 * _LOGITS_AT_ONCE):
        width, shared = len(rows[batch[0]]), copy.deepcopy(cache)
        shared.reorder_cache(tensor([0] * len(batch)))
        # Padding on the right needs no mask: no token sees what follows it.
        inputs = [([context[-1], *rows[index]] + [0] * width)[:width] for index in batch]
        logits = model(input_ids=tensor(inputs), past_key_values=shared, use_cache=True).logits
        for index, row_logits in zip(batch, logits, strict=True):
            targets = tensor(rows[index])
            means[index] = -cross_entropy(row_logits[: len(targets)].float(), targets).item()
    return [means[index] for index in range(len(rows))]
