"""Loading a scorer's model, in the form that suits the machine."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tiltyard.engines.checkpoint import load_model
from tiltyard.engines.hardware import is_amd_with_avx512

# oneDNN keeps a kernel for each count of rows that it meets. With every count, they grow to gigabytes.
_ROW_STEP, _MAX_ROWS = 16, 512
# The families whose norm is Llama's. Gemma's, for one, adds 1 to its weights.
_PLAIN_NORMS = {f"{family}RMSNorm" for family in ("Llama", "Mistral", "Qwen2", "Qwen3")}


class OneDnnLinear(torch.nn.Linear):
    """A linear layer that uses oneDNN. torch's default, MKL, has half its float32 speed on AMD's AVX-512."""

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features)
        padded = torch.nn.functional.pad(rows, (0, 0, 0, -len(rows) % _ROW_STEP))
        # torch internals: what its compiler calls. The public way copies the input and the output again.
        pieces = [
            torch.ops.mkldnn._linear_pointwise(piece, self.weight, self.bias, "none", [], "")
            for piece in padded.split(_MAX_ROWS)
        ]
        product: Tensor = pieces[0] if len(pieces) == 1 else torch.cat(pieces)
        return product[: len(rows)].view(*input.shape[:-1], self.out_features)


def load_scorer(auto_class: Any, folder: Path, on_gpu: bool) -> Any:
    """The scorer's model. On a CPU it is in float32, as half precision would round close scores into ties."""
    model = load_model(auto_class, folder, "auto" if on_gpu else "float32", on_gpu)
    if on_gpu:
        # cuDNN's attention builds a graph for each new length, which takes longer than the batch.
        torch.backends.cuda.enable_cudnn_sdp(False)
        fuse_norms(model)
    elif is_amd_with_avx512() and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for layer in model.modules():
            if type(layer) is torch.nn.Linear and layer.weight.dtype == torch.float32:
                layer.__class__ = OneDnnLinear
    return model


def fuse_norms(model: Any) -> None:
    """Swaps in torch's RMS norm, which on a GPU is one kernel where transformers' is eight."""
    for name, layer in list(model.named_modules()):
        if type(layer).__name__ in _PLAIN_NORMS:
            fused = torch.nn.RMSNorm(layer.weight.shape, layer.variance_epsilon)
            fused.weight = layer.weight
            model.set_submodule(name, fused)


def score_in_float32(classifier: Any) -> Any:
    """Runs the classifier's head in float32. bfloat16 has 32 values from 4 to 5, so scores would tie."""
    *_, head = (layer for layer in classifier.modules() if isinstance(layer, torch.nn.Linear))
    head.float().register_forward_pre_hook(lambda _, inputs: tuple(states.float() for states in inputs))
    return classifier
