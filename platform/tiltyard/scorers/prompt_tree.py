"""Running a decoder over several continuations of a context, which is computed once.

A batch is one sequence, with no padding and no KV cache: each tree's context, then its rows. Our attention
function keeps the trees apart, and shows each row only the context and itself.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from tiltyard.scorers.batches import batch_tokens, least_row_tokens

_ATTENTION = "tiltyard_tree"


@dataclass(frozen=True)
class PromptTree:
    context: Sequence[int]
    rows: Sequence[Sequence[int]]  # The tokens of each continuation.

    def __len__(self) -> int:
        return len(self.context) + sum(map(len, self.rows))


class _Span(NamedTuple):
    """A tree's place in its batch."""

    start: int
    fork: int  # Where its rows start.
    end: int
    mask: Tensor  # For its rows, over all of its tokens.


def use_tree_attention(model: Any, families: Collection[str], positions: int) -> bool:
    """Switches the model to trees of up to so many positions, if they would give its usual results."""
    config = model.config
    window = getattr(config, "sliding_window", None) or positions
    is_causal = getattr(config, "is_causal", True) and not getattr(config, "use_bidirectional_attention", 0)
    if config.model_type not in families or not is_causal or positions > window:
        return False
    model.set_attn_implementation(_ATTENTION)
    return True


def read_trees(
    model: Any, trees: Sequence[PromptTree], read: Callable[[PromptTree, Tensor], Tensor]
) -> list[list[float]]:
    """A number for each row. `read` gets a tree and the final states of its tokens."""
    values: list[list[float]] = [[] for _ in trees]
    for batch in _batches(trees, batch_tokens(model.device.type == "cuda")):
        states = _final_states(model, [tree for _, tree in batch])
        found = [read(tree, own) for (_, tree), own in zip(batch, states, strict=True)]
        for (index, _), own in zip(batch, found, strict=True):
            values[index] += own.tolist()
    return values


def fullest_trees(positions: int, on_gpu: bool) -> list[PromptTree]:
    """The trees that take the most memory: a batch that is nearly all rows, and one with a long context."""

    def tree(context: int, row_tokens: int) -> PromptTree:
        whole, rest = divmod(row_tokens, longest := positions - context)
        return PromptTree([0] * context, [[0] * length for length in [longest] * whole + [rest] if length])

    tokens = batch_tokens(on_gpu)
    return [tree(2, tokens - 2), tree(positions - positions // 16 - 1, least_row_tokens(tokens))]


def _batches(trees: Sequence[PromptTree], tokens: int) -> Iterator[list[tuple[int, PromptTree]]]:
    batch: list[tuple[int, PromptTree]] = []
    for index, tree in enumerate(trees):
        for part in _parts(tree, tokens):
            if batch and sum(len(other) for _, other in batch) + len(part) > tokens:
                yield batch
                batch = []
            batch.append((index, part))
    if batch:
        yield batch


def _parts(tree: PromptTree, tokens: int) -> Iterator[PromptTree]:
    """The tree, with its rows divided among copies of its context if it is more than a batch."""
    rows: list[Sequence[int]] = []
    taken, room = 0, max(tokens - len(tree.context), least_row_tokens(tokens))
    for row in tree.rows:
        if rows and taken + len(row) > room:
            yield PromptTree(tree.context, rows)
            rows, taken = [], 0
        rows.append(row)
        taken += len(row)
    if rows:
        yield PromptTree(tree.context, rows)


def _final_states(model: Any, trees: Sequence[PromptTree]) -> list[Tensor]:
    tokens: list[int] = []
    positions: list[int] = []
    spans = []
    for tree in trees:
        start, shared = len(tokens), len(tree.context)
        tokens += chain(tree.context, *tree.rows)
        positions += chain(range(shared), *(range(shared, shared + len(row)) for row in tree.rows))
        spans.append(_Span(start, start + shared, len(tokens), _mask(tree, model)))
    states = model.base_model(
        input_ids=torch.tensor([tokens], device=model.device),
        position_ids=torch.tensor([positions], device=model.device),
        use_cache=False,
        spans=spans,
    ).last_hidden_state[0]
    return [states[span.start : span.end] for span in spans]


def _mask(tree: PromptTree, model: Any) -> Tensor:
    shared = len(tree.context)
    mask = torch.zeros(len(tree) - shared, len(tree), dtype=model.dtype, device=model.device)
    among_rows = mask[:, shared:].fill_(torch.finfo(model.dtype).min)
    for start, end in pairwise(accumulate(map(len, tree.rows), initial=0)):
        among_rows[start:end, start:end].triu_(1)
    return mask


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    spans: Sequence[_Span],
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    # On a GPU, the kernel that takes a mask does not take grouped heads.
    key, value = (each.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for each in (key, value))
    outputs = []
    for start, fork, end, mask in spans:
        if start < fork:
            context = (query[:, :, start:fork], key[:, :, start:fork], value[:, :, start:fork])
            outputs.append(scaled_dot_product_attention(*context, is_causal=True, scale=scaling))
        rows = (query[:, :, fork:end], key[:, :, start:end], value[:, :, start:end])
        outputs.append(scaled_dot_product_attention(*rows, attn_mask=mask, scale=scaling))
    return torch.cat([output.transpose(1, 2) for output in outputs], dim=1), None


AttentionInterface.register(_ATTENTION, _attend)
