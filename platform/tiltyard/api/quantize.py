"""`tiltyard quantize`: a checkpoint, its quality gate and the push to the Hub. It uses no store."""

import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from tiltyard.api.arguments import AnyPath, path_of, path_or_none
from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.artifacts.bucket import Bucket
from tiltyard.artifacts.hub_push import HubRepo, inspect_hub_repo
from tiltyard.artifacts.local import LocalArtifactStore
from tiltyard.artifacts.manifest import MANIFEST, QUALITY_FILE, Manifest, store_of
from tiltyard.artifacts.output_folder import atomic_folder
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.connection import Cluster, connect
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.gpus import cluster_gpu
from tiltyard.engines.hardware import host_memory
from tiltyard.errors import Fault, InputError
from tiltyard.files.locations import is_hub_repo, is_s3
from tiltyard.lifecycle.artifact_access import artifacts_on_cluster, require_artifact_access, worker_memory
from tiltyard.lifecycle.preflight.model import (
    InspectedModel,
    check_disk_space,
    choose_scheme,
    inspect_model,
    recipe_and_gate,
)
from tiltyard.lifecycle.preflight.placement import Placement, check_worker_memory
from tiltyard.progress import log_info
from tiltyard.quantization import job
from tiltyard.quantization.card import model_card, public_summary
from tiltyard.quantization.quality import Gate, GateResult, Quality, read_quality
from tiltyard.quantization.recipes import Recipe
from tiltyard.schema.models import Frozen, parse
from tiltyard.settings.gpu_types import KNOWN
from tiltyard.settings.operator import read_settings
from tiltyard.settings.storage import artifacts_location, home
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.submissions.ids import slug
from tiltyard.submissions.reading import read_submission
from tiltyard.submissions.served_model import Scheme, ServedModel, require_weights_of


def quantize(
    model: AnyPath,
    out: AnyPath,
    *,
    scheme: str | None = None,
    conversations: AnyPath | None = None,
    push_to: str | None = None,
    public: bool = False,
    config: AnyPath | None = None,
) -> dict[str, Any]:
    """Writes a checkpoint to `out`, and returns the gate's figures, with `passed`."""
    operator_settings, out = read_settings(path_or_none(config)), path_of(out)
    submission = require_weights_of(read_submission(model, operator_settings))
    chats = read_conversations(path_or_none(conversations))
    if scheme is not None:
        checked = parse(ServedModel, {"model_repo": "-", "quantization": scheme}, "The scheme")
        submission = submission.model_copy(update={"quantization": checked.quantization})
    if push_to is not None and ("/" in push_to or not is_hub_repo(push_to)):
        raise InputError(
            f'--push-to is "{push_to}"; it must be the name of an organization or user on the Hub.'
        )
    if public and not push_to:
        raise InputError("--public is about the repo that is pushed. Give --push-to as well.")

    name = f"{slug(submission.model_repo)}.quantize-{uuid.uuid4().hex[:6]}"
    with atomic_folder(out.absolute()) as draft, ExitStack() as stack:
        inspected = inspect_model(submission, log_info)
        cluster = stack.enter_context(connect(home() / "ray"))
        settings = operator_settings.for_hardware(cluster.gpus)
        chosen = _choose_scheme(inspected, settings, name)
        recipe, gate = recipe_and_gate(inspected, chosen, settings, chats, chosen != "w4a16", log_info)
        hub = inspect_hub_repo(_repo_for(recipe, push_to), submission.token, public) if push_to else None
        artifacts = stack.enter_context(_scratch_store(draft, cluster, settings, name))
        placement = Placement(worker_memory=worker_memory(cluster, settings))
        check_worker_memory(inspected, recipe, bool(settings.gpus), placement)
        memory = host_memory() if cluster.is_one_machine() else None
        if not is_s3(artifacts.location):
            check_disk_space(inspected, recipe, gate, bool(settings.gpus), memory, artifacts, Counter())
        reused = hub is not None and _reuse_pushed(hub, recipe, gate, artifacts, name)
        unmeasured = None
        if steps := job.missing_steps([recipe], gate, artifacts):
            spec = job.QuantizeSpec.of(steps, chats, artifacts, name, bool(settings.gpus), submission.token)
            try:
                job.quantize(spec, name, log_info)
            except (Exception, KeyboardInterrupt) as error:
                if artifacts.find(recipe.key):  # The checkpoint is worth saving: it may have taken hours.
                    unmeasured, gate = as_fault(error), None
                elif isinstance(error, KeyboardInterrupt):
                    raise
                else:
                    raise as_fault(error) from error
        manifest, quality = _move_to_output(artifacts, recipe, gate, draft)
    if unmeasured:
        raise Fault(f"The checkpoint is whole in {out}, but its damage was not measured: {unmeasured}")

    limit = settings.max_kl_divergence
    passed = quality is None or quality.passes(limit)
    if hub and passed and not reused:
        _push(hub, out, manifest, recipe, quality, limit)
    return QuantizeReport(
        scheme=recipe.scheme,
        group_size=recipe.group_size,
        size_bytes=manifest.size_bytes,
        gate=quality.judged(limit) if quality else None,
        hub_repo=hub.repo if hub and (passed or reused) else None,
        reused=reused,
    ).flat()


class QuantizeReport(Frozen):
    scheme: Scheme
    group_size: int | None  # The number of weights that share a scale, if the scheme has groups.
    size_bytes: int
    gate: GateResult | None  # None if the damage was not measured.
    hub_repo: str | None  # The repo on the Hub that holds these weights.
    reused: bool  # Whether the weights came from that repo, and were not made again.

    def flat(self) -> dict[str, Any]:
        """The public JSON, which has the gate's fields at the top level."""
        gate = self.gate.model_dump() if self.gate else dict.fromkeys(GateResult.model_fields)
        checkpoint = self.model_dump(include={"scheme", "group_size", "size_bytes"})
        return checkpoint | gate | self.model_dump(include={"hub_repo", "reused"})

    @classmethod
    def from_flat(cls, fields: dict[str, Any]) -> Self:
        return cls.model_validate(fields | {"gate": None if fields["passed"] is None else fields})


class _QualityFile(Frozen):
    key: str  # Of the gate's artifact, which depends on the text that was measured.
    quality: Quality


@contextmanager
def _scratch_store(
    draft: Path, cluster: Cluster, settings: ResolvedSettings, name: str
) -> Iterator[ArtifactStore]:
    """Where the job writes: beside the output, or in S3 if the job's node may not see that folder."""
    if not (is_s3(artifacts_location()) and cluster.spans_nodes(bool(settings.gpus))):
        require_artifact_access(str(draft.parent), cluster, settings)
        yield LocalArtifactStore(draft / ".artifacts")
        return
    artifacts = artifacts_on_cluster(f"{artifacts_location().rstrip('/')}/scratch/{name}", f"{name}.caches")
    try:
        yield artifacts
    finally:
        for manifest in Bucket(artifacts.location).list("manifests/"):
            artifacts.delete(Path(manifest).stem, store_of(name))
        artifacts.delete_drafts(name)


def _move_to_output(
    artifacts: ArtifactStore, recipe: Recipe, gate: Gate | None, folder: Path
) -> tuple[Manifest, Quality | None]:
    manifest = artifacts.require(recipe.key)
    if is_s3(artifacts.location):
        artifacts.copy(recipe.key, folder)
    else:
        for path in artifacts.folder(recipe.key).iterdir():
            path.rename(folder / path.name)
    if not gate:
        return manifest, None
    figures = _QualityFile(key=gate.key(recipe), quality=read_quality(artifacts, gate.key(recipe)))
    (folder / QUALITY_FILE).write_text(figures.model_dump_json(indent=2))
    return manifest, figures.quality


def _choose_scheme(model: InspectedModel, settings: ResolvedSettings, name: str) -> Scheme:
    """The scheme for the cluster's GPUs or, with the setting `gpu_type`, for other hardware."""
    gpu = KNOWN[settings.gpu_type] if settings.gpu_type else None
    if model.submission.quantization == "auto" and settings.gpus and not gpu:
        gpu = cluster_gpu(name)
    return choose_scheme(model, bool(gpu or settings.gpus), gpu, log_info)


def _repo_for(recipe: Recipe, owner: str) -> str:
    if recipe.scheme == "none":
        raise InputError("Nothing is quantized with the scheme none, so there is nothing to push.")
    name = Path(recipe.source.repo).name
    repo = f"{owner}/{name}-{recipe.scheme.upper()}"
    return repo if is_hub_repo(repo) else f"{owner}/{slug(name)}-{recipe.scheme.upper()}"


def _reuse_pushed(
    hub: HubRepo, recipe: Recipe, gate: Gate | None, artifacts: ArtifactStore, owner: str
) -> bool:
    """Downloads the repo's weights if they are of this recipe, and its figures if they are of this text."""
    if not hub.manifest:
        return False
    source = hub.manifest.made_from.get("repo")
    if hub.manifest.key != recipe.key and source != public_summary(recipe)["repo"]:
        raise Fault(f"{hub.repo} was made from another model, {source}. Rename it, or push elsewhere.")
    if hub.manifest.key != recipe.key or not hub.download(artifacts, owner):
        log_info(f"{hub.repo} holds another version or recipe, which a new commit will replace.")
        return False
    log_info(f"Reusing {hub.repo}, which was made from the same weights by the same recipe.")
    if gate and QUALITY_FILE in hub.files:
        with suppress(ValueError):
            figures = _QualityFile.model_validate_json(hub.read(QUALITY_FILE).read_bytes())
            if figures.key == gate.key(recipe):
                with artifacts.create(figures.key, {"figures_of": recipe.key}, owner) as draft:
                    (draft / QUALITY_FILE).write_text(figures.quality.model_dump_json())
    return True


def _push(
    hub: HubRepo, out: Path, manifest: Manifest, recipe: Recipe, quality: Quality | None, limit: float
) -> None:
    files: dict[str, Path | bytes] = {name: out / name for name in manifest.files}
    if quality:
        files[QUALITY_FILE] = out / QUALITY_FILE
    public_manifest = manifest.model_copy(update={"made_from": public_summary(recipe)})
    files[MANIFEST] = public_manifest.model_dump_json(indent=2).encode()
    files["README.md"] = model_card(hub.repo, recipe, quality, limit).encode()
    log_info(f"Pushing it to {hub.repo}, which is {'public' if hub.is_public else 'private'}.")
    try:
        hub.push(files, f"Quantize {recipe.source.version[:12]} to {recipe.scheme}")
    except Fault as fault:
        raise Fault(f"{fault} The checkpoint is whole in {out}.", fault.transient) from None
