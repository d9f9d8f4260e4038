"""Which scheme suits which hardware, by the tables in vLLM's documentation."""

from tiltyard.errors import Fault
from tiltyard.settings.gpu_types import Gpu
from tiltyard.submissions.served_model import Scheme

_TURING, _BLACKWELL = 75, 100
_GROUP_SIZES = (128, 64, 32)  # Those that vLLM's kernels take.


def best_scheme(on_gpu: bool, gpu: Gpu | None) -> tuple[Scheme, str]:
    """The scheme that `auto` means on this hardware, and why."""
    if not on_gpu:
        return "int8", "a CPU only emulates fp8"
    if gpu is None:
        return "fp8", "there is a GPU, of a kind that is not known (the setting gpu_type)"
    if gpu.has_fp8:
        return "fp8", f"the {gpu.name} computes in FP8"
    if gpu.vendor == "amd":
        return "none", f"the {gpu.name} has no FP8, and that is all that vLLM documents for ROCm"
    if gpu.generation >= _TURING:
        return "int8", f"the {gpu.name} computes in INT8 but not in FP8"
    return "none", f"vLLM has no quantized kernels for the {gpu.name}"


def check_on_vllm(scheme: Scheme, gpu: Gpu | None) -> str | None:
    """Raises a Fault if vLLM cannot run the scheme on the GPU. Returns a warning if it runs with a caveat."""
    if gpu is None or scheme == "none":
        return None
    is_amd = gpu.vendor == "amd"
    if is_amd:
        is_unsupported = scheme == "fp8" and not gpu.has_fp8
    else:
        is_unsupported = gpu.generation < _TURING or (scheme == "int8" and gpu.generation >= _BLACKWELL)
    if is_unsupported:
        instead = best_scheme(True, gpu)[0]
        raise Fault(f"vLLM cannot run {scheme} on the {gpu.name}. Set quantization to {instead}.")
    if is_amd and scheme != "fp8":
        return f"vLLM has ROCm kernels for {scheme}, but does not list it as supported there."
    if scheme == "fp8" and not gpu.has_fp8:
        return f"The {gpu.name} has no FP8 arithmetic, so fp8 saves memory but computes in 16 bits."
    return None


def rounds_activations(scheme: Scheme, gpu: Gpu | None) -> bool:
    """Whether vLLM quantizes activations as well as weights, for this scheme on this GPU."""
    return scheme == "int8" or (scheme == "fp8" and (gpu is None or gpu.has_fp8))


def group_size(common_width: int, tensor_parallel: int) -> int | None:
    """The largest 4-bit group size that divides each GPU's part of every layer, or None."""
    return next((size for size in _GROUP_SIZES if common_width % (size * tensor_parallel) == 0), None)
