"""A submission's statuses, and the only changes between them."""

from enum import StrEnum


class Status(StrEnum):
    PENDING = "pending"
    DEPLOYED = "deployed"
    INACTIVE = "inactive"
    FAILED = "failed"
    TORNDOWN = "torndown"


TRANSITIONS: dict[Status, set[Status]] = {
    Status.PENDING: {Status.DEPLOYED, Status.INACTIVE, Status.FAILED},
    Status.DEPLOYED: {Status.INACTIVE, Status.FAILED},
    Status.INACTIVE: {Status.PENDING, Status.TORNDOWN, Status.FAILED},
    Status.FAILED: {Status.PENDING, Status.INACTIVE, Status.TORNDOWN},
    Status.TORNDOWN: set(),
}
