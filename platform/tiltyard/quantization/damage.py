"""How far a quantized model's next-token distribution is from the original's. They are loaded in turn."""

import gc
import math
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tiltyard.engines.checkpoint import (
    language_model_class,
    load_model,
    only_last_logits,
    quantization_config,
    read_config,
)
from tiltyard.engines.hardware import free_memory
from tiltyard.errors import Fault
from tiltyard.quantization.architecture import is_ignored
from tiltyard.quantization.memory_estimates import WEIGHTS_SHARE
from tiltyard.quantization.original import Original
from tiltyard.quantization.quality import Quality

# How many of each conversation's last tokens are compared. The original's logits for them stay in memory.
_POSITIONS = 128


def measure(
    original: Original, quantized: Path, rows: list[list[int]], rounds_activations: bool, on_gpu: bool
) -> Quality:
    if not (rows := [row for row in rows if len(row) > 1]):
        raise Fault("In this format the conversations have no text to measure the quantization's damage on.")
    scratch = original.folder.parent
    with tempfile.TemporaryDirectory(dir=scratch) as offload:
        model = _load(original.folder, on_gpu, offload, state_dict=original.weights)
        # With the maximum subtracted, the logits that matter are near 0, where 16 bits are exact enough.
        shifted = (logits - logits.amax(-1, True) for logits in _logits(model, rows))
        expected = [logits.clamp(min=-6e4).half().cpu() for logits in shifted]
        del model
    if not all(logits.isfinite().all() for logits in expected):
        raise Fault("The original model gives NaN or infinity on these conversations.")
    with tempfile.TemporaryDirectory(dir=scratch) as offload:
        model = _load(quantized, on_gpu, offload)
        activations_rounded = rounds_activations and _round_activations(model, quantized)
        triples = zip(expected, _logits(model, rows), rows, strict=True)
        return _summary([_by_position(*triple) for triple in triples], activations_rounded)


def _load(folder: Path, on_gpu: bool, offload: str, **options: Any) -> Any:
    gc.collect()  # A model that has been dropped holds references to itself.
    torch.cuda.empty_cache()
    max_memory = {device: int(WEIGHTS_SHARE * free) for device, free in free_memory(on_gpu).items()}
    auto_class = language_model_class(read_config(folder, str(folder)))
    options |= {"device_map": "auto", "max_memory": max_memory, "offload_folder": offload}
    return load_model(auto_class, folder, "auto" if on_gpu else "float32", on_gpu, **options)


def _logits(model: Any, rows: list[list[int]]) -> Iterator[Tensor]:
    trim = only_last_logits(model, _POSITIONS)
    device = "cpu" if model.device.type == "meta" else model.device
    for row in rows:
        with torch.no_grad():
            output = model(input_ids=torch.tensor([row[:-1]], device=device), use_cache=False, **trim)
        yield output.logits[0, -_POSITIONS:].float()


def _round_activations(model: Any, quantized: Path) -> bool:
    """Makes the model round activations per token, as vLLM's kernels do. False if the scheme rounds none."""
    config = quantization_config(quantized)
    (group,) = config["config_groups"].values()
    if not (scheme := group.get("input_activations")):
        return False
    is_integer = scheme["type"] == "int"
    largest = 127 if is_integer else torch.finfo(torch.float8_e4m3fn).max

    def rounded(activations: Tensor) -> Tensor:
        exact = activations.float()
        scale = exact.abs().amax(-1, True).clamp(min=1e-10) / largest
        scaled = (exact / scale).clamp(-largest, largest)
        levels = scaled.round() if is_integer else scaled.to(torch.float8_e4m3fn).float()
        return (levels * scale).to(activations.dtype)

    for name, module in model.named_modules():
        gate = getattr(module, "_apply_gate", None)  # A mixture's experts are one module, two layers deep.
        if (gate or isinstance(module, torch.nn.Linear)) and not is_ignored(name, tuple(config["ignore"])):
            module.register_forward_pre_hook(lambda _, inputs: (rounded(inputs[0]), *inputs[1:]))
            if gate:
                module._apply_gate = lambda inputs, gate=gate: rounded(gate(inputs))
    return True


def _by_position(expected: Tensor, found: Tensor, row: list[int]) -> Tensor:
    """A column for each token: the KL divergence, top-1 agreement, quantized loss and original loss."""
    before, after = expected.to(found.device).float().log_softmax(-1), found.log_softmax(-1)
    actual = torch.tensor(row[-len(found) :], device=found.device)[:, None]
    divergence = torch.where(before.exp() > 0, before.exp() * (before - after), 0).sum(-1)
    agrees = before.argmax(-1) == after.argmax(-1)
    losses = [-log_probs.gather(1, actual)[:, 0] for log_probs in (after, before)]
    return torch.stack([divergence, agrees.float(), *losses]).double().cpu()


def _summary(conversations: list[Tensor], activations_rounded: bool) -> Quality:
    positions = torch.cat(conversations, dim=1)
    means, tokens = positions.mean(1), positions.shape[1]
    error = math.nan
    if len(conversations) > 1 and means[0].isfinite():  # The error is clustered by conversation.
        excess = [float((figures[0] - means[0]).sum()) for figures in conversations]
        error = statistics.stdev(excess) * math.sqrt(len(excess)) / tokens
    return Quality(
        kl_divergence=_finite(float(means[0].clamp(min=0))),
        kl_standard_error=_finite(error),
        top1_agreement=float(means[1]),
        perplexity=_finite(float(means[2].exp())),
        original_perplexity=_finite(float(means[3].exp())),
        tokens=tokens,
        conversations=len(conversations),
        activations_rounded=activations_rounded,
    )


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
