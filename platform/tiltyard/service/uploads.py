"""Model folders that developers send to the service. They stay in its home until teardown.

They come through the API, so developers need no rights to the bucket, and in pieces, because Serve's proxy
holds a whole request in memory.

uploads/DEVELOPER/ID/offer.json
uploads/DEVELOPER/ID/coming/...     while it is being sent
uploads/DEVELOPER/ID/whole/NAME/... once every file matches its hash
"""

import hashlib
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tiltyard.artifacts.manifest import sha256
from tiltyard.artifacts.upload import Upload, needed_files
from tiltyard.errors import Forbidden, InputError, NotFound, Outage
from tiltyard.schema.models import Frozen
from tiltyard.store.store import Store

_IDLE_SECONDS = 3600
_MAX_NAME_BYTES = 200
_SPARE_BYTES = 2**30  # For the store, which may be on the same disk.


class UploadOffer(Frozen):
    upload_id: str
    repo: str  # The folder to submit, once nothing is missing.
    missing: dict[str, int]  # For each incomplete file, the offset to send it from.


@dataclass(frozen=True)
class Uploads:
    store: Store

    def folder_of(self, developer: str) -> Path:
        return self.store.home.resolve() / "uploads" / _hash(developer)

    def offer(self, developer: str, upload: Upload, limit_gb: float) -> UploadOffer:
        """Starts or resumes an upload. The same files get the same id, so that none is sent twice."""
        _check(upload, limit_gb)
        folder = self.folder_of(developer) / _hash(upload.model_dump_json())
        with _locked(folder):
            (folder / "offer.json").write_text(upload.model_dump_json(), encoding="utf-8")
            missing = _verify(folder, upload)
        gb = sum(upload.files[name].size - offset for name, offset in missing.items()) / 1e9
        if missing and gb > (free_gb := max(0, shutil.disk_usage(folder).free - _SPARE_BYTES) / 1e9):
            raise Outage(f"The upload needs {gb:.1f} GB, and the service has {free_gb:.1f} GB of disk free.")
        return UploadOffer(upload_id=folder.name, repo=str(folder / "whole" / upload.name), missing=missing)

    def add(self, developer: str, upload_id: str, name: str, offset: int, piece: bytes) -> int:
        """Appends a piece, if it starts where the file ends. Returns the file's bytes received so far."""
        folder = self.folder_of(developer) / upload_id
        if not (re.fullmatch("[0-9a-f]{16}", upload_id) and (folder / "offer.json").exists()):
            raise NotFound("You have no such upload. Offer the folder again.")
        with _locked(folder):
            upload = Upload.model_validate_json((folder / "offer.json").read_bytes())
            if not (file := upload.files.get(name)):
                raise NotFound(f"The upload of {upload.name} has no such file.")
            received = _verify(folder, upload).get(name, file.size)
            if offset != received or received == file.size:
                return received
            if received + len(piece) > file.size:
                raise InputError(f"This piece goes past the {file.size} bytes that were declared for {name}.")
            (folder / "offer.json").touch()
            with (folder / f"{name}.part").open("ab") as part:
                part.write(piece)
            _verify(folder, upload)
            return received + len(piece)

    def expire(self) -> None:
        """Deletes the uploads that no submission needs, and that have been idle for an hour."""
        cutoff, home = time.time() - _IDLE_SECONDS, self.store.home.resolve()
        idle = [path.parent for path in home.glob("uploads/*/*/offer.json") if path.stat().st_mtime < cutoff]
        states = self.store.redeployable() + self.store.active() if idle else []
        repos = [repo for state in states for repo in state.submission.repos.values()]
        for folder in idle:
            if not any(Path(repo).is_relative_to(folder) for repo in repos):
                shutil.rmtree(folder, ignore_errors=True)


def _check(upload: Upload, limit_gb: float) -> None:
    for name, file in upload.files.items():
        if not 0 <= file.size < 2**63:
            raise InputError(f"The size of {name} must be from 0 to 2^63 - 1 bytes.")
        if not re.fullmatch("[0-9a-f]{64}", file.sha256):
            raise InputError(f"The sha256 of {name} must be 64 hexadecimal digits, in lower case.")
    if upload.size_bytes > limit_gb * 1e9:
        raise Forbidden(
            f"{upload.name} is {upload.size_bytes / 1e9:.3g} GB, and the operator allows uploads of "
            f"{limit_gb:g} (the setting api_upload_gb)."
        )
    for name in (upload.name, *upload.files):
        if "/" in name or not name.strip(".") or len(name.encode()) > _MAX_NAME_BYTES:
            raise InputError(f'"{name[:_MAX_NAME_BYTES]}" cannot be the name of a folder or a file.')
    if others := upload.files.keys() - needed_files(upload.name, list(upload.files)):
        raise InputError(f"{min(others)} is not part of a checkpoint. Leave it out.")


def _verify(folder: Path, upload: Upload) -> dict[str, int]:
    """Checks the hash of each file that is complete. Returns the bytes received of each other file."""
    whole, coming, missing = folder / "whole" / upload.name, folder / "coming", {}
    if whole.exists():
        return {}
    coming.mkdir(exist_ok=True)
    for name, file in upload.files.items():
        if (coming / name).exists():
            continue
        (part := folder / f"{name}.part").touch()
        if (size := part.stat().st_size) < file.size:
            missing[name] = size
        elif sha256(part) == file.sha256:
            part.rename(coming / name)
        else:
            part.unlink()
            raise InputError(f"{name} does not match its hash; it may have changed meanwhile. Submit again.")
    if not missing:
        whole.parent.mkdir(exist_ok=True)
        coming.rename(whole)
    return missing


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            yield
    except OSError as error:
        raise Outage(f"The service cannot store the upload: {error.strerror}.") from None


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
