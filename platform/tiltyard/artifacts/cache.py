"""A node's copies of what is in S3, within a size. Its processes share them through file locks."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from tiltyard.errors import Fault
from tiltyard.settings.storage import cache_bytes, cache_folder

# An entry is not evicted while a process that asked for it lives. Replicas and quantizers live for one model.
_in_use: dict[Path, IO[str]] = {}


@dataclass(frozen=True)
class Cache:
    root: Path
    limit: int

    @classmethod
    def of_this_node(cls) -> Self:
        return cls(cache_folder(), cache_bytes())

    def get(self, name: str, size: int, fill: Callable[[Path], object], keeps: bool = True) -> Path:
        """The entry's folder. Of several who miss it at once, one fills it and the others wait."""
        entry = self.root / "models" / name
        with self._disk_errors(), self._locked(f"{name}.fill", fcntl.LOCK_EX):
            if keeps and entry not in _in_use:
                _in_use[entry] = self._locked(name, fcntl.LOCK_SH)
            if not entry.is_dir():
                self._make_room(size)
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
        """An empty folder on the cache's disk, from which a rename makes an entry."""
        with self._disk_errors():
            (drafts := self.root / "drafts" / owner).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=drafts) as scratch:
            yield Path(scratch)

    def delete_drafts(self, owner: str) -> None:
        shutil.rmtree(self.root / "drafts" / owner, ignore_errors=True)

    def delete(self, start: str) -> None:
        """The entries whose names start so, except those in use."""
        for entry in self._entries():
            if entry.name.startswith(start):
                self._evict(entry)

    def _make_room(self, size: int) -> None:
        """The least recently used go first. Those in use stay, even if that passes the limit."""
        found = []
        for entry in self._entries():
            with suppress(FileNotFoundError):
                taken = sum(file.stat().st_size for file in entry.iterdir())
                found.append((entry.stat().st_mtime, entry, taken))
        excess = size + sum(taken for *_, taken in found) - self.limit
        for _, entry, taken in sorted(found):
            if excess > 0 and self._evict(entry):
                excess -= taken

    def _evict(self, entry: Path) -> bool:
        name, at_once = entry.name.removesuffix(".part"), fcntl.LOCK_EX | fcntl.LOCK_NB
        try:
            with self._locked(f"{name}.fill", at_once), self._locked(name, at_once):
                doomed = entry.with_name(f"{name}.part")  # So that a kill leaves no half of an entry.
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

    def _locked(self, name: str, how: int) -> IO[str]:
        """Until the file is closed."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True, mode=0o700)
        file = (self.root / "locks" / name).open("w")
        try:
            fcntl.flock(file, how)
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
