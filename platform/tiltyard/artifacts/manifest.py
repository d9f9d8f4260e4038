"""The manifest, which lists an artifact's files. An artifact exists once its manifest does."""

import hashlib
import json
from pathlib import Path
from typing import Self

from pydantic import JsonValue

from tiltyard.errors import Fault
from tiltyard.schema.models import Frozen

MANIFEST = "tiltyard-manifest.json"
QUALITY_FILE = "tiltyard-quality.json"  # What the quality gate measured.
FORMAT_VERSION = 1  # Goes up when an earlier release would misread the manifest, or any file that it lists.

Provenance = dict[str, JsonValue]  # What an artifact was made from. A store does not interpret it.


class NewerFormat(Fault):
    """A later release wrote the artifact, so it is refused, and neither replaced nor deleted.

    Only that release can tell which files belong to the artifact, and they may have taken hours to make.
    """


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def store_of(owner: str) -> str:
    """The store's id in an owner's name, SUBMISSION.STORE. Several stores may share one artifact store."""
    return owner.rpartition(".")[2]


class File(Frozen):
    size: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(size=path.stat().st_size, sha256=sha256(path))


class Manifest(Frozen):
    format_version: int = FORMAT_VERSION
    key: str
    made_by: str  # The owner.
    made_from: Provenance
    files: dict[str, File]

    @classmethod
    def of(cls, folder: Path, key: str, made_by: str, made_from: Provenance) -> Self:
        paths = sorted(path for path in folder.iterdir() if path.name != MANIFEST)
        files = {path.name: File.of(path) for path in paths}
        return cls(key=key, made_by=made_by, made_from=made_from, files=files)

    @classmethod
    def parse(cls, content: bytes, artifact: str) -> Self | None:
        """The manifest, or None if damaged. The version is read first: a later format's fields may differ."""
        try:
            document = json.loads(content)
            if (version := document["format_version"]) > FORMAT_VERSION:
                raise NewerFormat(
                    f"{artifact} was written by a newer Tiltyard (format {version}; this one reads up to "
                    f"{FORMAT_VERSION}), and is left as it is. Upgrade to use it."
                )
            manifest = cls.model_validate(document)
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        names = (manifest.made_by, *manifest.files)  # Each becomes a part of a path.
        return manifest if all(Path(name).name == name for name in names) else None

    @property
    def size_bytes(self) -> int:
        return sum(file.size for file in self.files.values())

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(self.model_dump_json(indent=2), encoding="utf-8")
