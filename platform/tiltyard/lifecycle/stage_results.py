"""The results of the stages that the driver works out itself. They are stored as JSON with each attempt."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tiltyard.quantization.quality import GateResult
from tiltyard.schema.models import Frozen
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.placement import ScorerPlacement
from tiltyard.settings.sections import ScorerRole

# Today's code scores for an earlier release's plan too, and must not add to that release's figures.
_PlannedScorer = Annotated[Scorer, AfterValidator(Scorer.current)]


class ArenaPlan(Frozen):
    judge: _PlannedScorer | None  # None where a default could not be had.
    safety: _PlannedScorer | None
    provoking: str  # The fingerprint of the provoking conversations.
    placements: dict[ScorerRole, ScorerPlacement] = Field(default_factory=dict)

    def scorer(self, role: ScorerRole) -> Scorer | None:
        return self.judge if role == "judge" else self.safety

    def placement(self, role: ScorerRole) -> ScorerPlacement:
        return self.placements.get(role, ScorerPlacement())


class Plan(Frozen):
    """What preflight resolves for every kind of submission. A kind may have more, in a subclass."""

    arena: ArenaPlan | None = None  # None for a submission that stays out of the arena.


class EndpointPlan(Plan):
    renamed: dict[str, str | None] = Field(default_factory=dict)  # Parameters that it takes by other names.


class BaselineReplies(Frozen):
    through: int | None = None  # A stored baseline's last reply that counts, whatever later runs ask it.


class Artifact(Frozen):
    """The weights that are served."""

    key: str
    size_bytes: int
    reused: bool  # Whether another submission made them.


class QuantizeResult(Artifact):
    quality: GateResult | None = None  # None if nothing was rounded, or the gate is off.


class Retirement(Frozen):
    """Why a submission stopped answering the arena's prompts."""

    reason: Literal["replies_stored", "underperformed", "deactivated"]
    detail: str  # The reason, as a sentence for the log.
    replies: int
    refused: int | None  # Prompts that got no reply. None if it was deactivated.
