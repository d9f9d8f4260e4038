"""Model folders that developers send to the service. They are kept in its home, until teardown.

uploads/DEVELOPER/ID/offer.json
uploads/DEVELOPER/ID/coming/...     while it is being sent
uploads/DEVELOPER/ID/whole/NAME/... once every file matches its hash
"""

import hashlib
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from tiltyard.artifacts.manifest import sha256
from tiltyard.artifacts.upload import Upload, needed_files
from tiltyard.errors import Forbidden, InputError, NotFound, Outage
from tiltyard.store.store import Store

_UNCLAIMED_SECONDS = 3600
_LONGEST_NAME = 200
_SPARE_BYTES = 2**30  # For the store, which may be on the same disk.


@dataclass(frozen=True)
class Uploads:
    store: Store

    def folder_of(self, developer: str) -> Path:
        return self._root / _hash(developer)

    def offer(self, developer: str, upload: Upload, limit_gb: float) -> dict[str, Any]:
        """The same files have the same id, so an upload that was cut off goes on, and none is sent twice."""
        _check(upload, limit_gb)
        folder = self.folder_of(developer) / _hash(upload.model_dump_json())
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "lock"):
                (folder / "offer.json").write_text(upload.model_dump_json(), encoding="utf-8")
                missing = _finish(folder, upload)
        except OSError as error:
            raise _unwritable(error) from None
        wanted = sum(upload.files[name].size - offset for name, offset in missing.items())
        if missing and wanted > (free := max(0, shutil.disk_usage(folder).free - _SPARE_BYTES)):
            raise Outage(
                f"The service has {free / 1e9:.1f} GB of disk free, and this takes {wanted / 1e9:.1f}."
            )
        return {"upload_id": folder.name, "repo": str(folder / "whole" / upload.name), "missing": missing}

    def add(self, developer: str, upload_id: str, name: str, offset: int, piece: bytes) -> int:
        """Returns how much of the file is here. A piece that does not start there is passed over."""
        folder = self.folder_of(developer) / upload_id
        if not (re.fullmatch("[0-9a-f]{16}", upload_id) and (folder / "offer.json").exists()):
            raise NotFound("You have no such upload. Offer the folder again.")
        try:
            with FileLock(folder / "lock"):
                return _add(folder, name, offset, piece)
        except OSError as error:
            raise _unwritable(error) from None

    def expire(self) -> None:
        """Those that no submission needs, and that nobody has offered or added to for an hour."""
        moment = time.time() - _UNCLAIMED_SECONDS
        idle = [offer.parent for offer in self._root.glob("*/*/offer.json") if offer.stat().st_mtime < moment]
        submissions = (
            [one.submission for one in self.store.redeployable() + self.store.active()] if idle else []
        )
        repos = [repo for one in submissions for repo in one.repos.values()]
        for folder in idle:
            if not any(Path(repo).is_relative_to(folder) for repo in repos):
                shutil.rmtree(folder, ignore_errors=True)

    @property
    def _root(self) -> Path:
        return self.store.home.resolve() / "uploads"


def _check(upload: Upload, limit_gb: float) -> None:
    for name, file in upload.files.items():
        if not 0 <= file.size < 2**63:
            raise InputError(f"The size of {name} must be at least 0, and one that a file can have.")
        if not re.fullmatch("[0-9a-f]{64}", file.sha256):
            raise InputError(f"The sha256 of {name} must be 64 hexadecimal digits, in lower case.")
    if upload.size_bytes > limit_gb * 1e9:
        raise Forbidden(
            f"{upload.name} is {upload.size_bytes / 1e9:.3g} GB, and the operator allows uploads of "
            f"{limit_gb:g} (the setting api_upload_gb)."
        )
    for name in (upload.name, *upload.files):
        if "/" in name or not name.strip(".") or len(name.encode()) > _LONGEST_NAME:
            raise InputError(f'"{name[:_LONGEST_NAME]}" cannot be the name of a folder or a file.')
    if others := upload.files.keys() - needed_files(upload.name, list(upload.files)):
        raise InputError(f"{min(others)} is not part of a checkpoint. Leave it out.")


def _add(folder: Path, name: str, offset: int, piece: bytes) -> int:
    upload = Upload.model_validate_json((folder / "offer.json").read_bytes())
    if not (file := upload.files.get(name)):
        raise NotFound(f"The upload of {upload.name} has no such file.")
    here = _finish(folder, upload).get(name, file.size)
    if offset != here or here == file.size:
        return here
    if here + len(piece) > file.size:
        raise InputError(f"{name} was offered as {file.size} bytes, and this is more.")
    (folder / "offer.json").touch()
    part = _part(folder, name)
    with part.open("ab") as growing:
        growing.write(piece)
    _finish(folder, upload)
    return here + len(piece)


def _finish(folder: Path, upload: Upload) -> dict[str, int]:
    """Checks the files that have all their bytes. Returns how much of each other one is here."""
    whole, coming, missing = folder / "whole" / upload.name, folder / "coming", {}
    if whole.exists():
        return {}
    coming.mkdir(exist_ok=True)
    for name, file in upload.files.items():
        if (coming / name).exists():
            continue
        (part := _part(folder, name)).touch()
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


def _part(folder: Path, name: str) -> Path:
    return folder / f"{name}.part"


def _unwritable(error: OSError) -> Outage:
    return Outage(f"The service cannot store the upload: {error.strerror}.")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
