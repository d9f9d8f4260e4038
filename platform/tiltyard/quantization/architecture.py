"""What a checkpoint's config says about the model, without its weights."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiltyard.engines.checkpoint import architecture_name, config_int, language_model_class, read_config
from tiltyard.engines.kv_cache import cache_shape
from tiltyard.errors import Fault

# Expert routers and vision towers are small, and rounding them does harm out of all proportion.
_ALWAYS_IGNORED = (
    "re:.*lm_head$",
    "re:.*embed.*",
    r"re:.*\.(gate|router|shared_expert_gate)$",
    "re:.*(vision|visual|multi_modal_projector).*",
)


@dataclass(frozen=True)
class Architecture:
    name: str
    parameters: int
    context_tokens: int | None
    has_linear_layers: bool
    needs_stacked_experts: bool  # Quantization stores each expert by itself, which not every family can load.
    ignore: tuple[str, ...]  # The modules that quantization leaves alone.
    rounded_parameters: int  # The parameters of the modules that are quantized.
    common_width: int  # The greatest common divisor of those modules' input widths.
    bytes_per_parameter: int  # In the checkpoint's own dtype.
    attention_heads: int
    kv_heads: int
    kv_per_token: int  # The elements of one token's keys and values, over all layers.
    has_pluggable_attention: bool


def is_ignored(module: str, ignore: tuple[str, ...]) -> bool:
    return any(re.match(pattern.removeprefix("re:"), module) for pattern in ignore)


def read_architecture(folder: Path, repo: str) -> Architecture:
    import torch

    config = read_config(folder, repo)
    name = architecture_name(config)
    checkpoint_dtype = config.dtype or torch.bfloat16
    not_causal = Fault(f"{repo} is a {name}, not a model that continues text (a causal language model).")
    if config.is_encoder_decoder or re.search("Classification|MaskedLM|QuestionAnswering", name):
        raise not_causal
    try:
        with torch.device("meta"):
            model = language_model_class(config).from_config(config, trust_remote_code=False)
    except ValueError as error:
        raise not_causal from error

    # llmcompressor's model-free pass sees only names, and takes every weight for a linear layer's.
    head = model.get_output_embeddings()
    has_linear_layers, not_linear = False, set()
    for path, module in model.named_modules():
        if isinstance(module, torch.nn.Linear) and module is not head:
            has_linear_layers = True
        elif getattr(module, "weight", None) is not None and not path.endswith("norm"):
            # Match only the end of the name, because its prefix may differ on disk.
            not_linear.update(re.findall(r"[^.]*[^.\d][^.]*(?:\.\d+)*$", path))
    ignore = _ALWAYS_IGNORED + tuple(rf"re:(.*\.)?{re.escape(name)}$" for name in sorted(not_linear))
    rounded = _rounded_shapes(model, ignore)
    text = config.get_text_config()
    cache = cache_shape(config)
    return Architecture(
        name=name,
        parameters=model.num_parameters(),
        context_tokens=getattr(text, "max_position_embeddings", None),
        has_linear_layers=has_linear_layers,
        needs_stacked_experts=any(len(shape) == 3 for shape in rounded) and not _stacks_at_load(model),
        ignore=ignore,
        rounded_parameters=sum(map(math.prod, rounded)),
        # Experts are stacked in one tensor, and families differ in the order of its axes.
        common_width=math.gcd(*(width for shape in rounded for width in shape[1:])),
        bytes_per_parameter=checkpoint_dtype.itemsize,
        attention_heads=config_int(text, "num_attention_heads") or 1,
        kv_heads=cache.heads,
        kv_per_token=cache.per_token,
        has_pluggable_attention=bool(model.is_backend_compatible() or model._can_set_attn_implementation()),
    )


def _rounded_shapes(model: Any, ignore: tuple[str, ...]) -> list[tuple[int, ...]]:
    return [
        tuple(weight.shape)
        for name, weight in model.named_parameters()
        if (weight.ndim == 2 and name.endswith(".weight") and not is_ignored(name[: -len(".weight")], ignore))
        or (weight.ndim == 3 and ".experts." in name)
    ]


def _stacks_at_load(model: Any) -> bool:
    from transformers.conversion_mapping import get_model_conversion_mapping

    return any(
        "*" in name
        for conversion in get_model_conversion_mapping(model)
        for name in conversion.source_patterns
        if "experts." in name
    )
