"""Who queued a submission: a run or the service. Every difference between the two is a column here."""

from dataclasses import dataclass
from typing import Literal

# `tiltyard run`; the service, from its own machine; or the service, from a developer with a key.
Origin = Literal["run", "submit", "api"]


@dataclass(frozen=True)
class Policy:
    stays_for_chat: bool  # Its replica stays up for people to try, once its replies are stored.
    is_redeployable: bool  # It keeps its secrets and weights until it is torn down on request.
    uses_service_config: bool  # Its settings, conversations and scorer keys are the service's.
    is_trusted: bool  # It may use the server's folders, pickled weights and Hub login.


POLICIES: dict[Origin, Policy] = {
    "run": Policy(stays_for_chat=False, is_redeployable=False, uses_service_config=False, is_trusted=True),
    "submit": Policy(stays_for_chat=True, is_redeployable=True, uses_service_config=True, is_trusted=True),
    "api": Policy(stays_for_chat=True, is_redeployable=True, uses_service_config=True, is_trusted=False),
}
REDEPLOYABLE = [origin for origin, policy in POLICIES.items() if policy.is_redeployable]


def origin_after_redeploy(origin: Origin) -> Origin:
    """The origin after a redeploy, which makes a run's submission the service's."""
    return "submit" if origin == "run" else origin
