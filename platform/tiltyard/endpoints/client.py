"""Calling an OpenAI-compatible endpoint: at a limited rate, and patiently."""

import asyncio
import json
import random
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Self

import aiohttp
from pydantic import Field

from tiltyard.concurrency import uninterrupted, within
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.connection import completions_url, describe_connection, key_headers, proxy_for
from tiltyard.endpoints.request import (
    HELLO,
    Body,
    Messages,
    Renamed,
    Roles,
    adapted,
    least_tokens,
    mended,
    outline,
    renaming,
)
from tiltyard.endpoints.response import Failure, read_response
from tiltyard.errors import Fault, Refused
from tiltyard.progress import Log
from tiltyard.schema.models import Frozen
from tiltyard.submissions.generation import SAMPLING

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 60.0
_CALL_SECONDS = 300
_MENDING = {
    Roles.ALTERNATING: "demands that roles alternate, so neighbouring messages of one role are joined.",
    Roles.NO_SYSTEM: "takes no system message, so that opens the first user message.",
}


class Address(Frozen):
    url: str
    model: str
    key: str | None = Field(default=None, repr=False)

    @property
    def completions(self) -> str:
        return completions_url(self.url)


class EndpointClient:
    """One that is told to wait holds back every call, so that a rate limit is not hammered.

    With `as_written`, the sampling parameters are a user's, so none is dropped to please the endpoint.
    """

    def __init__(
        self, address: Address, patience: float, log: Log, rate: float | None = None, as_written: bool = False
    ) -> None:
        self._address, self._patience, self._log, self._as_written = address, patience, log, as_written
        self._gap = 1 / rate if rate else 0.0
        self._not_before = 0.0
        self._turn = asyncio.Lock()
        self._is_waiting = self._has_cut = False
        self._roles = Roles.ANY
        self._probing = asyncio.Lock()
        self._probed: dict[str, Completion | Failure] = {}
        self.renamed: Renamed = {}

    async def __aenter__(self) -> Self:
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=30)
        proxy = proxy_for(self._address.url)
        self._session = aiohttp.ClientSession(
            timeout=timeout, connector=aiohttp.TCPConnector(limit=0), proxy=proxy
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def complete(self, body: Body) -> Completion:
        """Raises `Refused` if only this prompt gets no reply. A cancellation waits for a call in flight."""
        while True:
            outcome = await self._patiently(sent := self._as_taken(body))
            if isinstance(outcome, Completion):
                return self._checked_for_cuts(outcome, body["messages"])
            if outcome.kind == "invalid":
                await self._learn_roles(body)
            if self._as_taken(body) != sent:
                continue
            refusal = Refused(f"{self._address.url} refused a request: {outcome.text}")
            if outcome.kind == "filtered":
                raise refusal
            if outcome.kind in ("invalid", "forbidden", "no reply") and sent["messages"] != HELLO:
                outcome = await self._patiently(sent | {"messages": HELLO})  # It may be refusing everything.
                if isinstance(outcome, Completion):
                    raise refusal
            if outcome.kind == "invalid":
                self._learn_params(sent, outcome.blamed)
            if self._as_taken(body) == sent:
                is_for_params = outcome.kind == "invalid" and self._as_written
                advice = _advice_on_params(body, outcome.blamed) if is_for_params else outcome.advice
                raise Fault(f"{self._address.completions} answered {outcome.text}. {advice}".strip())

    def _as_taken(self, body: Body) -> Body:
        """With the order of roles and the parameters that the endpoint is known to take."""
        messages = mended(body["messages"], self._roles)
        return adapted(body | {"messages": messages}, self._address.model, self.renamed)

    async def _learn_roles(self, body: Body) -> None:
        """Endpoints have no common word for a wrong order of roles, and a prompt has other ways to be wrong.

        So an outline of it has to be answered in a stricter order, and then refused in the present one.
        """
        short = outline(body["messages"])
        async with self._probing:
            present = mended(short, self._roles)
            for roles in list(Roles)[self._roles + 1 :]:
                stricter = mended(short, roles)
                if stricter != present and isinstance(await self._probe(body, stricter), Completion):
                    outcome = await self._probe(body, present)
                    if isinstance(outcome, Failure) and outcome.kind == "invalid":
                        self._roles = roles
                        self._log(f"{self._address.model} {_MENDING[roles]}")
                    return

    async def _probe(self, body: Body, messages: Messages) -> Completion | Failure:
        """Each is asked only once."""
        sent = self._as_taken(body) | {"messages": messages}
        if (name := json.dumps(sent)) not in self._probed:
            self._probed[name] = await self._patiently(sent)
        return self._probed[name]

    def _learn_params(self, sent: Body, blamed: frozenset[str]) -> None:
        """From a refused greeting only: the error for one prompt may name a parameter just by quoting it."""
        if change := renaming(sent, blamed):
            self.renamed |= change
        elif not self._as_written and sent.get("temperature") == 0 and "temperature" in blamed:
            if "temperature" not in self.renamed:  # Reasoning models have no greedy sampling.
                self._log(f"{self._address.model} refuses temperature 0, so it is left to its default.")
            self.renamed["temperature"] = None

    async def _patiently(self, sent: Body) -> Completion | Failure:
        """Tries again for as long as that may help."""
        deadline, wait = time.monotonic() + self._patience, _FIRST_WAIT
        while True:
            await self._take_turn()
            outcome, asked_wait = await uninterrupted(self._exchange(sent))
            if isinstance(outcome, Completion) or outcome.kind != "transient":
                self._is_waiting = False
                return outcome
            left = deadline - time.monotonic()
            if left <= asked_wait:
                advice = f" It asks for a wait of {asked_wait:.0f} s." if asked_wait else ""
                raise Fault(
                    f"{self._address.url} gave no answer within {self._patience:g} s "
                    f"(the setting endpoint_deadline): {outcome.text}{advice}"
                )
            if not self._is_waiting:
                self._log(f"Waiting for {self._address.url}, for up to {self._patience:g} s: {outcome.text}")
            self._is_waiting = True
            self._not_before = max(self._not_before, time.monotonic() + asked_wait)
            await asyncio.sleep(min(wait * random.uniform(0.5, 1), left))
            wait = min(2 * wait, _LONGEST_WAIT)

    async def _take_turn(self) -> None:
        await asyncio.sleep(0)  # A cancellation that waited for the last call must come before the next.
        async with self._turn:
            while (left := self._not_before - time.monotonic()) > 0:  # noqa: ASYNC110 - it may be put off.
                await asyncio.sleep(left)
            self._not_before = time.monotonic() + self._gap

    async def _exchange(self, sent: Body) -> tuple[Completion | Failure, float]:
        """With the seconds that the endpoint asks us to wait."""
        url, key = self._address.completions, self._address.key

        async def post() -> tuple[int, bytes, str]:
            # A redirect could take the conversation to a host that the user never named.
            async with self._session.post(
                url, json=sent, headers=key_headers(url, key), allow_redirects=False
            ) as response:
                return response.status, await response.read(), response.headers.get("Retry-After", "")

        try:
            status, content, wait = await within(min(_CALL_SECONDS, self._patience), post())
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = describe_connection(error, key)
            is_barred = isinstance(error, aiohttp.ClientHttpProxyError) and error.status in (403, 407)
            if is_barred or isinstance(error, aiohttp.ClientConnectorCertificateError | aiohttp.InvalidURL):
                raise Fault(f"{self._address.url} cannot be reached: {cause}") from None
            return Failure("transient", cause), 0.0
        return read_response(status, content, key, bool(wait)), _retry_after(wait)

    def _checked_for_cuts(self, completion: Completion, messages: Messages) -> Completion:
        completion = completion.of_prompt(least := least_tokens(messages))
        if completion.input_cut and not self._has_cut:
            self._has_cut = True
            self._log(
                f"Warning: {self._address.model} read only {completion.input_tokens:,} tokens of a prompt "
                f"of over {least:,}, so it answers without the rest. Raise the server's context length."
            )
        return completion


def _advice_on_params(body: Body, blamed: frozenset[str]) -> str:
    """Names those that the error does, or else all that were sent."""
    sent = [name for name in SAMPLING if name in body]
    named = [name for name in sent if name in blamed]
    fields = " or ".join(f"generation_params.{name}" for name in named or sent)
    return fields and f"{'Remove' if named else 'It may not take'} {fields}."


def _retry_after(header: str) -> float:
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0
