"""Grouping rows of tokens into the batches of a forward pass."""

from collections.abc import Iterator, Sequence

import torch

# A batch's tokens, with padding. On a GPU, their activations have to fit the headroom that the engine leaves.
_TOKENS_ON_GPU, _TOKENS_ON_CPU = 8192, 2048
# A batch's shortest row, as a share of its longest. A CPU pays for padding in full.
_SHORTEST_ON_GPU, _SHORTEST_ON_CPU = 0.5, 0.9


def batches(lengths: Sequence[int], device: torch.device, tokens: int | None = None) -> Iterator[list[int]]:
    """Batches of indices into `lengths`, longest rows first, each of at most `tokens` with padding."""
    on_cpu = device.type == "cpu"
    tokens = tokens or (_TOKENS_ON_CPU if on_cpu else _TOKENS_ON_GPU)
    shortest = _SHORTEST_ON_CPU if on_cpu else _SHORTEST_ON_GPU
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while order:
        width = lengths[order[0]]
        batch = [index for index in order[: max(1, tokens // width)] if lengths[index] >= shortest * width]
        yield batch
        order = order[len(batch) :]
