"""The record of one request of a stress check or a sweep."""

from typing import Literal, TypedDict

from pydantic import Field

from tiltyard.endpoints.response import EndpointFailure
from tiltyard.schema.models import Frozen

Phase = Literal["warm-up", "measured", "drain"]


class ResponseFields(TypedDict, total=False):
    """The fields of a `Timing` that the server's response decides."""

    error: str
    failure: EndpointFailure
    server_lost: bool
    reply: str
    reward: float | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    input_cut: bool | None
    reply_capped: bool | None


class Timing(Frozen):
    round: int  # The stress check's round; 1 in a sweep.
    batch_size: int | None  # None at a set rate.
    rate: float | None = None
    lane: int
    phase: Phase
    started_at: float  # The planned start, which the other times count from.
    latency: float  # In seconds, like `first_token` and `lag`.
    first_token: float | None = None
    lag: float | None = None  # The part of the latency that may be the generator's own.
    error: str | None = None
    failure: EndpointFailure | None = Field(default=None, exclude=True)  # What an endpoint's error means.
    server_lost: bool = False  # Whether our own replica died or could not be reached.
    last_message: str = ""
    reply: str | None = None
    reward: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    input_cut: bool | None = None
    reply_capped: bool | None = None
