"""`tiltyard export`: the weights that were measured, and the settings to serve them the same way."""

import json
from pathlib import Path

from tiltyard.api.arguments import AnyPath, path_of
from tiltyard.api.clients.service_client import open_local_store
from tiltyard.artifacts.artifact_store import ArtifactStore, open_artifact_store
from tiltyard.artifacts.output_folder import atomic_folder
from tiltyard.errors import Fault, InputError
from tiltyard.files.documents import to_yaml
from tiltyard.lifecycle.history import result_of
from tiltyard.lifecycle.pipeline import QUANTIZE
from tiltyard.lifecycle.plan import require_plan
from tiltyard.results.records import record
from tiltyard.settings.storage import artifacts_location
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState

_SERVING_SETTINGS = {
    "replicas",
    "tensor_parallel",
    "dtype",
    "gpu_memory_utilization",
    "engine_args",
    "max_input_tokens_limit",
    "best_of_limit",
}


def export(submission_id: str, out: AnyPath) -> Path:
    """Copies the weights that were measured, and the settings to serve them with, into a new folder."""
    store, out = open_local_store(), path_of(out).absolute()
    state, artifacts = store.get(submission_id), open_artifact_store(artifacts_location())
    if not state.submission.has_weights:
        raise InputError(f"{state.id} has no weights to export: it is {state.submission.noun}.")
    if state.host:
        raise InputError(
            f"{state.id} was a tune's baseline, on the weights of {state.host}. Export that one."
        )
    if not (artifact := result_of(state, QUANTIZE)):
        raise InputError(f"{state.id} has no weights to export: it is {state.status}, and was not quantized.")
    if artifact.quality and not artifact.quality.passed:
        raise InputError(f"{state.id} failed the quality gate. To have it anyway, use `tiltyard quantize`.")
    try:
        with atomic_folder(out) as draft:
            _write_folder(store, state, artifacts, draft)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    except Fault as fault:
        raise InputError(f"{state.id} cannot be exported. {fault}") from None
    return out


def _write_folder(store: Queries, state: SubmissionState, artifacts: ArtifactStore, folder: Path) -> None:
    plan = require_plan(state)
    if not all(artifacts.find(recipe.key) for recipe in plan.recipes):
        raise Fault("Its weights are no longer kept (the setting artifact_retention_days). Run it again.")
    artifacts.copy(plan.model.key, folder)
    if plan.reward:
        artifacts.copy(plan.reward.key, folder / "reward")
    overrides = {
        "model_repo": ".",
        "revision": None,
        "base_repo": None,
        "model_name": plan.submission.model_name or state.id,
        "reward_repo": "./reward" if plan.reward else None,
        "quantization": "none",  # The weights are already quantized.
        "engine": plan.engine,
    }
    exported = plan.submission.model_copy(update=overrides)
    settings = state.settings.model_dump(mode="json", include=_SERVING_SETTINGS)
    reward_window = state.settings.reward_window(plan.submission.generation_params.context_tokens)
    documents = {
        "submission.yaml": {"model_repo": "."} | exported.model_dump(mode="json", exclude_none=True),
        "settings.yaml": settings | {"reward_max_tokens": reward_window},
    }
    for name, document in documents.items():
        (folder / name).write_text(to_yaml(document), encoding="utf-8")
    record_json = json.dumps(record(store, state).model_dump(mode="json"), indent=2)
    (folder / "record.json").write_text(record_json + "\n", encoding="utf-8")
