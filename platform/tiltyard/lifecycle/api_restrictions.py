"""What preflight and quantization refuse to do for a submission that came over the API."""

from tiltyard.errors import Fault
from tiltyard.lifecycle.plan import ModelPlan
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.state import SubmissionState
from tiltyard.store.store import Store


def refuse_pickles(plan: ModelPlan, settings: StoredSettings) -> None:
    """Raises if the submission names pickled weights. The operator's own reward model is exempt."""
    for source in plan.named_sources(settings):
        if not (source.has_safetensors or settings.api_pickles):
            raise Fault(
                f"The weights of {source.repo} are pickled, and loading a pickle can run code. "
                "Save them as safetensors, or ask the operator to set api_pickles."
            )


def may_use_hub_login(store: Store, state: SubmissionState) -> bool:
    """Whether it may use the server's Hub login, by the service's present settings, which may be newer."""
    return state.policy.is_trusted or (store.service_config() or state).settings.api_hub_login
