"""What is to be made of a source, and the key under which the result is kept."""

import hashlib
import json
from importlib.metadata import version
from typing import Any, Self

from tiltyard.artifacts.sources import Source
from tiltyard.quantization.samples import Sample
from tiltyard.schema.models import Frozen
from tiltyard.submissions.served_model import Scheme

# llmcompressor's names. Both scale weights by channel and activations by token, so neither needs data.
PRESETS = {"fp8": "FP8_DYNAMIC", "int8": "W8A8"}
_LIBRARIES = ("llmcompressor", "compressed-tensors", "torch")


class Recipe(Frozen):
    source: Source
    scheme: Scheme
    ignore: tuple[str, ...] = ()
    libraries: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it.
    group_size: int | None = None  # These two are w4a16's.
    calibration: Sample | None = None

    @classmethod
    def of(cls, source: Source, scheme: Scheme, ignore: tuple[str, ...] = ()) -> Self:
        if scheme == "none":
            return cls(source=source, scheme=scheme)
        libraries = {name: version(name) for name in _LIBRARIES}
        return cls(source=source, scheme=scheme, ignore=ignore, libraries=libraries)

    @property
    def key(self) -> str:
        """The same weights have the same key, whatever their repo or folder is called."""
        source = self.source
        identity: list[Any] = [
            source.version,
            source.description,
            source.weights,
            self.scheme,
            self.ignore,
            self.libraries,
        ]
        if source.base:
            identity.append(source.base.model_dump(exclude={"repo"}))
        if self.calibration:
            identity.append([self.group_size, self.calibration.model_dump(mode="json", exclude={"start"})])
        return key_of(identity)

    def summary(self) -> dict[str, Any]:
        base = self.source.base
        return {
            "repo": self.source.repo,
            "version": self.source.version,
            **({"base_repo": base.repo, "base_version": base.version} if base else {}),
            **self.model_dump(mode="json", exclude={"source"}, exclude_none=True),
        }


def key_of(identity: Any) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:24]
