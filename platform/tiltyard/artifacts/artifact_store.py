"""The interface of an artifact store, which is a folder or an S3 prefix."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from tiltyard.artifacts.local import LocalArtifactStore
from tiltyard.artifacts.manifest import Manifest, Provenance
from tiltyard.artifacts.s3 import OnEveryNode, S3ArtifactStore, on_this_node
from tiltyard.artifacts.sources import Source
from tiltyard.files.locations import is_s3


class ArtifactStore(Protocol):
    @property
    def location(self) -> str:
        """The path or URL with which another process opens this store."""

    @property
    def root(self) -> Path:
        """The folder on this node whose disk holds an artifact while it is being made."""

    def check(self) -> None:
        """Raises a Fault if the store cannot be reached."""

    def folder(self, key: str) -> Path:
        """A folder on this node with the artifact's files, which must not be changed."""

    def find(self, key: str) -> Manifest | None:
        """The artifact's manifest, if every listed file is there at its size. Raises NewerFormat."""

    def require(self, key: str) -> Manifest: ...

    def read(self, key: str, name: str) -> bytes: ...

    def create(self, key: str, made_from: Provenance, owner: str) -> AbstractContextManager[Path]:
        """Yields an empty folder, which becomes the artifact atomically unless another writer was first."""

    def copy(self, key: str, target: Path) -> None:
        """Copies the artifact's files to `target`, and checks each copy against its hash."""

    def share(self, source: Source, owner: str) -> str | None:
        """Lets other nodes fetch a local source. Returns the S3 prefix of its copy, if one was made."""

    def delete(self, key: str, store: str) -> None:
        """Deletes what the store with the id `store` made under the key, unless its format is newer."""

    def delete_drafts(self, owner: str) -> None:
        """Deletes the unfinished files of this owner's jobs, including jobs that were killed."""


def open_artifact_store(location: str, on_every_node: OnEveryNode = on_this_node) -> ArtifactStore:
    return S3ArtifactStore(location, on_every_node) if is_s3(location) else LocalArtifactStore(Path(location))
