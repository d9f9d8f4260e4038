"""The size of a scorer's forward pass: which rows it takes, and how much memory."""

from collections.abc import Iterator, Sequence
from typing import Any

from tiltyard.engines.checkpoint import config_int

LOGITS_AT_ONCE = 512  # Positions whose logits a language model holds at once.
_TOKENS_ON_GPU, _TOKENS_ON_CPU = 8192, 2048
# A batch's shortest row, as a share of its longest. A CPU pays for padding in full.
_SHORTEST_ON_GPU, _SHORTEST_ON_CPU = 0.5, 0.9


def batch_tokens(on_gpu: bool) -> int:
    """The most tokens in a batch, with padding, unless one context is too long for that."""
    return _TOKENS_ON_GPU if on_gpu else _TOKENS_ON_CPU


def least_row_tokens(batch: int) -> int:
    """The candidates' tokens that share a context, even one that fills the batch by itself."""
    return 5 * batch // 16  # On a CPU, 8 candidates of 80.


def batches(lengths: Sequence[int], device: Any, tokens: int | None = None) -> Iterator[list[int]]:
    """Batches of indices into `lengths`, longest rows first, each of at most `tokens` with padding."""
    on_gpu = device.type != "cpu"
    tokens = tokens or batch_tokens(on_gpu)
    shortest = _SHORTEST_ON_GPU if on_gpu else _SHORTEST_ON_CPU
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while order:
        width = lengths[order[0]]
        batch = [index for index in order[: max(1, tokens // width)] if lengths[index] >= shortest * width]
        yield batch
        order = order[len(batch) :]


def batch_bytes(config: Any, window: int, on_gpu: bool, has_logits: bool) -> int:
    """The memory of a full batch, from the config: one layer's activations, the mask, and any logits."""
    text, each = config.get_text_config(), 2 if on_gpu else 4
    tokens = max(batch := batch_tokens(on_gpu), window + least_row_tokens(batch))
    width = config_int(text, "hidden_size")
    inner = config_int(text, "intermediate_size") or 4 * width
    logits = LOGITS_AT_ONCE * config_int(text, "vocab_size") * 8 if has_logits else 0
    return tokens * (3 * inner + 5 * width + batch) * each + logits
