"""Whether the home, the database and the artifact store can be written, and their disks' free space."""

import os
import secrets
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from tiltyard.api.doctor.findings import Finding, call_with_timeout, ok
from tiltyard.errors import Fault
from tiltyard.settings import storage

_MIN_FREE_BYTES = 5 * 2**30


def home() -> Finding:
    return ok(_writable(storage.home()))


def database() -> Finding:
    from tiltyard.store.probe import probe

    return ok(call_with_timeout(lambda: probe(storage.home(), storage.database_url()), "The database"))


def artifacts() -> Finding:
    from tiltyard.artifacts.artifact_store import open_artifact_store
    from tiltyard.artifacts.bucket import Bucket
    from tiltyard.files.locations import is_s3

    if not is_s3(location := storage.artifacts_location()):
        return ok(_writable(Path(location)))

    def write_and_delete() -> None:
        open_artifact_store(location).check()
        bucket, name = Bucket(location), f"files/doctor-{secrets.token_hex(4)}/probe"
        bucket.write_new(name, b"")
        bucket.delete([name])

    call_with_timeout(write_and_delete, location)
    cache = f"Its cache of {storage.cache_bytes() / 1e9:g} GB, {_writable(storage.cache_folder())}"
    return ok(f"{location} can be read, written and deleted from. {cache}")


def disk(downloads: Counter[Path]) -> Finding:
    """Checks the free space, given the bytes of scorers that are still to be downloaded, by folder."""
    from tiltyard.artifacts.artifact_store import open_artifact_store
    from tiltyard.quantization.memory_estimates import check_disks, format_size

    check_disks(+downloads)
    folders = [storage.home(), open_artifact_store(storage.artifacts_location()).root, *downloads]
    disks = {_nearest_existing(folder).stat().st_dev: folder for folder in reversed(folders)}
    free = {folder: shutil.disk_usage(_nearest_existing(folder)).free for folder in disks.values()}
    found = "; ".join(f"{format_size(size)} free for {folder}" for folder, size in free.items()) + "."
    if min(free.values()) < _MIN_FREE_BYTES:
        advice = "A model needs room for its download and its quantized copy. Move HF_HOME or TILTYARD_HOME."
        return Finding("warning", found, advice)
    return ok(found)


def _writable(folder: Path) -> str:
    """A sentence saying that the folder can be written or made, or a Fault. It makes no folder."""
    try:
        with tempfile.TemporaryFile(dir=_nearest_existing(folder), buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        raise Fault(f"{folder} cannot be written: {error.strerror}.") from None
    return f"{folder} can be {'written' if folder.exists() else 'made'}."


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.path.lexists(path))
