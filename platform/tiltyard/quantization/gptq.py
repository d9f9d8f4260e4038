"""Four-bit weights, by llmcompressor's GPTQ. The model stays in host memory, and a layer visits the GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from compressed_tensors.quantization import preset_name_to_scheme
from llmcompressor import oneshot, reset_session
from llmcompressor.modeling.moe.linearize import get_non_linearized_moes, linearize_moe
from llmcompressor.modifiers.gptq import GPTQModifier
from torch.fx._symbolic_trace import _wrapped_fns_to_patch
from torch.utils.data import DataLoader

from tiltyard.engines.checkpoint import language_model_class, load_tokenizer, read_config
from tiltyard.quantization.recipes import Recipe


def gptq(recipe: Recipe, dense: Path, rows: list[list[int]], target: Path, on_gpu: bool) -> torch.dtype:
    """Saves the quantized model to `target`, in float32 on a CPU. Returns the original checkpoint's dtype."""
    config = read_config(dense, recipe.source.repo)
    auto_class, dtype = language_model_class(config), config.dtype or torch.float32
    scheme = preset_name_to_scheme("W4A16", ["Linear"])
    scheme.weights.group_size = recipe.group_size
    prompts = [torch.tensor(row, dtype=torch.long) for row in rows]
    batches: Any = [{"input_ids": ids, "attention_mask": torch.ones_like(ids)} for ids in prompts]
    compute_dtype = dtype if on_gpu else torch.float32
    model = auto_class.from_pretrained(dense, dtype=compute_dtype, trust_remote_code=False)
    # One layer at a time, or all the experts would be held twice.
    for layer in [name.rpartition(".")[0] for name, _ in get_non_linearized_moes(model)]:
        linearize_moe(model.get_submodule(layer))
    with _releasing_the_model():
        oneshot(
            model=model,
            processor=load_tokenizer(dense),
            dataset=DataLoader(batches),
            recipe=GPTQModifier(config_groups={"group_0": scheme}, ignore=list(recipe.ignore)),
        )
        model.save_pretrained(str(target), save_compressed=True, max_shard_size="2GB")
    return dtype


@contextmanager
def _releasing_the_model() -> Iterator[None]:
    """On exit, drops the references to the model in llmcompressor's session and in torch's tracer."""
    before = set(_wrapped_fns_to_patch)
    try:
        yield
    finally:
        reset_session()
        for key in set(_wrapped_fns_to_patch) - before:
            del _wrapped_fns_to_patch[key]
