"""Whether an engine can serve a model, found out without starting it."""

import ast
from collections.abc import Collection
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tiltyard.errors import Fault
from tiltyard.schema.hints import nearest, shortened
from tiltyard.submissions.served_model import EngineName


def auto_engine(has_gpu: bool, obstacle: str | None = None) -> tuple[EngineName, str]:
    """The engine that `auto` means, and why. `obstacle` is why vLLM cannot serve the model, if it cannot."""
    if not has_gpu:
        return "transformers", "there is no GPU"
    if not has_vllm():
        return "transformers", "vLLM is not installed"
    return ("transformers", obstacle) if obstacle else ("vllm", "there is a GPU")


def has_vllm() -> bool:
    return find_spec("vllm") is not None


def vllm_needs_a_gpu() -> bool:
    """Whether the installed vLLM is a GPU build. A CPU build says so in its name or its version."""
    return any("cpu" not in build.version for build in distributions(name="vllm"))


def why_vllm_cannot(architecture: str, has_pluggable_attention: bool) -> str | None:
    """Why vLLM cannot serve the architecture, or None. It runs an unknown one with pluggable attention."""
    known, dropped = vllm_architectures(package) if (package := _vllm_package()) else (set(), set())
    if architecture in dropped:
        return f"vLLM no longer serves a {architecture}"
    if known and architecture not in known and not has_pluggable_attention:
        return f"vLLM does not serve a {architecture}"
    return None


def check_engine_args(names: Collection[str]) -> None:
    """Raises for a name that the installed vLLM does not take, which it would do only at deploy."""
    known = vllm_engine_args(package) if names and (package := _vllm_package()) else set(names)
    for name in sorted(set(names) - known):
        near = nearest(name, known)
        hint = f"Did you mean {near}?" if near else "`vllm serve --help=all` lists them."
        raise Fault(
            f"The setting engine_args has {shortened(name)}, which vLLM's engine does not take. {hint}"
        )


def vllm_engine_args(package: Path) -> set[str]:
    nodes = ast.parse((package / "engine/arg_utils.py").read_bytes()).body
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and node.name.endswith("EngineArgs")]
    return {
        ast.unparse(line.target) for node in classes for line in node.body if isinstance(line, ast.AnnAssign)
    }


def _vllm_package() -> Path | None:
    spec = find_spec("vllm")
    return Path(spec.origin).parent if spec and spec.origin else None


@cache
def vllm_architectures(package: Path) -> tuple[set[str], set[str]]:
    """The architectures that vLLM serves, and those it dropped. Importing its registry would take 10 s."""
    registry = package / "model_executor/models/registry.py"
    known: set[str] = set()
    dropped: set[str] = set()
    for node in ast.parse(registry.read_bytes()).body if registry.exists() else []:
        match node:
            case ast.Assign(targets=[ast.Name(id=table)], value=ast.Dict(keys=keys)):
                names = {str(key.value) for key in keys if isinstance(key, ast.Constant)}
                (dropped if table.startswith(("_PREVIOUSLY", "_OOT")) else known).update(names)
    return known, dropped - known


def why_transformers_cannot(quantization: dict[str, Any]) -> str | None:
    from transformers.quantizers.auto import AUTO_QUANTIZER_MAPPING, AutoHfQuantizer

    method = quantization.get("quant_method")
    has_scheme = quantization.get("config_groups") or quantization.get("sparsity_config")
    if method == "compressed-tensors" and not has_scheme:
        return "its quantization_config has no config_groups, which say how it was rounded"
    if not method or method == "compressed-tensors":
        return None
    if method not in AUTO_QUANTIZER_MAPPING and method != "bitsandbytes":
        return f"transformers does not know its quantization, {method}"
    try:
        AutoHfQuantizer.from_config(quantization).validate_environment(device_map=None)
    except ImportError as error:
        return f"transformers lacks a package for its quantization, {method}: {str(error).rstrip('.')}"
    except Exception:
        return None  # The check may only lack a GPU, which the replica's node has and this one need not.
    return None
