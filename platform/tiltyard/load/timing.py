"""What is kept of each request."""

from typing import Literal

from tiltyard.reading.fields import Frozen

Phase = Literal["warm-up", "measured", "drain"]


class Timing(Frozen):
    round: int  # The stress check's round; 1 in a sweep.
    batch_size: int
    lane: int
    phase: Phase
    started_at: float
    latency: float
    error: str | None = None
    server_lost: bool = False
    last_message: str = ""
    reply: str | None = None
    reward: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_cut: bool | None = None
    reply_capped: bool | None = None
