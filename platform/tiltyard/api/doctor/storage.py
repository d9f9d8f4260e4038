"""Whether the home, the database and the artifact store can be written, and the room on their disks."""

import os
import secrets
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from tiltyard.api.doctor.findings import Finding, ok, promptly
from tiltyard.errors import Fault
from tiltyard.settings import storage

_LITTLE_ROOM = 5 * 2**30


def home() -> Finding:
    return ok(_writable(storage.home()))


def database() -> Finding:
    from tiltyard.store.probe import probe

    return ok(promptly(lambda: probe(storage.home(), storage.database_url()), "The database"))


def artifacts() -> Finding:
    from tiltyard.artifacts.artifact_store import open_artifact_store
    from tiltyard.artifacts.bucket import Bucket
    from tiltyard.files.locations import is_s3

    if not is_s3(location := storage.artifacts_location()):
        return ok(_writable(Path(location)))

    def try_out() -> None:
        open_artifact_store(location).check()
        bucket, name = Bucket(location), f"files/doctor-{secrets.token_hex(4)}/probe"
        bucket.write_new(name, b"")
        bucket.delete([name])

    promptly(try_out, location)
    cache = f"Its cache of {storage.cache_bytes() / 1e9:g} GB, {_writable(storage.cache_folder())}"
    return ok(f"{location} can be read, written and deleted from. {cache}")


def disk(downloads: Counter[Path]) -> Finding:
    """`downloads` are the scorers' bytes that have yet to come, by folder."""
    from tiltyard.artifacts.artifact_store import open_artifact_store
    from tiltyard.quantization.memory_estimates import check_disks, format_size

    check_disks(+downloads)
    folders = [storage.home(), open_artifact_store(storage.artifacts_location()).root, *downloads]
    disks = {_nearest(folder).stat().st_dev: folder for folder in reversed(folders)}
    free = {folder: shutil.disk_usage(_nearest(folder)).free for folder in disks.values()}
    found = "; ".join(f"{format_size(room)} free for {folder}" for folder, room in free.items()) + "."
    if min(free.values()) < _LITTLE_ROOM:
        advice = "A model needs room for its download and its quantized copy. Move HF_HOME or TILTYARD_HOME."
        return Finding("warning", found, advice)
    return ok(found)


def _writable(folder: Path) -> str:
    """One that does not exist is not made."""
    try:
        with tempfile.TemporaryFile(dir=_nearest(folder), buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        raise Fault(f"{folder} cannot be written: {error.strerror}.") from None
    return f"{folder} can be {'written' if folder.exists() else 'made'}."


def _nearest(folder: Path) -> Path:
    return next(one for one in (folder, *folder.parents) if os.path.lexists(one))
