"""The quantization job, and the actor that holds the GPU for it."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import ray
from pydantic import Field
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tiltyard.artifacts.artifact_store import ArtifactStore, open_artifact_store
from tiltyard.artifacts.manifest import QUALITY_FILE, Provenance
from tiltyard.artifacts.sources import Source, Token, fetch, token_for_worker
from tiltyard.chat.conversation import Conversation
from tiltyard.cluster.launches import POLL_SECONDS, LaunchWatch
from tiltyard.cluster.output import StageOutput
from tiltyard.engines.hardware import has_real_gpu, use_threads
from tiltyard.engines.imports import gc_paused
from tiltyard.progress import Log
from tiltyard.quantization.quality import Gate
from tiltyard.quantization.recipes import Recipe
from tiltyard.quantization.samples import distinct_conversations
from tiltyard.schema.models import Frozen

_QUIET_WAIT_SECONDS = 20  # A longer wait for a GPU is logged.


class BuildStep(Frozen):
    """One artifact to make: the recipe's checkpoint or, with a gate, that checkpoint's quality figures."""

    recipe: Recipe
    gate: Gate | None = None

    @property
    def key(self) -> str:
        return self.gate.key(self.recipe) if self.gate else self.recipe.key

    def __str__(self) -> str:
        repo, scheme = self.recipe.source.repo, self.recipe.scheme
        if self.gate:
            return f"Comparing it with the original on {self.gate.sample.conversations} conversations."
        return f"Storing {repo}." if scheme == "none" else f"Quantizing {repo} to {scheme}."


def missing_steps(recipes: Sequence[Recipe], gate: Gate | None, artifacts: ArtifactStore) -> list[BuildStep]:
    """The steps whose artifacts do not exist yet. The gate applies to the first recipe."""
    # A reward model is an artifact too, so that a replica needs no Hub or token, and an export is complete.
    steps = [BuildStep(recipe=recipe) for recipe in recipes]
    if gate:  # The job only measures. The driver applies the limit, so any submission can reuse the figures.
        steps.append(BuildStep(recipe=recipes[0], gate=gate))
    return [step for step in {step.key: step for step in steps}.values() if artifacts.find(step.key) is None]


class QuantizeSpec(Frozen):
    steps: tuple[BuildStep, ...]
    conversations: tuple[Conversation, ...]
    artifacts: str  # The artifact store's location.
    owner: str
    on_gpu: bool
    tokens: dict[Source, Token] = Field(repr=False)  # For each source that has a part on the Hub.

    def token_of(self, source: Source) -> Token:
        return self.tokens.get(source, False)

    @classmethod
    def of(
        cls,
        steps: Sequence[BuildStep],
        conversations: Sequence[Conversation],
        artifacts: ArtifactStore,
        owner: str,
        on_gpu: bool,
        token: Token,
        operators_reward: Source | None = None,
    ) -> Self:
        """Builds the spec where preflight ran. `operators_reward` is read with that machine's own login."""
        sources = {step.recipe.source for step in steps}
        samples = [step.gate.sample if step.gate else step.recipe.calibration for step in steps]
        needed = max((sample.end for sample in samples if sample), default=0)
        return cls(
            steps=tuple(steps),
            conversations=tuple(distinct_conversations(conversations)[:needed] if needed else ()),
            artifacts=artifacts.location,
            owner=owner,
            on_gpu=on_gpu,
            tokens={
                source: token_for_worker(None if source == operators_reward else token)
                for source in sources
                if any(layer.is_on_hub for layer in source.layers)
            },
        )


def run_step(step: BuildStep, folders: Sequence[Path], spec: QuantizeSpec, on_gpu: bool) -> None:
    from tiltyard.quantization.convert import convert
    from tiltyard.quantization.damage import measure
    from tiltyard.quantization.original import open_original

    artifacts, recipe, gate = open_artifact_store(spec.artifacts), step.recipe, step.gate
    made_from: Provenance = {"figures_of": recipe.key} if gate else recipe.summary()
    with (
        artifacts.create(step.key, made_from, spec.owner) as draft,
        open_original(recipe.source, folders, draft.parent) as original,
    ):
        if gate:
            rows = gate.sample.token_ids(spec.conversations, original.folder)
            quality = measure(original, artifacts.folder(recipe.key), rows, gate.rounds_activations, on_gpu)
            (draft / QUALITY_FILE).write_text(quality.model_dump_json(indent=2))
        else:
            convert(recipe, original, draft, "cuda:0" if on_gpu else "cpu", spec.conversations)


class Quantizer:
    def node(self) -> tuple[str, str]:
        return str(ray.get_runtime_context().get_node_id()), ray.util.get_node_ip_address()

    def prepare(self) -> None:
        with gc_paused():
            import llmcompressor  # noqa: F401 - it takes longer than a small model's conversion.

    def download(self, source: Source, token: Token, copies: dict[Source, str | None]) -> list[Path]:
        return [fetch(layer, token, copies.get(layer)) for layer in source.layers]

    def build(self, step: BuildStep, folders: list[Path], spec: QuantizeSpec) -> str:
        """Returns the device that did the work."""
        on_gpu = bool(ray.get_gpu_ids()) and has_real_gpu()
        use_threads(on_gpu)
        run_step(step, folders, spec, on_gpu)
        return "cuda:0" if on_gpu else "cpu"


def quantize(spec: QuantizeSpec, name: str, log: Log) -> StageOutput:
    sources = list(dict.fromkeys(step.recipe.source for step in spec.steps))
    converts = any(step.recipe.scheme != "none" for step in spec.steps)
    gpus = int(spec.on_gpu and converts)
    log(f"Starting an actor with {'a GPU' if gpus else 'no GPU'}.")
    actor_class = ray.remote(Quantizer)
    fetcher = actor = actor_class.options(name=f"{name}.quantizer", num_cpus=0, num_gpus=gpus).remote()
    try:
        if gpus:
            _wait_for_gpu(actor, log)
        node, address = ray.get(actor.node.remote())
        prepared, copies = [actor.prepare.remote()] if converts else [], {}
        if node != ray.get_runtime_context().get_node_id():
            log(f"The actor is on the node {address}.")
            artifacts = open_artifact_store(spec.artifacts)
            layers = {layer for source in sources for layer in source.layers}
            copies = {layer: artifacts.share(layer, spec.owner) for layer in layers}
        if converts and not all(layer.is_folder for source in sources for layer in source.layers):
            # A second actor on the same node downloads, while the first imports and converts.
            same_node = NodeAffinitySchedulingStrategy(node, soft=False)
            options = {"name": f"{name}.fetcher", "num_cpus": 0, "scheduling_strategy": same_node}
            fetcher = actor_class.options(**options).remote()
        downloads = {
            source: fetcher.download.remote(source, spec.token_of(source), copies) for source in sources
        }
        for step in spec.steps:
            if step.recipe.source in sources:
                sources.remove(step.recipe.source)
                log(f"Fetching {step.recipe.source.repo}.")
            folders, *_ = ray.get([downloads[step.recipe.source], *prepared])
            log(str(step))
            started = time.monotonic()
            device = ray.get(actor.build.remote(step, folders, spec))
            log(f"Made artifact {step.key} on {device} in {time.monotonic() - started:.0f} s.")
    finally:
        ray.kill(actor)
        ray.kill(fetcher)
    return StageOutput()


def _wait_for_gpu(actor: Any, log: Log) -> None:
    ready, launches = actor.__ray_ready__.remote(), LaunchWatch(ray.get_runtime_context().gcs_address, log)
    if not ray.wait([ready], timeout=_QUIET_WAIT_SECONDS)[0]:
        log("Waiting for the cluster to have a free GPU.")
    while not ray.wait([ready], timeout=POLL_SECONDS)[0]:
        launches.poll()
