"""What is kept of each request."""

from typing import Literal

from pydantic import Field

from tiltyard.endpoints.response import Failure
from tiltyard.schema.models import Frozen

Phase = Literal["warm-up", "measured", "drain"]


class Timing(Frozen):
    round: int  # The stress check's round; 1 in a sweep.
    batch_size: int | None  # None at a set rate.
    rate: float | None = None
    lane: int
    phase: Phase
    started_at: float  # As planned, which is where every time is counted from.
    latency: float
    first_token: float | None = None
    lag: float | None = None  # The part of the latency that may be the generator's own.
    error: str | None = None
    failure: Failure | None = Field(default=None, exclude=True)  # What an endpoint's error means.
    server_lost: bool = False
    last_message: str = ""
    reply: str | None = None
    reward: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    input_cut: bool | None = None
    reply_capped: bool | None = None
