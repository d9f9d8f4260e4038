"""Counting paid calls and their tokens."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0  # These two leave out the calls whose tokens were not reported.
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
        )


class Meter:
    """The usage of calls that have been made, and are not in the store yet."""

    def __init__(self) -> None:
        self.usage = Usage()

    def count(self, input_tokens: int | None = None, output_tokens: int | None = None) -> None:
        """Adds one call."""
        self.usage += Usage(1, input_tokens or 0, output_tokens or 0)
