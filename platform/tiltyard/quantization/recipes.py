"""A recipe says how a source is to be quantized, and gives the key of the resulting artifact."""

import hashlib
import json
from importlib.metadata import version
from typing import Self

from tiltyard.artifacts.manifest import Provenance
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
    group_size: int | None = None  # Only w4a16 has a group size and a calibration sample.
    calibration: Sample | None = None

    @classmethod
    def of(cls, source: Source, scheme: Scheme, ignore: tuple[str, ...] = ()) -> Self:
        if scheme == "none":
            return cls(source=source, scheme=scheme)
        libraries = {name: version(name) for name in _LIBRARIES}
        return cls(source=source, scheme=scheme, ignore=ignore, libraries=libraries)

    @property
    def key(self) -> str:
        """The artifact's key, which depends on the source's content and not on its name."""
        source = self.source
        content = [source.version, source.description, source.weights]
        identity: list[object] = [*content, self.scheme, self.ignore, self.libraries]
        if source.base:
            identity.append(source.base.model_dump(exclude={"repo"}))
        if self.calibration:
            identity.append([self.group_size, self.calibration.model_dump(mode="json", exclude={"start"})])
        return key_of(identity)

    def summary(self) -> Provenance:
        base = self.source.base
        return {
            "repo": self.source.repo,
            "version": self.source.version,
            **({"base_repo": base.repo, "base_version": base.version} if base else {}),
            **self.model_dump(mode="json", exclude={"source"}, exclude_none=True),
        }


def key_of(identity: object) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:24]
