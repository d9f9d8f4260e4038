"""A node's size-limited cache of files from S3. The node's processes share it through file locks."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from tiltyard.errors import Fault
from tiltyard.settings.storage import cache_bytes, cache_folder

_EXCLUSIVE_OR_FAIL = fcntl.LOCK_EX | fcntl.LOCK_NB

# An entry is not evicted while a process that pinned it lives. Replicas and quantizers live for one model.
_pinned: dict[Path, IO[str]] = {}


@dataclass(frozen=True)
class Cache:
    root: Path
    limit_bytes: int

    @classmethod
    def of_this_node(cls) -> Self:
        return cls(cache_folder(), cache_bytes())

    def get(self, name: str, size: int, fill: Callable[[Path], object], pin: bool = True) -> Path:
        """The entry's folder, filled on a miss. If several processes miss, one fills and the rest wait."""
        entry = self.root / "models" / name
        with self._disk_errors(), self._locked(f"{name}.fill", fcntl.LOCK_EX):
            if pin and entry not in _pinned:
                _pinned[entry] = self._locked(name, fcntl.LOCK_SH)
            if not entry.is_dir():
                self._evict_for(size)
                draft = entry.with_name(f"{name}.part")
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir(parents=True)
                try:
                    fill(draft)
                    draft.rename(entry)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
            os.utime(entry)
        return entry

    @contextmanager
    def draft(self, owner: str) -> Iterator[Path]:
        """An empty folder on the cache's disk, so that a rename can turn it into an entry."""
        with ExitStack() as stack:
            with self._disk_errors():
                stack.enter_context(self._locked(f"{owner}.draft", fcntl.LOCK_SH))
                (drafts := self.root / "drafts" / owner).mkdir(parents=True, exist_ok=True)
            yield Path(stack.enter_context(tempfile.TemporaryDirectory(dir=drafts)))

    def delete_drafts(self, owner: str) -> None:
        """Also deletes the drafts of any owner that has died, as this node may have missed its release."""
        shutil.rmtree(self.root / "drafts" / owner, ignore_errors=True)
        for drafts in self.root.glob("drafts/*"):
            with suppress(BlockingIOError), self._locked(f"{drafts.name}.draft", _EXCLUSIVE_OR_FAIL):
                shutil.rmtree(drafts, ignore_errors=True)

    def delete(self, prefix: str) -> None:
        """Deletes the entries whose names have this prefix, except pinned ones."""
        for entry in self._entries():
            if entry.name.startswith(prefix):
                self._evict(entry)

    def _evict_for(self, size: int) -> None:
        """Evicts the least recently used entries until `size` more bytes fit. Pinned ones always stay."""
        entries = []
        for entry in self._entries():
            with suppress(FileNotFoundError):
                entry_size = sum(file.stat().st_size for file in entry.iterdir())
                entries.append((entry.stat().st_mtime, entry, entry_size))
        excess = size + sum(entry_size for *_, entry_size in entries) - self.limit_bytes
        for _, entry, entry_size in sorted(entries):
            if excess > 0 and self._evict(entry):
                excess -= entry_size

    def _evict(self, entry: Path) -> bool:
        name = entry.name.removesuffix(".part")
        try:
            with self._locked(f"{name}.fill", _EXCLUSIVE_OR_FAIL), self._locked(name, _EXCLUSIVE_OR_FAIL):
                doomed = entry.with_name(f"{name}.part")  # So that a kill leaves no partial entry.
                if entry != doomed:
                    shutil.rmtree(doomed, ignore_errors=True)
                    entry.rename(doomed)
                shutil.rmtree(doomed)
        except BlockingIOError:
            return False
        except FileNotFoundError:
            pass
        return True

    def _entries(self) -> list[Path]:
        return list(self.root.glob("models/*"))

    def _locked(self, name: str, operation: int) -> IO[str]:
        """An open lock file. Closing it releases the lock."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True, mode=0o700)
        file = (self.root / "locks" / name).open("w")
        try:
            fcntl.flock(file, operation)
        except OSError:
            file.close()
            raise
        return file

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Fault(
                f"The cache {self.root} cannot be written: {error.strerror}. "
                "Lower TILTYARD_CACHE_GB, or set TILTYARD_CACHE to a folder on a larger disk."
            ) from None
