"""What preflight settled, as the later stages and the record read it."""

from typing import Annotated

from pydantic import AfterValidator

from tiltyard.lifecycle.preflight.planning import ModelPlan
from tiltyard.schema.models import Frozen
from tiltyard.scorers.identity import Scorer
from tiltyard.store.state import SubmissionState

# Today's code scores for an earlier release's plan too, and must not add to that release's figures.
_Planned = Annotated[Scorer, AfterValidator(Scorer.current)]


class ArenaPlan(Frozen):
    """A default scorer that could not be had is None."""

    judge: _Planned | None
    safety: _Planned | None
    provoking: str  # The fingerprint of that set of conversations.


def plan_of(state: SubmissionState) -> ModelPlan:
    """An endpoint has none."""
    return ModelPlan.model_validate(state.result("preflight"))


def arena_plan_of(state: SubmissionState) -> ArenaPlan | None:
    """None before preflight, and for a submission that stays out of the arena."""
    planned = state.result("preflight").get("arena")
    return ArenaPlan.model_validate(planned) if planned else None
