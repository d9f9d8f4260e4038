"""Inspecting a model, and choosing its scheme, its recipe and its quality gate."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiltyard.artifacts.adapters import resolve_model, temporary_description
from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.artifacts.sources import Source, download_folder, require_weights, token_for, weights_size
from tiltyard.chat.checks import check_formatter, check_round_trip
from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.chat.formatter import make_formatter
from tiltyard.chat.templates import default_formatter
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import ModelInput, truncate
from tiltyard.engines.checkpoint import end_token_ids, load_tokenizer, quantization_config
from tiltyard.errors import Fault, InputError
from tiltyard.progress import Log, log_info
from tiltyard.quantization.architecture import Architecture, read_architecture
from tiltyard.quantization.memory_estimates import WEIGHTS_SHARE, check_disks, weights_bytes
from tiltyard.quantization.quality import Gate
from tiltyard.quantization.recipes import Recipe
from tiltyard.quantization.samples import Sample, distinct_conversations
from tiltyard.quantization.schemes import best_scheme, group_size
from tiltyard.settings.gpu_types import Gpu
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.submissions.served_model import Scheme, ServedModel


@dataclass(frozen=True)
class InspectedModel:
    submission: ServedModel  # With its formatter and stop words resolved.
    source: Source
    architecture: Architecture
    quantization: dict[str, Any]  # What its config says has been done to it already.
    stored_bytes: int
    bytes_to_download: int
    tokenizer: Tokenizer

    def loaded_bytes(self, on_gpu: bool) -> int:
        """The bytes of host memory that the original takes. A CPU works in float32."""
        return self.architecture.parameters * (self.architecture.bytes_per_parameter if on_gpu else 4)

    def disk_bytes(self, scheme: Scheme) -> int:
        """The most bytes of disk that making the artifact takes, beside the download."""
        if scheme == "none":  # From the Hub's cache it can be linked.
            return self.stored_bytes if self.source.is_folder or self.source.is_adapter else 0
        artifact = int(weights_bytes(self.architecture, scheme, self.architecture.bytes_per_parameter))
        merged = self.stored_bytes if self.source.is_adapter else 0
        return 2 * artifact + merged if scheme == "w4a16" else artifact


def inspect_model(
    submission: ServedModel, log: Log, trusts_folders: bool = True, hub_login: bool = True
) -> InspectedModel:
    source = resolve_model(submission, trusts_folders, hub_login)
    token = token_for(source.repo, submission.token, hub_login)
    for layer in source.layers:
        require_weights(layer)
    whole = source.layers[0]
    with temporary_description(source, token) as folder:
        architecture, quantization = read_architecture(folder, whole.repo), quantization_config(folder)
        count = f"{architecture.parameters:,} parameters"
        log(f"{whole.repo} at {whole.version[:12]}: {architecture.name}, {count}.")
        tokenizer = Tokenizer(pretrained := load_tokenizer(folder))
        end_token_ids(folder, pretrained)  # Or a damaged generation config would be found only at deploy.
    if source.base:
        if quantization:
            raise Fault(
                f"The base of the adapter {source.repo} is {whole.repo}, which is quantized, so nothing can "
                "be merged into it. Give the model that it was made from as base_repo."
            )
        log(f"The adapter {source.repo} at {source.version[:12]} will be merged into it.")
    _format(submission, GREETING, tokenizer, log)
    if not (submission.formatter or tokenizer.has_chat_template):
        log("It has no chat template, so the formatter is pygmalion.")
    stored, to_download = map(sum, zip(*(weights_size(one, token) for one in source.layers), strict=True))
    resolved = submission.for_model(tokenizer.has_chat_template)
    return InspectedModel(resolved, source, architecture, quantization, stored, to_download, tokenizer)


def model_input(submission: ServedModel, conversation: Conversation) -> ModelInput:
    """The prompt that the model would get. Only its tokenizer is downloaded."""
    try:
        with temporary_description(resolve_model(submission), submission.token) as folder:
            tokenizer = Tokenizer(load_tokenizer(folder))
    except Fault as fault:
        raise InputError(fault.message) from None
    return _format(submission, conversation, tokenizer, log_info)


def _format(
    submission: ServedModel, conversation: Conversation, tokenizer: Tokenizer, log: Log
) -> ModelInput:
    """The conversation as a prompt. Raises for a tokenizer or a formatter that loses text."""
    check_round_trip(tokenizer, submission.model_repo)
    choice = submission.formatter or default_formatter(tokenizer.has_chat_template)
    formatter = make_formatter(choice, tokenizer)
    if warning := check_formatter(formatter, choice, "formatter"):
        log(warning)
    return truncate(conversation, formatter, tokenizer, submission.generation_params.max_input_tokens)


def choose_scheme(model: InspectedModel, on_gpu: bool, gpu: Gpu | None, log: Log) -> Scheme:
    wanted, obstacle = model.submission.quantization, None
    if model.quantization:
        obstacle = f"it is already quantized ({model.quantization.get('quant_method', 'unknown')})"
    elif not model.architecture.has_linear_layers:
        obstacle = f"a {model.architecture.name} has no linear layers of the kind that is quantized"
    elif model.architecture.needs_stacked_experts:
        obstacle = f"a {model.architecture.name} keeps all experts in one tensor, which cannot be rounded"

    if wanted != "auto":
        if obstacle and wanted != "none":
            raise Fault(f"{model.source.repo} cannot be quantized: {obstacle}. Set quantization to none.")
        return wanted
    scheme, reason = best_scheme(on_gpu, gpu)
    if obstacle:
        scheme, reason = "none", obstacle
    log(f"Quantization: {scheme}, as {reason}.")
    return scheme


def recipe_and_gate(
    model: InspectedModel,
    scheme: Scheme,
    settings: ResolvedSettings,
    conversations: Sequence[Conversation],
    rounds_activations: bool,
    log: Log,
) -> tuple[Recipe, Gate | None]:
    """The quantization recipe and its quality gate. Every scheme's gate gets the same conversations."""
    recipe = Recipe.of(model.source, scheme, model.architecture.ignore)
    if scheme == "none":
        return recipe, None
    ordered, formatter = distinct_conversations(conversations), model.submission.formatter
    assert formatter is not None
    window = model.submission.generation_params.max_input_tokens
    window = min(window, model.architecture.context_tokens or window)
    for_gate = settings.quality_conversations
    if scheme == "w4a16":
        if for_gate and len(ordered) < 2:
            raise Fault("w4a16 takes two different conversations at least: to calibrate on, and to check on.")
        for_gate = min(for_gate, len(ordered) // 2)
        sample = Sample.of(ordered, for_gate, settings.calibration_conversations, formatter, window)
        group = _group_size(model, settings.tensor_parallel or 1)
        recipe = recipe.model_copy(update={"group_size": group, "calibration": sample})
        log(f"w4a16 has groups of {group}, and is calibrated on {sample.conversations} conversations.")
    if not for_gate:
        log("The quality gate is off (the setting quality_conversations).")
        return recipe, None
    sample = Sample.of(ordered, 0, for_gate, formatter, window)
    return recipe, Gate(sample=sample, rounds_activations=rounds_activations)


def _group_size(model: InspectedModel, tensor_parallel: int) -> int:
    if found := group_size(model.architecture.common_width, tensor_parallel):
        return found
    split = f", on each of {tensor_parallel} GPUs" if tensor_parallel > 1 else ""
    raise Fault(
        f"w4a16 takes layers whose widths are multiples of 32{split}, and those of {model.source.repo} "
        f"have only {model.architecture.common_width} in common. Set quantization to fp8 or int8."
    )


def check_disk_space(
    model: InspectedModel,
    recipe: Recipe,
    gate: Gate | None,
    on_gpu: bool,
    host_memory: int | None,
    artifacts: ArtifactStore,
    others: Counter[Path],
) -> None:
    """Raises unless the missing artifacts fit on disk, with `others`: more bytes to be written, by folder."""
    is_to_make, is_to_measure = not artifacts.find(recipe.key), gate and not artifacts.find(gate.key(recipe))
    needs = others.copy()
    if is_to_make or is_to_measure:
        needs[download_folder(model.source)] += model.bytes_to_download
    if is_to_make:
        needs[artifacts.root] += model.disk_bytes(recipe.scheme)
    if is_to_measure and host_memory and not on_gpu:
        needs[artifacts.root] += max(0, int(model.loaded_bytes(on_gpu) - WEIGHTS_SHARE * host_memory))
    check_disks(needs)
