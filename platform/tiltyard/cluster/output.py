"""What a stage or a Ray Job hands back when it ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from tiltyard.errors import Fault
from tiltyard.schema.models import Frozen


@dataclass(frozen=True)
class StageOutput:
    result: Frozen | None = None  # Work that failed may still have figures to keep.
    requests: Sequence[Frozen] = ()  # The timing of each request that it sent.
    fault: Fault | None = None
