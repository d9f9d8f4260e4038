"""Calling an OpenAI-compatible endpoint: at a limited rate, with retries and backoff."""

import asyncio
import json
import random
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Self

from pydantic import Field

from tiltyard.concurrency import shielded, with_timeout
from tiltyard.endpoints import connection
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.request import (
    PROBE_MESSAGES,
    Messages,
    ParamRenames,
    RequestBody,
    RoleOrder,
    min_prompt_tokens,
    outline,
    renames_for,
    with_renames,
    with_role_order,
)
from tiltyard.endpoints.response import EndpointFailure, read_response
from tiltyard.endpoints.usage import Meter
from tiltyard.errors import Fault, Refused
from tiltyard.progress import Log
from tiltyard.schema.models import Frozen
from tiltyard.submissions.generation import SAMPLING

_MIN_BACKOFF, _MAX_BACKOFF = 0.5, 60.0  # Seconds.
_CONNECT_SECONDS, _CALL_SECONDS = 30, 300
_ROLE_ORDER_NOTICES = {
    RoleOrder.ALTERNATING: "demands that roles alternate, so neighbouring messages of one role are joined.",
    RoleOrder.NO_SYSTEM: "takes no system message, so that opens the first user message.",
}


class EndpointAddress(Frozen):
    url: str
    model: str
    key: str | None = Field(default=None, repr=False)

    @property
    def completions(self) -> str:
        return connection.completions_url(self.url)


class EndpointClient:
    """Gets completions from one endpoint. A Retry-After holds back all calls, not just the one that got it.

    With `as_written`, the sampling parameters are a user's, so none is dropped to please the endpoint.
    """

    def __init__(
        self,
        address: EndpointAddress,
        retry_seconds: float,
        log: Log,
        rate: float | None = None,
        as_written: bool = False,
    ) -> None:
        self._address, self._log = address, log
        self._retry_seconds, self._as_written = retry_seconds, as_written
        self._interval = 1 / rate if rate else 0.0
        self._not_before = 0.0
        self._rate_lock = asyncio.Lock()
        self._is_retrying = self._warned_of_cut = False
        self._role_order = RoleOrder.ANY
        self._probe_lock = asyncio.Lock()
        self._probe_cache: dict[str, Completion | EndpointFailure] = {}
        self.renamed: ParamRenames = {}

    async def __aenter__(self) -> Self:
        proxy = connection.proxy_for(self._address.url)
        self._session = connection.open_session(None, proxy, _CONNECT_SECONDS)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def complete(self, body: RequestBody, meter: Meter | None = None) -> Completion:
        """Raises `Refused` if only this prompt gets no reply. Cancelling waits for a call in flight.

        The meter gets each request that may be billed, a probe too, but none that failed with an error.
        """
        meter = meter or Meter()
        while True:
            outcome = await self._send_with_retries(sent := self._adapt(body), meter)
            if isinstance(outcome, Completion):
                return self._flag_cut_input(outcome, body["messages"])
            if outcome.kind == "invalid":
                await self._learn_role_order(body, meter)
            if self._adapt(body) != sent:
                continue
            refusal = Refused(f"{self._address.url} refused a request: {outcome.text}")
            if outcome.kind == "filtered":
                raise refusal
            if outcome.kind in ("invalid", "forbidden", "no reply") and sent["messages"] != PROBE_MESSAGES:
                # It may be refusing everything.
                outcome = await self._send_with_retries(sent | {"messages": PROBE_MESSAGES}, meter)
                if isinstance(outcome, Completion):
                    raise refusal
            if outcome.kind == "invalid":
                self._learn_params(sent, outcome.named_in_error)
            if self._adapt(body) == sent:
                is_for_params = outcome.kind == "invalid" and self._as_written
                advice = _advice_on_params(body, outcome.named_in_error) if is_for_params else outcome.advice
                raise Fault(f"{self._address.completions} answered {outcome.text}. {advice}".strip())

    def _adapt(self, body: RequestBody) -> RequestBody:
        """The body with the order of roles and the parameter names that the endpoint is known to accept."""
        messages = with_role_order(body["messages"], self._role_order)
        return with_renames(body | {"messages": messages}, self._address.model, self.renamed)

    async def _learn_role_order(self, body: RequestBody, meter: Meter) -> None:
        """Adopts a stricter order of roles, if the prompt's outline is accepted only in that order.

        The error itself cannot tell: endpoints word it in many ways, and a prompt can be wrong in others.
        """
        skeleton = outline(body["messages"])
        async with self._probe_lock:
            current = with_role_order(skeleton, self._role_order)
            for roles in list(RoleOrder)[self._role_order + 1 :]:
                stricter = with_role_order(skeleton, roles)
                if stricter != current and isinstance(await self._probe(body, stricter, meter), Completion):
                    outcome = await self._probe(body, current, meter)
                    if isinstance(outcome, EndpointFailure) and outcome.kind == "invalid":
                        self._role_order = roles
                        self._log(f"{self._address.model} {_ROLE_ORDER_NOTICES[roles]}")
                    return

    async def _probe(
        self, body: RequestBody, messages: Messages, meter: Meter
    ) -> Completion | EndpointFailure:
        """The endpoint's response to these messages, cached so that each probe is paid for once."""
        sent = self._adapt(body) | {"messages": messages}
        if (cache_key := json.dumps(sent)) not in self._probe_cache:
            self._probe_cache[cache_key] = await self._send_with_retries(sent, meter)
        return self._probe_cache[cache_key]

    def _learn_params(self, sent: RequestBody, blamed: frozenset[str]) -> None:
        """Renames or drops what a refused greeting's error names. A real prompt's error may quote any."""
        if change := renames_for(sent, blamed):
            self.renamed |= change
        elif not self._as_written and sent.get("temperature") == 0 and "temperature" in blamed:
            if "temperature" not in self.renamed:  # Reasoning models have no greedy sampling.
                self._log(f"{self._address.model} refuses temperature 0, so it is left to its default.")
            self.renamed["temperature"] = None

    async def _send_with_retries(self, sent: RequestBody, meter: Meter) -> Completion | EndpointFailure:
        """Sends a request, and retries transient failures until the deadline."""
        deadline, backoff = time.monotonic() + self._retry_seconds, _MIN_BACKOFF
        while True:
            await self._wait_for_rate_limit()
            try:
                outcome, retry_after = await shielded(self._send_once(sent))
            except asyncio.CancelledError:
                meter.count()  # It was sent, and outlasted the grace.
                raise
            if isinstance(outcome, Completion) or outcome.kind == "filtered":
                meter.count(outcome.input_tokens, outcome.output_tokens)
            if isinstance(outcome, Completion) or outcome.kind != "transient":
                self._is_retrying = False
                return outcome
            remaining = deadline - time.monotonic()
            if remaining <= retry_after:
                advice = f" It asks for a wait of {retry_after:.0f} s." if retry_after else ""
                raise Fault(
                    f"{self._address.url} gave no answer within {self._retry_seconds:g} s "
                    f"(the setting endpoint_deadline): {outcome.text}{advice}"
                )
            if not self._is_retrying:
                self._log(
                    f"Waiting for {self._address.url}, for up to {self._retry_seconds:g} s: {outcome.text}"
                )
            self._is_retrying = True
            self._not_before = max(self._not_before, time.monotonic() + retry_after)
            await asyncio.sleep(min(backoff * random.uniform(0.5, 1), remaining))
            backoff = min(2 * backoff, _MAX_BACKOFF)

    async def _wait_for_rate_limit(self) -> None:
        await asyncio.sleep(0)  # A cancellation that waited for the last call must come before the next.
        async with self._rate_lock:
            while (delay := self._not_before - time.monotonic()) > 0:  # noqa: ASYNC110 - it can move.
                await asyncio.sleep(delay)
            self._not_before = time.monotonic() + self._interval

    async def _send_once(self, sent: RequestBody) -> tuple[Completion | EndpointFailure, float]:
        """The outcome of one request, and the seconds that the endpoint asks us to wait."""
        url, key = self._address.completions, self._address.key
        try:
            request = connection.send(self._session, url, sent, key)
            response = await with_timeout(min(_CALL_SECONDS, self._retry_seconds), request)
        except connection.CONNECTION_ERRORS as error:
            cause = connection.describe_connection_error(error, key)
            if connection.is_permanent(error):
                raise Fault(f"{self._address.url} cannot be reached: {cause}") from None
            return EndpointFailure("transient", cause), 0.0
        outcome = read_response(response.status, response.content, key, bool(response.retry_after))
        return outcome, _retry_after_seconds(response.retry_after)

    def _flag_cut_input(self, completion: Completion, messages: Messages) -> Completion:
        completion = completion.with_input_cut(minimum := min_prompt_tokens(messages))
        if completion.input_cut and not self._warned_of_cut:
            self._warned_of_cut = True
            self._log(
                f"Warning: {self._address.model} read only {completion.input_tokens:,} tokens of a prompt "
                f"of over {minimum:,}, so it answers without the rest. Raise the server's context length."
            )
        return completion


def _advice_on_params(body: RequestBody, blamed: frozenset[str]) -> str:
    """Advice that lists the sampling parameters that the error names, or else all that were sent."""
    sent = [name for name in SAMPLING if name in body]
    named = [name for name in sent if name in blamed]
    fields = " or ".join(f"generation_params.{name}" for name in named or sent)
    return fields and f"{'Remove' if named else 'It may not take'} {fields}."


def _retry_after_seconds(header: str) -> float:
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0
