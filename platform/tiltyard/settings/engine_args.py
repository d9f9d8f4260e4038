"""The setting `engine_args`: further arguments for vLLM's engine, by the names of its `EngineArgs`."""

import math
from typing import Annotated, Any

from pydantic import BeforeValidator, JsonValue

from tiltyard.files.documents import parse_body
from tiltyard.schema.fields import as_number

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
# Each argument that Tiltyard decides, and what to set in its place.
RESERVED = {
    "model": "the submission's model_repo",
    "tokenizer": "the submission's model_repo",
    "revision": "the submission's revision",
    "quantization": "the submission's quantization",
    "max_model_len": "the submission's max_input_tokens",
    "generation_config": "the submission's generation_params",
    "override_generation_config": "the submission's generation_params",
    "hf_token": "the submission's hf_token",
    "dtype": "the setting dtype",
    "tensor_parallel_size": "the setting tensor_parallel",
    "pipeline_parallel_size": "the setting tensor_parallel",
    "data_parallel_size": "the setting replicas",
    "gpu_memory_utilization": "the setting gpu_memory_utilization",
}


def _normalized(value: Any) -> Any:
    """The arguments by their Python names. A variable holds them as JSON, and a flag's spelling is taken."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = parse_body(value.encode(), "engine_args")
    if not isinstance(value, dict):
        raise ValueError('it must be a mapping of names to values, such as {"max_num_seqs": 512}')
    arguments = {str(name).lstrip("-").replace("-", "_"): _typed(given) for name, given in value.items()}
    if arguments.get("trust_remote_code"):
        raise ValueError("it cannot have trust_remote_code: Tiltyard never runs a repo's own code")
    for name in sorted(arguments.keys() & RESERVED):
        raise ValueError(f"Tiltyard sets {name} itself. Use {RESERVED[name]}")
    return {name: given for name, given in arguments.items() if given is not None}  # Empty is the default.


def _typed(value: Any) -> Any:
    """The value with its numbers and booleans. Our YAML leaves them as text, and no field has their types."""
    if isinstance(value, dict):
        return {name: _typed(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if isinstance(value, str) and math.isfinite(number := as_number(value)):
        return int(number) if value.lstrip("-").replace("_", "").isdecimal() else number
    return _BOOLEANS.get(value.lower(), value) if isinstance(value, str) else value


EngineArgs = Annotated[dict[str, JsonValue], BeforeValidator(_normalized)]
