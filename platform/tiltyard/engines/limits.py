"""How much an engine works on at once. docs/performance.md has the rule, with examples."""

from dataclasses import dataclass

from tiltyard.schema.models import Frozen

BLOCK_TOKENS = 16  # Of the KV cache. Each candidate has its own copy of the prompt's last block.
# vLLM gives each sequence of such a model a block of state, and does not start if it has too few.
_SEQUENCES_WITH_RECURRENT_STATE = 128


class EngineLimits(Frozen):
    """What a running engine holds. Those that only vLLM has are None on transformers."""

    requests: int  # Further ones wait.
    max_num_seqs: int | None = None
    max_num_batched_tokens: int | None = None
    cache_tokens: int | None = None

    def __str__(self) -> str:
        if not (self.max_num_seqs and self.max_num_batched_tokens):
            return f"{self.requests:,} requests at once"
        cache = f", {self.cache_tokens:,} tokens of cache" if self.cache_tokens else ""
        step = f"{self.max_num_seqs:,} sequences, {self.max_num_batched_tokens:,} tokens a step"
        return f"{self.requests:,} requests at once ({step}{cache})"


@dataclass(frozen=True)
class Workload:
    """A request that fills the window."""

    prompt_tokens: int
    reply_tokens: int
    candidates: int


def max_sequences(default: int, cache_tokens: int, work: Workload, has_recurrent_state: bool) -> int:
    """`max_num_seqs`, in whole requests. `default` is what `vllm serve` takes on this GPU.

    Candidates share their prompt's cache, so more of them fit than vLLM plans for. But each sequence also
    takes the sampler's memory from the cache, so there are at most twice the default, and no more than the
    cache could hold with the shortest prompts.
    """
    own = work.reply_tokens + BLOCK_TOKENS
    with_full_prompts = cache_tokens // (work.prompt_tokens + work.candidates * own) * work.candidates
    sequences = min(max(default, with_full_prompts), 2 * default, cache_tokens // own)
    if has_recurrent_state:
        sequences = min(sequences, _SEQUENCES_WITH_RECURRENT_STATE)
    return max(1, sequences // work.candidates) * work.candidates
