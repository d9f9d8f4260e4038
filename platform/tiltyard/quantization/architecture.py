"""What a checkpoint's config says about the model, without its weights."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiltyard.engines.checkpoint import language_model_class
from tiltyard.errors import Fault, describe

# Expert routers and vision towers are small, and rounding them does harm out of all proportion.
_ALWAYS_IGNORED = (
    "re:.*lm_head$",
    "re:.*embed.*",
    r"re:.*\.(gate|router|shared_expert_gate)$",
    "re:.*(vision|visual|multi_modal_projector).*",
)


@dataclass(frozen=True)
class Architecture:
    name: str
    parameters: int
    context_tokens: int | None
    has_linear_layers: bool
    ignore: tuple[str, ...]  # The modules that quantization leaves alone.


def read_config(folder: Path, repo: str) -> Any:
    from transformers import AutoConfig

    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise Fault(f"The config.json of {repo} cannot be used: {describe(error).splitlines()[0]}") from error


def read_architecture(folder: Path, repo: str) -> Architecture:
    import torch

    config = read_config(folder, repo)
    name = (config.architectures or [config.model_type])[0]
    not_a_chat_model = Fault(
        f"{repo} is a {name}, not a model that continues text (a causal language model)."
    )
    if config.is_encoder_decoder or re.search("Classification|MaskedLM|QuestionAnswering", name):
        raise not_a_chat_model
    try:
        with torch.device("meta"):
            model = language_model_class(config).from_config(config, trust_remote_code=False)
    except ValueError as error:
        raise not_a_chat_model from error

    # llmcompressor's model-free pass sees only names, and takes every weight for a linear layer's.
    head = model.get_output_embeddings()
    linear, others = False, set()
    for path, module in model.named_modules():
        if isinstance(module, torch.nn.Linear) and module is not head:
            linear = True
        elif getattr(module, "weight", None) is not None and not path.endswith("norm"):
            # By the end of the name alone, because the start may be another on disk.
            others.update(re.findall(r"[^.]*[^.\d][^.]*(?:\.\d+)*$", path))
    return Architecture(
        name=name,
        parameters=model.num_parameters(),
        context_tokens=getattr(config.get_text_config(), "max_position_embeddings", None),
        has_linear_layers=linear,
        ignore=_ALWAYS_IGNORED + tuple(rf"re:(.*\.)?{re.escape(name)}$" for name in sorted(others)),
    )
