"""Whether the cluster's nodes can reach the artifact store, and the memory of the quantizer's node."""

from functools import partial

from tiltyard.artifacts.artifact_store import ArtifactStore, open_artifact_store
from tiltyard.cluster.cleanup import on_every_node
from tiltyard.cluster.connection import Cluster
from tiltyard.engines.hardware import GIB, host_memory
from tiltyard.errors import Fault
from tiltyard.files.locations import is_s3
from tiltyard.settings.stored import ResolvedSettings


def artifacts_on_cluster(location: str, name: str) -> ArtifactStore:
    """An artifact store whose deletions also clear every node's cache, in a Ray task called `name`."""
    return open_artifact_store(location, partial(on_every_node, name))


def has_artifact_access(location: str, cluster: Cluster, settings: ResolvedSettings) -> bool:
    return is_s3(location) or settings.shared_disk or not cluster.spans_nodes(bool(settings.gpus))


def require_artifact_access(location: str, cluster: Cluster, settings: ResolvedSettings) -> None:
    if not has_artifact_access(location, cluster, settings):
        raise Fault(
            f"This cluster has several nodes, and the others cannot see the folder {location}. Set "
            "TILTYARD_ARTIFACTS to an s3:// prefix, or the setting shared_disk if every node has that folder."
        )


def worker_memory(cluster: Cluster, settings: ResolvedSettings) -> int | None:
    """The bytes of memory of the smallest node that the quantizer may get. None if that is not known yet."""
    if settings.gpus and settings.worker_memory_gib:
        return int(settings.worker_memory_gib * GIB)
    return host_memory() if cluster.is_one_machine() else cluster.least_memory(bool(settings.gpus))
