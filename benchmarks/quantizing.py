"""The peak memory of the FP8 conversion, for a model and for one with ten times the shards."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rounds import Options, alternating, keep

NAMES = ("quantize_memory",)
_SHARD_BYTES = 10**8  # A twentieth of the product's, so that the larger model is 4 GB and not 80.
_SHARDS = (4, 40)
_WIDTH, _INNER = 2048, 5376  # A layer in 16 bits then fills a shard.


def compare(wanted: list[str], options: Options) -> None:
    ratios, growths = [], []
    with tempfile.TemporaryDirectory() as folder:
        for shards in _SHARDS:
            _peak("build", Path(folder, str(shards)))
        idle = _peak("import", Path(folder))
        for order in alternating(_SHARDS, options.rounds):
            peaks = {shards: _peak("convert", Path(folder, str(shards))) for shards in order}
            small, large = (peaks[shards] for shards in _SHARDS)
            print(f"  {small:,.0f} MiB and {large:,.0f} MiB, of which imports are {idle:,.0f}", flush=True)
            ratios.append(large / small)
            growths.append((large - idle) / (small - idle))
    keep(NAMES[0], ratios, f"without the imports it is at most {max(growths):.2f}.")


def _peak(task: str, folder: Path) -> float:
    """Of resident memory, in MiB."""
    process = subprocess.Popen([sys.executable, __file__, task, folder], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{task} failed for {folder}.")
    return usage.ru_maxrss / 1024


def _build(folder: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    from tiltyard.quantization.shards import write_shards

    sizes = {"hidden_size": _WIDTH, "intermediate_size": _INNER, "vocab_size": 256}
    config = LlamaConfig(**sizes, num_hidden_layers=int(folder.name), dtype="bfloat16")
    config.save_pretrained(folder)
    with torch.device("meta"):
        outline = AutoModelForCausalLM.from_config(config).state_dict()
    numbers = (0.02 * torch.randn(_WIDTH * _INNER)).bfloat16()
    tensors = ({name: numbers[: one.numel()].view(one.shape).clone()} for name, one in outline.items())
    write_shards(tensors, folder, _SHARD_BYTES + 2 * 10**6)


def _convert(folder: Path | None) -> None:
    """As the job's actor does: the check of every weight, and then the conversion."""
    import llmcompressor  # noqa: F401

    from tiltyard.artifacts.sources import resolve
    from tiltyard.quantization.architecture import read_architecture
    from tiltyard.quantization.convert import convert
    from tiltyard.quantization.original import open_original
    from tiltyard.quantization.recipes import Recipe

    if folder:
        source = resolve(str(folder), None, None)
        recipe = Recipe.of(source, "fp8", read_architecture(folder, source.repo).ignore)
        with (
            tempfile.TemporaryDirectory() as target,
            open_original(source, [folder], folder.parent) as original,
        ):
            convert(recipe, original, Path(target), "cpu", shard_bytes=_SHARD_BYTES)


if __name__ == "__main__":
    task, place = sys.argv[1], Path(sys.argv[2])
    _build(place) if task == "build" else _convert(place if task == "convert" else None)
