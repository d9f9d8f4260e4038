"""What an artifact holds. It exists once its manifest does."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self

from tiltyard.errors import Fault
from tiltyard.schema.models import Frozen

MANIFEST = "tiltyard-manifest.json"
FIGURES = "tiltyard-quality.json"  # The quality gate's.
FORMAT_VERSION = 1  # Goes up when an earlier release would misread the manifest, or any file that it lists.


class NewerFormat(Fault):
    """The artifact is a later release's. That is not damage, so it must be neither replaced nor deleted."""


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def store_of(owner: str) -> str:
    """An owner is named SUBMISSION.STORE. Several stores may keep their artifacts in one place."""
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
    made_by: str
    made_from: dict[str, Any]
    files: dict[str, File]

    @classmethod
    def of(cls, folder: Path, key: str, made_by: str, made_from: dict[str, Any]) -> Self:
        paths = sorted(path for path in folder.iterdir() if path.name != MANIFEST)
        files = {path.name: File.of(path) for path in paths}
        return cls(key=key, made_by=made_by, made_from=made_from, files=files)

    @classmethod
    def parse(cls, content: bytes, artifact: str) -> Self | None:
        """None if it is damaged. The version is read first, as a later format may have other fields."""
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
