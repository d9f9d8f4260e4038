"""Artifacts in a folder, one subfolder for each key."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from tiltyard.artifacts.manifest import MANIFEST, Manifest, sha256
from tiltyard.errors import Fault


@dataclass(frozen=True)
class LocalArtifacts:
    root: Path

    def folder(self, key: str) -> Path:
        return self.root / key

    def find(self, key: str) -> Manifest | None:
        """The manifest, if every file that it lists is there at its size."""
        folder = self.folder(key)
        try:
            manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
            whole = all((folder / name).stat().st_size == file.size for name, file in manifest.files.items())
        except (FileNotFoundError, ValidationError):
            return None
        return manifest if whole else None

    def require(self, key: str) -> Manifest:
        if manifest := self.find(key):
            return manifest
        raise Fault(f"The artifact {key} is not in {self.root}. Every node must share that folder.")

    @contextmanager
    def create(self, key: str, made_from: dict[str, Any], owner: str) -> Iterator[Path]:
        """An empty folder to fill. It becomes the artifact in one rename, unless another came first."""
        drafts = self._drafts(owner)
        drafts.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=drafts) as scratch:
            draft = Path(scratch, key)
            draft.mkdir()
            yield draft
            Manifest.of(draft, key, owner, made_from).write(draft)
            with FileLock(self.root / ".lock"):
                if self.find(key) is None:
                    self.delete(key)
                    draft.rename(self.folder(key))

    def copy(self, key: str, target: Path) -> None:
        """Copies the files out, and checks each copy against its hash."""
        manifest = self.require(key)
        target.mkdir(parents=True, exist_ok=True)
        for name, file in manifest.files.items():
            shutil.copyfile(self.folder(key) / name, target / name)
            if sha256(target / name) != file.sha256:
                raise Fault(f"{self.folder(key) / name} is damaged. Delete its folder, and run again.")
        manifest.write(target)

    def delete(self, key: str) -> None:
        (self.folder(key) / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(self.folder(key), ignore_errors=True)

    def delete_drafts(self, owner: str) -> None:
        """What a job of this owner left when it was killed."""
        shutil.rmtree(self._drafts(owner), ignore_errors=True)

    def _drafts(self, owner: str) -> Path:
        return self.root / ".drafts" / owner
