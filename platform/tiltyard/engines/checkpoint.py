"""Loading a checkpoint's config, tokenizer and model. A repo's own code is never run."""

import inspect
import json
import warnings
from pathlib import Path
from typing import Any

from tiltyard.errors import Fault, describe

_TEKKEN = "tekken.json"


def read_config(folder: Path, repo: str) -> Any:
    from transformers import AutoConfig

    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise Fault(f"The config.json of {repo} cannot be used: {describe(error).splitlines()[0]}") from error


def architecture_name(config: Any) -> str:
    return str((config.architectures or [config.model_type])[0])


def config_int(config: Any, name: str) -> int:
    """An integer of the config: 0 if the family lacks it, and the largest if there is one for each layer."""
    value = getattr(config, name, None)
    return max(value) if isinstance(value, list) else value or 0


def load_tokenizer(folder: Path) -> Any:
    try:
        tokenizer = _open_tokenizer(folder)
        tokenizer.chat_template = tokenizer.chat_template or _fallback_chat_template(folder)
    except Exception as error:
        raise Fault(f"The tokenizer cannot be loaded: {describe(error)}") from error
    # With no tokenizer files, transformers builds an empty tokenizer from the config instead of failing.
    if set(tokenizer.encode("a b", add_special_tokens=False)) <= set(tokenizer.all_special_ids):
        raise Fault("There is no tokenizer. Save it beside the weights, with tokenizer.save_pretrained.")
    if not tokenizer.is_fast:
        raise Fault(
            f"The tokenizer is a {type(tokenizer).__name__}, which is not fast. Add a tokenizer.json."
        )
    return tokenizer


def _open_tokenizer(folder: Path) -> Any:
    from transformers import AutoTokenizer, TokenizersBackend
    from transformers.integrations.mistral import convert_tekken_tokenizer

    config, has_json = _read_json(folder / "tokenizer_config.json"), (folder / "tokenizer.json").exists()
    if (folder / _TEKKEN).exists() and not has_json:
        tokenizer = convert_tekken_tokenizer(str(folder / _TEKKEN), config.get("chat_template") or "")
        tokenizer.add_bos_token = True
        return tokenizer
    # Mistral shipped tokenizers with a wrong split pattern. The fix would break any other family's.
    family = str(_read_json(folder / "config.json").get("model_type"))
    fix = {"fix_mistral_regex": True} if family.startswith(("mistral", "ministral")) else {}
    # A tekken.json would otherwise select a backend that has no chat template or offsets.
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, mistral_format=False, **fix)
    if has_json and "a b" not in tokenizer.decode(tokenizer.encode("a b", add_special_tokens=False)):
        # DeepSeek's config names Llama's class, which keeps the vocabulary but replaces its splitting rules.
        tokenizer = TokenizersBackend.from_pretrained(folder, **fix)
    wants_bos = config.get("add_bos_token") and tokenizer.bos_token
    if wants_bos and tokenizer.encode("a")[:1] != [tokenizer.bos_token_id]:
        tokenizer.add_bos_token = True  # transformers ignores that setting beside a tokenizer.json.
    return tokenizer


def _fallback_chat_template(folder: Path) -> str | None:
    """A template that transformers missed: in the processor's file, or implied by tekken.json's version."""
    if (path := folder / "chat_template.jinja").exists():
        return path.read_text(encoding="utf-8")
    if template := _read_json(folder / "chat_template.json").get("chat_template"):
        return str(template)
    if (folder / _TEKKEN).exists() and not (folder / "tokenizer.json").exists():
        from mistral_common.integrations.chat_templates.chat_templates import (
            convert_tokenizer_to_chat_template,
        )

        return convert_tokenizer_to_chat_template(folder / _TEKKEN, plain_thinking_support=False)
    return None


def language_model_class(config: Any) -> Any:
    """The auto class for a chat model. Some, such as Mistral Small 3.1, load only with their vision tower."""
    import transformers

    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForImageTextToText


def load_model(auto_class: Any, folder: Path, dtype: str, on_gpu: bool, **options: Any) -> Any:
    """The model for inference, with all of its weights from the checkpoint."""
    from transformers import CompressedTensorsConfig

    from tiltyard.engines.weights import can_dequantize, dequantized, open_folder

    device = "cuda:0" if on_gpu else "cpu"
    quantization = quantization_config(folder)
    if can_dequantize(quantization):  # Once at load is much faster than unpacking every layer on every token.
        options["state_dict"] = dequantized(open_folder(folder), quantization, device)
    elif quantization.get("quant_method") == "compressed-tensors":
        options["quantization_config"] = CompressedTensorsConfig(dequantize=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You passed `quantization_config`")
        model, loading = load_with_info(auto_class, folder, dtype, **{"device_map": device} | options)
    if missing := sorted(loading["missing_keys"]):
        # transformers would carry on with random numbers in their place.
        raise Fault(f"The checkpoint lacks {len(missing)} of the model's weights, such as {missing[0]}.")
    return model.eval()


def load_with_info(auto_class: Any, folder: Path, dtype: str, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The model and transformers' loading info. With a `state_dict`, only the folder's config is read."""
    import torch

    options |= {"output_loading_info": True, "trust_remote_code": False}
    if "state_dict" not in options:
        return auto_class.from_pretrained(folder, dtype=dtype, **options)  # type: ignore[no-any-return]
    config = read_config(folder, str(folder))
    for part in (config, config.get_text_config()):
        vars(part).pop("quantization_config", None)
    model_dtype = (config.dtype or torch.float32) if dtype == "auto" else dtype
    with torch.device("meta"):
        meta_model = auto_class.from_config(config, trust_remote_code=False)
    options |= {"config": meta_model.config, "dtype": model_dtype}
    return type(meta_model).from_pretrained(None, **options)  # type: ignore[no-any-return]


def only_last_logits(model: Any, count: int) -> dict[str, int]:
    """The arguments that spare a forward pass the other positions' logits, if the model takes any."""
    parameters = inspect.signature(model.forward).parameters
    return {"logits_to_keep": count} if "logits_to_keep" in parameters else {}


def quantization_config(folder: Path) -> dict[str, Any]:
    return dict(_read_json(folder / "config.json").get("quantization_config") or {})


def end_token_ids(folder: Path, tokenizer: Any) -> set[int]:
    """The ids that end a reply. Chat models often end a turn with another token than the tokenizer's EOS."""
    found = {tokenizer.eos_token_id}
    for name in ("generation_config.json", "config.json"):
        listed = _read_json(folder / name).get("eos_token_id")
        if listed is not None:
            found.update(listed if isinstance(listed, list) else [listed])
            break
    return found - {None}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise Fault(f"The checkpoint's {path.name} cannot be read: {error}.") from None
