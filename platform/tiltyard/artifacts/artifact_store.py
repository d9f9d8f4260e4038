"""Where artifacts are kept: in a folder, or in S3."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from tiltyard.artifacts.local import LocalArtifactStore
from tiltyard.artifacts.manifest import Manifest
from tiltyard.artifacts.s3 import Everywhere, S3ArtifactStore, only_here
from tiltyard.artifacts.sources import Source
from tiltyard.files.locations import is_s3


class ArtifactStore(Protocol):
    @property
    def location(self) -> str:
        """With which another process opens the same."""

    @property
    def root(self) -> Path:
        """The folder on this node that making one takes room in."""

    def check(self) -> None:
        """Raises a Fault if they cannot be reached."""

    def folder(self, key: str) -> Path:
        """On this node, and only to be read."""

    def find(self, key: str) -> Manifest | None:
        """The manifest, if every file that it lists is there at its size. Raises NewerFormat."""

    def require(self, key: str) -> Manifest: ...

    def read(self, key: str, name: str) -> bytes: ...

    def create(self, key: str, made_from: dict[str, Any], owner: str) -> AbstractContextManager[Path]:
        """An empty folder to fill. It becomes the artifact all at once, unless another came first."""

    def copy(self, key: str, target: Path) -> None:
        """Copies the files out, and checks each copy against its hash."""

    def share(self, source: Source, owner: str) -> str | None:
        """Lets other nodes fetch a folder of this one's. Returns the prefix of its copy, if it took one."""

    def delete(self, key: str, store: str) -> None:
        """Only what that store made under the key. One in a newer format stays, with a remark."""

    def delete_drafts(self, owner: str) -> None:
        """What a job of this owner left, also if it was killed."""


def open_artifact_store(location: str, everywhere: Everywhere = only_here) -> ArtifactStore:
    return S3ArtifactStore(location, everywhere) if is_s3(location) else LocalArtifactStore(Path(location))
