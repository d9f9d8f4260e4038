"""The keys and values of recent prompts, so that a chat's next turn computes only its new tokens."""

from dataclasses import dataclass

from torch import Tensor

KeysAndValues = list[tuple[Tensor, Tensor]]

_MAX_PROMPTS = 64  # Each request is compared with all of them.


@dataclass(frozen=True, eq=False)
class _CachedPrompt:
    salt: str | None
    token_ids: list[int]
    layers: KeysAndValues

    @property
    def size_bytes(self) -> int:
        return sum(keys.nbytes + values.nbytes for keys, values in self.layers)


class PrefixCache:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._prompts: list[_CachedPrompt] = []  # Oldest first.

    def get(self, token_ids: list[int], salt: str | None) -> KeysAndValues:
        """The keys and values of the longest cached prefix, less the last token, whose logits are needed."""
        salted = [prompt for prompt in self._prompts if prompt.salt == salt]
        known = [(_common_prefix_length(prompt.token_ids, token_ids[:-1]), prompt) for prompt in salted]
        count, prompt = max(known, key=lambda pair: pair[0], default=(0, None))
        if not (count and prompt):
            return []
        return [(keys[:, :, :count], values[:, :, :count]) for keys, values in prompt.layers]

    def put(self, token_ids: list[int], salt: str | None, layers: KeysAndValues) -> None:
        def is_superseded(earlier: _CachedPrompt) -> bool:
            return earlier.salt == salt and earlier.token_ids == token_ids[: len(earlier.token_ids)]

        self._prompts = [prompt for prompt in self._prompts if not is_superseded(prompt)]
        self._prompts.append(_CachedPrompt(salt, token_ids, layers))
        held = sum(prompt.size_bytes for prompt in self._prompts)
        while held > self._max_bytes or len(self._prompts) > _MAX_PROMPTS:
            held -= self._prompts.pop(0).size_bytes


def _common_prefix_length(first: list[int], second: list[int]) -> int:
    length = min(len(first), len(second))
    return next((index for index in range(length) if first[index] != second[index]), length)
