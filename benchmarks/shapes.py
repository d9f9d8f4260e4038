"""The sizes of the GPU benchmark's models and requests: the real ones, and tiny ones for a CPU."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Decoder:
    """A model's sizes, under the names that transformers gives them."""

    num_hidden_layers: int
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    vocab_size: int
    max_position_embeddings: int


@dataclass(frozen=True)
class Shape:
    model: Decoder
    reward: Decoder
    input_tokens: int
    output_tokens: int
    latency_limit: float  # Of the mean, in seconds.
    first_users: int  # The load that each search starts from.
    best_of: int = 8


NEMO = Shape(
    model=Decoder(40, 5120, 14336, 32, 8, 128, 131072, 131072),  # Mistral-Nemo 12B.
    reward=Decoder(28, 1024, 3072, 16, 8, 128, 151936, 40960),  # Qwen3-0.6B, as in the default reward model.
    input_tokens=1024,
    output_tokens=64,
    latency_limit=3.7,
    first_users=4,
)
TINY = Shape(
    model=Decoder(1, 64, 128, 2, 1, 32, 4096, 1024),
    reward=Decoder(1, 32, 64, 2, 1, 32, 4160, 1024),
    input_tokens=192,
    output_tokens=12,
    latency_limit=1.5,
    first_users=1,
)
SHAPES = {"nemo": NEMO, "tiny": TINY}
