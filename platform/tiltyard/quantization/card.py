"""The model card of a checkpoint that is pushed to the Hub."""

import json

import yaml

from tiltyard.artifacts.manifest import Provenance
from tiltyard.files.locations import last_part
from tiltyard.quantization.quality import Quality
from tiltyard.quantization.recipes import Recipe

_METHODS = {
    "fp8": "FP8 weights with a scale for each channel, and FP8 activations with a scale for each token",
    "int8": "INT8 weights with a scale for each channel, and INT8 activations with a scale for each token",
    "w4a16": "4-bit weights by GPTQ, and activations as they were",
}


def public_summary(recipe: Recipe) -> Provenance:
    """The recipe's summary without what may be private: local paths, S3 prefixes and the formatter."""
    summary = recipe.summary()
    for field in ("repo", "base_repo"):
        if field in summary:
            summary[field] = last_part(str(summary[field]))
    if recipe.calibration:
        summary["calibration"] = recipe.calibration.model_dump(exclude={"start", "formatter"})
    return summary


def model_card(repo: str, recipe: Recipe, quality: Quality | None, limit: float) -> str:
    summary = public_summary(recipe)
    header = {
        "library_name": "transformers",
        "pipeline_tag": "text-generation",
        "tags": ["compressed-tensors", "vllm", "tiltyard", recipe.scheme],
    }
    if recipe.source.is_on_hub:
        header |= {"base_model": recipe.source.repo, "base_model_relation": "quantized"}
    lines = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        f"# {repo.partition('/')[2]}",
        f"`{str(summary['repo']).replace('`', '')}` with {_METHODS[recipe.scheme]}.",
        "The original's licence applies.",
        f"```sh\nvllm serve {repo}\n```",
        "## Quality",
        _quality_section(quality, limit) if quality else "The damage was not measured.",
        "## Recipe",
        f"```json\n{json.dumps(summary, indent=2)}\n```",
    ]
    return "\n\n".join(lines) + "\n"


def _quality_section(quality: Quality, limit: float) -> str:
    rounded = "Weights and activations were" if quality.activations_rounded else "Only the weights were"
    rows = {
        f"KL divergence (limit {limit:g})": quality.kl_divergence,
        "Its standard error": quality.kl_standard_error,
        "Top-1 agreement": quality.top1_agreement,
        "Perplexity": quality.perplexity,
        "The original's perplexity": quality.original_perplexity,
    }
    table = "\n".join(f"| {name} | {value:.4g} |" for name, value in rows.items() if value is not None)
    return (
        f"Against the original, on {quality.tokens:,} tokens at the ends of {quality.conversations} "
        f"conversations that no calibration used. {rounded} rounded."
        f"\n\n| Measure | Value |\n|---|---|\n{table}"
    )
