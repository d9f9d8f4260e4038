"""A LoRA adapter as a source: finding its base, and combining their config and tokenizer files."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tiltyard.artifacts.checkpoint_files import ADAPTER_CONFIG
from tiltyard.artifacts.sources import Source, Token, fetch_description, resolve, token_for
from tiltyard.errors import Fault
from tiltyard.files.locations import find_folder, is_hub_repo
from tiltyard.submissions.served_model import ServedModel

_UNMERGEABLE_OPTIONS = (
    *("layer_replication", "alora_invocation_tokens", "target_parameters", "trainable_token_indices"),
    *("use_qalora", "lora_bias", "arrow_config", "use_bdlora"),
)
# These initializations change the base before training, so the adapter does not fit the published base.
_BASE_CHANGING_INITS = ("pissa", "olora", "corda", "loftq", "lora_ga")
_VOCABULARIES = {"tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt"}


def resolve_model(submission: ServedModel, trusts_folders: bool = True, hub_login: bool = True) -> Source:
    """The pinned source and, for an adapter, its base.

    Unless `trusts_folders`, an adapter's config may name its base only as a Hub repo.
    """
    token = token_for(submission.model_repo, submission.token, hub_login)
    source = resolve(submission.model_repo, submission.revision, token)
    if not source.is_adapter:
        if submission.base_repo:
            raise Fault(f"base_repo is for an adapter, and {source.repo} is a whole model. Remove it.")
        return source
    options = read_adapter(fetch_description(source, token), source.repo)
    if repo := submission.base_repo:
        revision = None
    else:
        named = str(options.get("base_model_name_or_path") or "")
        folder = named and source.is_folder and trusts_folders and find_folder(named, Path(source.repo))
        if not (repo := folder or (named if is_hub_repo(named) else None)):
            raise Fault(
                f'The adapter {source.repo} names its base as "{named}". Give that model as base_repo.'
            )
        revision = None if folder else options.get("revision")
    if revision and (not isinstance(revision, str) or ".." in revision or revision.startswith("/")):
        raise Fault(f"The {ADAPTER_CONFIG} of {source.repo} has an invalid revision. Give base_repo.")
    try:
        base = resolve(repo, revision, token_for(repo, submission.token, hub_login))
    except Fault as fault:
        advice = "" if fault.transient else " The field base_repo names another."
        raise Fault(f"The base of the adapter {source.repo}: {fault}{advice}", fault.transient) from None
    if base.is_adapter:
        raise Fault(f"The base of {source.repo} is {repo}, an adapter too. Give a whole model as base_repo.")
    return source.model_copy(update={"base": base})


def read_adapter(folder: Path, repo: str) -> dict[str, Any]:
    """PEFT's config of the adapter. Raises a Fault if the adapter cannot be merged."""
    try:
        options = dict(json.loads((folder / ADAPTER_CONFIG).read_bytes()))
    except (ValueError, TypeError) as error:
        raise Fault(f"The {ADAPTER_CONFIG} of {repo} cannot be read: {error}.") from None
    unsupported = [name for name in _UNMERGEABLE_OPTIONS if options.get(name)]
    if str(kind := options.get("peft_type", "LORA")).upper() != "LORA":
        unsupported = [kind]
    if str(init := options.get("init_lora_weights")).lower().startswith(_BASE_CHANGING_INITS):
        unsupported.append(str(init))
    if unsupported:
        raise Fault(
            f"The adapter {repo} uses {unsupported[0]}, which is not merged here. "
            "Merge it with PEFT's merge_and_unload, and give the result."
        )
    return options


@contextmanager
def temporary_description(source: Source, token: Token) -> Iterator[Path]:
    """A temporary folder with the source's config and tokenizer. No weights are downloaded."""
    with tempfile.TemporaryDirectory() as folder:
        copy_description(source, [fetch_description(layer, token) for layer in source.layers], Path(folder))
        yield Path(folder)


def copy_description(source: Source, folders: Sequence[Path], target: Path) -> None:
    """Copies the config and tokenizer from each layer's folder. An adapter's files replace its base's."""
    layers = zip(source.layers, folders, strict=True)
    files = {name: folder for layer, folder in layers for name in layer.description}
    has_vocabulary = bool(_VOCABULARIES & set(source.description))
    for name, folder in files.items():
        is_tokenizer_file = not name.endswith("config.json") or name.startswith("tokenizer")
        is_replaced = name not in source.description and is_tokenizer_file and has_vocabulary
        if name.startswith("chat_template") and name not in source.description:
            is_replaced = _has_template(folders[-1], source)
        if name != ADAPTER_CONFIG and not is_replaced:
            shutil.copyfile(folder / name, target / name)


def _has_template(folder: Path, source: Source) -> bool:
    if any(name.startswith("chat_template") for name in source.description):
        return True
    config = "tokenizer_config.json"
    return config in source.description and b'"chat_template"' in (folder / config).read_bytes()
