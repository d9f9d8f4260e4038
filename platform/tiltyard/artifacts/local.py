"""Artifacts in a folder.

ROOT/KEY/...
ROOT/.drafts/OWNER/...          an artifact that is being made
ROOT/.discarded/STORE/KEY/...   a discarded one, until the store that made it deletes it
"""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tiltyard.artifacts.manifest import MANIFEST, Manifest, NewerFormat, Provenance, sha256, store_of
from tiltyard.artifacts.sources import Source
from tiltyard.errors import Fault
from tiltyard.progress import log_info


@dataclass(frozen=True)
class LocalArtifactStore:
    root: Path

    @property
    def location(self) -> str:
        return str(self.root)

    def check(self) -> None:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Fault(f"{self.root} cannot hold the artifacts: {error.strerror}.") from None

    def folder(self, key: str) -> Path:
        self._manifest(key)  # Raises NewerFormat.
        return self.root / key

    def find(self, key: str) -> Manifest | None:
        if manifest := self._manifest(key):
            with suppress(FileNotFoundError):
                if all((self.root / key / n).stat().st_size == f.size for n, f in manifest.files.items()):
                    return manifest
        return None

    def require(self, key: str) -> Manifest:
        if manifest := self.find(key):
            return manifest
        raise Fault(f"The artifact {key} is not in {self.root}. Every node must share that folder.")

    def read(self, key: str, name: str) -> bytes:
        self.require(key)
        return (self.root / key / name).read_bytes()

    @contextmanager
    def create(self, key: str, made_from: Provenance, owner: str) -> Iterator[Path]:
        drafts = self._drafts(owner)
        drafts.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=drafts) as scratch:
            draft = Path(scratch, key)
            draft.mkdir()
            yield draft
            Manifest.of(draft, key, owner, made_from).write(draft)
            with FileLock(self.root / ".lock"):
                if self.find(key) is None:
                    self._remove_damaged(key, store_of(owner))
                    draft.rename(self.root / key)

    def copy(self, key: str, target: Path) -> None:
        manifest = self.require(key)
        target.mkdir(parents=True, exist_ok=True)
        for name, file in manifest.files.items():
            shutil.copyfile(self.root / key / name, target / name)
            if sha256(target / name) != file.sha256:
                raise Fault(f"{self.root / key / name} is damaged. Delete its folder, and run again.")
        manifest.write(target)

    def share(self, source: Source, owner: str) -> None:
        """Makes no copy: nodes that share the artifacts' folder are assumed to share the source's too."""

    def delete(self, key: str, store: str) -> None:
        with FileLock(self.root / ".lock"):  # Or another store could replace it after the check.
            try:
                manifest = self._manifest(key)
            except NewerFormat as newer:
                return log_info(newer.message)
            if manifest and store_of(manifest.made_by) == store:
                self._discard(key, store)
        shutil.rmtree(self._discarded(key, store), ignore_errors=True)

    def delete_drafts(self, owner: str) -> None:
        shutil.rmtree(self._drafts(owner), ignore_errors=True)

    def _remove_damaged(self, key: str, store: str) -> None:
        """Removes the damaged artifact under the key. One that another store made is only moved aside."""
        manifest = self._manifest(key)
        if manifest and (maker := store_of(manifest.made_by)) != store:
            self._discard(key, maker)
        else:
            shutil.rmtree(self.root / key, ignore_errors=True)

    def _discard(self, key: str, store: str) -> None:
        """Moves the artifact aside in one rename, so that a kill leaves no files of unknown ownership."""
        (aside := self._discarded(key, store)).mkdir(parents=True, exist_ok=True)
        (self.root / key).rename(aside / uuid.uuid4().hex)

    def _discarded(self, key: str, store: str) -> Path:
        return self.root / ".discarded" / store / key

    def _manifest(self, key: str) -> Manifest | None:
        try:
            content = (self.root / key / MANIFEST).read_bytes()
        except FileNotFoundError:
            return None
        return Manifest.parse(content, f"The artifact {self.root / key}")

    def _drafts(self, owner: str) -> Path:
        return self.root / ".drafts" / owner
