"""What a stage or a Ray Job hands back when it ends."""

from dataclasses import dataclass, field
from typing import Any

from tiltyard.errors import Fault


@dataclass(frozen=True)
class StageOutput:
    """How a piece of work ended. One that failed may still have figures to keep."""

    result: dict[str, Any] = field(default_factory=dict)
    requests: list[dict[str, Any]] = field(default_factory=list)
    fault: Fault | None = None
