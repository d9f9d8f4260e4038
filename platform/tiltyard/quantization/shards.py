"""Writing a checkpoint's weights as they come, with one shard in memory."""

import json
from collections.abc import Iterable
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

SHARD_BYTES = 2 * 10**9


def write_shards(layers: Iterable[dict[str, Tensor]], target: Path, max_bytes: int) -> None:
    """Writes safetensors shards. A layer stays in one file: some loaders need a weight beside its scale."""
    written: list[dict[str, int]] = []
    shard: dict[str, Tensor] = {}
    held = 0

    def flush() -> None:
        save_file(shard, target / f"{len(written)}.part", metadata={"format": "pt"})
        written.append({name: tensor.nbytes for name, tensor in shard.items()})
        shard.clear()

    for tensors in layers:
        size = sum(tensor.nbytes for tensor in tensors.values())
        if shard and held + size > max_bytes:
            flush()
            held = 0
        shard |= {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        held += size
    flush()

    count, files = len(written), dict[str, str]()
    for number, sizes in enumerate(written):
        name = f"model-{number + 1:05}-of-{count:05}.safetensors" if count > 1 else "model.safetensors"
        (target / f"{number}.part").rename(target / name)
        (target / name).chmod(target.stat().st_mode & 0o666)  # safetensors creates it with mode 600.
        files |= dict.fromkeys(sizes, name)
    if count > 1:
        total = sum(sum(sizes.values()) for sizes in written)
        index = {"metadata": {"total_size": total}, "weight_map": files}
        (target / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
