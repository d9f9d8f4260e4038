"""The checks of preflight that ask the cluster: where a model's weights and a local scorer can run."""

from contextlib import AbstractContextManager

from huggingface_hub import is_offline_mode
from pydantic import SecretStr

from tiltyard.cluster.gpus import cluster_gpu
from tiltyard.engines.hardware import host_memory
from tiltyard.files.locations import is_s3
from tiltyard.lifecycle.api_restrictions import may_use_hub_login, refuse_pickles
from tiltyard.lifecycle.artifact_access import has_artifact_access, require_artifact_access, worker_memory
from tiltyard.lifecycle.plan import ModelPlan
from tiltyard.lifecycle.preflight.placement import Placement
from tiltyard.lifecycle.preflight.planning import preflight
from tiltyard.lifecycle.preflight.scorer_placement import describe_place, place_scorer
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.placement import ScorerPlacement
from tiltyard.settings.gpu_types import KNOWN
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.served_model import ServedModel, require_weights_of


def plan_model(
    context: StageContext, state: SubmissionState, model: ServedModel, importing: AbstractContextManager[None]
) -> ModelPlan:
    store = context.store
    context.require_gpus(state.resolved)
    require_artifact_access(context.artifacts.location, context.cluster, state.resolved)
    token, placement = store.hf_token(state.id), _placement(context, state)
    conversations = store.conversations(state.conversations.fingerprint)
    submission = model.model_copy(update={"hf_token": token and SecretStr(token)})
    guests = [other.submission for other in store.run_of(state) if other.host == state.id]
    variants = list(map(require_weights_of, [*(state.variants or ()), *guests]))
    with importing:
        plan = preflight(submission, state.resolved, context.log(state), placement, conversations, variants)
    if not state.policy.is_trusted:
        refuse_pickles(plan, state.settings)
    context.require_gpus(state.resolved.model_copy(update={"tensor_parallel": plan.tensor_parallel}))
    store.use_artifacts(state.id, plan.keys)
    return plan


def plan_scorer(context: StageContext, state: SubmissionState, scorer: Scorer) -> ScorerPlacement:
    settings, hardware = state.resolved, _placement(context, state)
    placement, location = place_scorer(scorer, settings, hardware), context.artifacts.location
    is_folder = any(source.is_folder for source in scorer.sources)
    if not scorer.is_chat_model:
        # Weights that another node may be unable to get are no reason to fail, as the CPU will do.
        is_stranded = is_folder and not has_artifact_access(location, context.cluster, settings)
        is_offline = is_offline_mode() and not is_folder and context.cluster.spans_nodes(True)
        return ScorerPlacement() if is_stranded or is_offline else placement
    if placement.gpus and is_folder:
        require_artifact_access(location, context.cluster, settings)
    context.require_scorer_gpus(placement.gpus)
    context.store.log(
        state.id, f"The {scorer.role} model is {scorer}, {describe_place(placement, hardware)}."
    )
    return placement


def _placement(context: StageContext, state: SubmissionState) -> Placement:
    settings, nodes = state.resolved, context.cluster.gpus_by_node()
    gpu = KNOWN[settings.gpu_type] if settings.gpu_type else None
    if settings.gpus and any(nodes) and not gpu:
        gpu = cluster_gpu(f"{context.names.application(state.id)}.preflight")
    is_alone = context.cluster.is_one_machine()
    return Placement(
        gpu=gpu,
        gpus_on_a_node=settings.gpus_per_node or max(nodes, default=0) or None,
        host_memory=host_memory() if is_alone else None,
        worker_memory=worker_memory(context.cluster, settings),
        artifacts=context.artifacts,
        # With S3, the disks that matter are those of the workers.
        sees_disks=is_alone or not is_s3(context.artifacts.location),
        over_api=not state.policy.is_trusted,
        hub_login=may_use_hub_login(context.store, state),
    )
