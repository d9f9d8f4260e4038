"""What a replica says about itself once it is up."""

from tiltyard.engines.hardware import Hardware
from tiltyard.engines.limits import EngineLimits


class Deployment(Hardware):
    limits: EngineLimits | None = None  # Of one replica. None in what release 871728a stored.

    @property
    def hardware(self) -> Hardware:
        return Hardware.model_validate(self.model_dump(exclude={"limits"}))
