"""Kinds of GPU, for choosing a scheme and seeing what fits before one is claimed."""

from typing import Literal

from tiltyard.schema.models import Frozen


class Gpu(Frozen):
    name: str
    vendor: Literal["nvidia", "amd"]
    generation: int  # Compute capability 8.9 is 89, and gfx942 is 90402, as the drivers give them.
    memory_gib: float

    @property
    def has_fp8(self) -> bool:
        if self.vendor == "nvidia":
            return self.generation >= 89
        return 90400 <= self.generation < 100000 or self.generation >= 120000  # CDNA 3 and RDNA 4 on.


_NVIDIA = {
    "V100": (70, 16),
    "T4": (75, 15),
    "A100-40G": (80, 39),
    "A100-80G": (80, 79),
    "A10G": (86, 22),
    "L4": (89, 22),
    "L40S": (89, 44),
    "H100": (90, 79),
    "H200": (90, 139),
    "B200": (100, 178),
}
_AMD = {"MI210": (90010, 64), "MI250X": (90010, 64), "MI300X": (90402, 191), "MI325X": (90402, 255)}

KNOWN = {
    name: Gpu(name=name, vendor="nvidia" if name in _NVIDIA else "amd", generation=level, memory_gib=memory)
    for name, (level, memory) in (_NVIDIA | _AMD).items()
}
