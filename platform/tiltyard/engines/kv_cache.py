"""The size of a model's KV cache, from its config."""

from pathlib import Path
from typing import Any, NamedTuple

from tiltyard.engines.checkpoint import config_int, quantization_config
from tiltyard.engines.hardware import ENGINE_ACTIVATION_BYTES


class CacheShape(NamedTuple):
    heads: int
    per_token: int  # The elements of one token's keys and values, over all layers.


def cache_shape(config: Any) -> CacheShape:
    text = config.get_text_config()
    heads = config_int(text, "num_attention_heads") or 1
    cache_heads = config_int(text, "num_key_value_heads") or heads
    head_width = config_int(text, "head_dim") or config_int(text, "hidden_size") // heads
    per_layer = config_int(text, "kv_lora_rank") or 2 * cache_heads * head_width
    return CacheShape(cache_heads, per_layer * config_int(text, "num_hidden_layers"))


def has_latent_attention(config: Any) -> bool:
    """Whether keys and values are cached in a compressed form, as DeepSeek's are."""
    return bool(config_int(config.get_text_config(), "kv_lora_rank"))


def has_recurrent_state(config: Any) -> bool:
    """Whether some layers keep a state in place of keys and values, as Mamba's and Qwen3.5's do."""
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

    text = config.get_text_config()
    model = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(text), None)
    layers = getattr(text, "layer_types", None) or ()
    return getattr(model, "_is_stateful", False) or bool({"conv", "linear_attention", "mamba"} & set(layers))


def estimate_cache_tokens(folder: Path, config: Any, dtype: str, gpus: int, bytes_per_gpu: float) -> int:
    """The tokens that vLLM's cache will hold. It measures that itself, but only after its limits are set."""
    from tiltyard.engines.weights import weight_files

    each, shape = 4 if dtype == "float32" else 2, cache_shape(config)
    weights: float = sum((folder / name).stat().st_size for name in weight_files(folder))
    if config.dtype and not quantization_config(folder):
        weights *= each / config.dtype.itemsize
    free = bytes_per_gpu - weights / gpus - ENGINE_ACTIVATION_BYTES
    return max(0, int(free * min(gpus, shape.heads) / (each * max(1, shape.per_token))))
