"""The list of a model folder's files, which a client sends to the service before uploading them."""

from pathlib import Path
from typing import Self

from tiltyard.artifacts.checkpoint_files import ReadFile, choose_files, files_in
from tiltyard.artifacts.manifest import File
from tiltyard.errors import Fault, InputError
from tiltyard.schema.fields import Name
from tiltyard.schema.models import Form

PIECE_BYTES = 16 * 2**20  # Serve's proxy holds a whole request in memory.
MAX_FILES = 1_000  # Every file is checked on disk after each piece.


class Upload(Form):
    name: Name
    files: dict[Name, File]

    @classmethod
    def of(cls, folder: Path) -> Self:
        """The upload of the folder's checkpoint, without optimizer state, logs or code."""
        try:
            names = needed_files(str(folder), files_in(folder), lambda name: (folder / name).read_bytes())
            files = {name: File.of(folder / name) for name in names}
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
        return cls(name=folder.name, files=files)

    @property
    def size_bytes(self) -> int:
        return sum(file.size for file in self.files.values())


def needed_files(folder: str, names: list[str], read: ReadFile | None = None) -> tuple[str, ...]:
    try:
        description, weights = choose_files(folder, names, read)
    except Fault as fault:
        raise InputError(fault.message) from None
    return description + weights
