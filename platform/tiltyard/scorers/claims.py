"""Claiming a scorer's calls in the call cache, so that each is made once, and counted."""

import asyncio
import uuid
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, Protocol, Self

from tiltyard.endpoints.usage import Meter, Usage
from tiltyard.errors import Outage
from tiltyard.settings.sections import ScorerRole

CLAIM_SECONDS = 10  # How long a killed process keeps others from the calls that it was making.


class CallCache(Protocol):
    """Scorers' answers by call key, and claims on the calls being made. store/calls.py has the details."""

    def kept_open(self) -> AbstractContextManager[None]: ...

    def has_budget(self, role: ScorerRole) -> bool: ...

    def get(self, keys: Sequence[str]) -> Mapping[str, tuple[Any, float]]: ...

    def claim(
        self, seen_at: Mapping[str, float | None], owner: str, role: ScorerRole, seconds: float
    ) -> list[str]: ...

    def settle(self, answers: Mapping[str, Any], role: ScorerRole, usage: Usage) -> None: ...

    def renew(self, owner: str, seconds: float) -> None: ...

    def release(self, owner: str, role: ScorerRole, usage: Usage) -> None: ...


class Claims:
    """One caller's claims. They are renewed while it works, and given back when it leaves."""

    def __init__(self, cache: CallCache, role: ScorerRole) -> None:
        self.cache, self._role, self._owner = cache, role, uuid.uuid4().hex
        self.has_budget = cache.has_budget(role)
        self._meters: set[Meter] = set()  # Of the claimed calls whose answers are not stored.

    async def __aenter__(self) -> Self:
        self._renewing = asyncio.create_task(self._renew())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._renewing.cancel()
        if self._meters:
            with suppress(Outage):
                self.cache.release(self._owner, self._role, sum((m.usage for m in self._meters), Usage()))

    def take(self, seen_at: Mapping[str, float | None]) -> tuple[list[str], Meter]:
        """The keys of the calls that are now this caller's to make, and a meter for them."""
        keys, meter = self.cache.claim(seen_at, self._owner, self._role, CLAIM_SECONDS), Meter()
        if keys:
            self._meters.add(meter)
        return keys, meter

    def settle(self, answers: Mapping[str, Any], meter: Meter) -> None:
        self.cache.settle(answers, self._role, meter.usage)
        self._meters.remove(meter)

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(CLAIM_SECONDS / 3)
            if self._meters:
                with suppress(Outage):
                    self.cache.renew(self._owner, CLAIM_SECONDS)
