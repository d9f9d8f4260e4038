"""Which of a repo's files make up its checkpoint."""

import re
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from tiltyard.artifacts.manifest import MANIFEST
from tiltyard.errors import Fault

# A checkpoint's "description" is its config and tokenizer files.
_DESCRIPTION = re.compile(
    r"(config|generation_config|added_tokens|special_tokens_map|tekken|vocab|tokenizer.*)\.json"
    r"|.*processor_config\.json"
    r"|chat_template\.(jinja|json)|(merges|vocab)\.txt|.*\.(model|tiktoken)(\.v\d+)?"
)
# In order of preference. Other files, such as Mistral's consolidated copy or optimizer state, are ignored.
# Each key names an unsharded file, and its pattern matches the shards where there is no index.
_FORMATS = {
    "model.safetensors": re.compile(r"model(-\d+-of-\d+|\.safetensors[.-].*)\.safetensors"),
    "pytorch_model.bin": re.compile(r"pytorch_model-\d+-of-\d+\.bin"),
}
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")

ReadFile = Callable[[str], bytes]  # Returns a file's content, given its name.


class _ShardIndex(BaseModel):
    weight_map: dict[str, str] = Field(min_length=1)


class MissingShard(Fault):
    """A checkpoint's index names a shard that does not exist."""


def files_in(folder: Path) -> list[str]:
    return [path.name for path in folder.iterdir() if path.is_file() and path.name != MANIFEST]


def choose_files(
    repo: str, names: list[str], read: ReadFile | None = None
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the description files and of the weight files. No other file is ever read or sent.

    Without `read`, as for an upload that has yet to arrive, every file that the index could name counts.
    """
    has_gguf = any(name.lower().endswith(".gguf") for name in names)
    names = sorted(name for name in names if "/" not in name and not name.startswith("."))
    description = tuple(filter(_DESCRIPTION.fullmatch, names))
    weights = next(filter(None, (_weight_files(repo, single, names, read) for single in _FORMATS)), ())
    if ADAPTER_CONFIG in names and not weights:  # Beside full weights, it is left over from a merge.
        adapter_files = (name for name in description if name != "config.json")
        return (ADAPTER_CONFIG, *adapter_files), tuple(name for name in ADAPTER_WEIGHTS if name in names)[:1]
    if has_gguf and not weights:
        raise Fault(
            f"{repo} has only GGUF files, which are already quantized, for llama.cpp. "
            "Give the repo that they were converted from; its card usually names it as the base model."
        )
    if not weights and any(name.startswith("consolidated") for name in names):
        raise Fault(f"{repo} is only in Mistral's or Meta's own format. Give a copy in that of transformers.")
    if "config.json" not in names:
        raise Fault(f"{repo} has no config.json, so it is not a checkpoint in the transformers format.")
    return description, weights


def _weight_files(repo: str, single: str, names: list[str], read: ReadFile | None) -> tuple[str, ...]:
    """The weight files in one format. As in transformers, an unsharded file wins over an index of others."""
    index, suffix = f"{single}.index.json", Path(single).suffix
    if index not in names:
        return (single,) if single in names else tuple(filter(_FORMATS[single].fullmatch, names))
    shards = _shards(repo, index, read(index)) if read else {name for name in names if name.endswith(suffix)}
    if single in names and single not in shards:
        return (single,)
    for shard in sorted(shards):
        # With another suffix, a safetensors index could get a pickle loaded.
        if "/" in shard or shard.startswith(".") or not shard.endswith(suffix):
            raise Fault(
                f"The {index} of {repo} lists {shard[:200]!r}. A shard must be a {suffix} file "
                "in the same folder as the index, and not a hidden one."
            )
        if shard not in names:
            raise MissingShard(f"The checkpoint {repo} is corrupt: {index} lists {shard}, which is missing.")
    return tuple(sorted({index, *shards}))


def _shards(repo: str, index: str, content: bytes) -> set[str]:
    try:
        return set(_ShardIndex.model_validate_json(content).weight_map.values())
    except ValidationError:
        raise Fault(
            f"The checkpoint {repo} is corrupt: {index} is not JSON with a weight_map of file names."
        ) from None
