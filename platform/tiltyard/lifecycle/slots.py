"""Who may start a stage. A submission holds its slot from quantization until it has been released."""

from collections.abc import Sequence

from tiltyard.lifecycle.steps import MEASUREMENTS, has_used_cluster, is_measuring
from tiltyard.store.entries import Entry
from tiltyard.store.statuses import Status


def may_start(entry: Entry, stage: str, unsettled: Sequence[Entry]) -> bool:
    """`unsettled` is in order of arrival, and holds `entry`."""
    others = [other for other in unsettled if other.id != entry.id]
    if stage == "preflight":
        # Hashing a folder would slow a model that is being measured on the same cores.
        return not any(is_measuring(other) and not other.settings.gpus for other in others)
    if stage in MEASUREMENTS and not entry.settings.gpus:
        return not any(other.running and other.running.stage == "preflight" for other in others)
    if has_used_cluster(entry):
        return True
    earlier = unsettled[: [other.id for other in unsettled].index(entry.id)]
    if any(other.status is Status.PENDING and not has_used_cluster(other) for other in earlier):
        return False
    return _has_room(entry, [other for other in others if has_used_cluster(other)])


def _has_room(entry: Entry, holders: list[Entry]) -> bool:
    gpus = [each.settings.gpus_to_serve for each in (entry, *holders)]
    if 0 in gpus:  # A model on the CPU has the machine to itself.
        return not holders
    return sum(gpus) <= (entry.settings.gpus or 0)
