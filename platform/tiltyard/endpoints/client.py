"""Calling an OpenAI-compatible endpoint: at a limited rate, and patiently."""

import asyncio
import random
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Self

import aiohttp
from pydantic import Field

from tiltyard.endpoints.completion import Completion, read_completion
from tiltyard.endpoints.request import Body, Renamed, adapted
from tiltyard.errors import Fault, Refused, describe
from tiltyard.narration import Say
from tiltyard.reading.fields import Frozen

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 60.0
_CALL_SECONDS = 300
_LONGEST_ERROR = 300
_BUSY = (408, 409, 425, 429)
_ABOUT_THE_REQUEST = (400, 413, 422)
_HELLO = [{"role": "user", "content": "Hello!"}]


class Address(Frozen):
    url: str
    model: str
    key: str | None = Field(default=None, repr=False)

    @property
    def completions(self) -> str:
        return f"{self.url}/chat/completions"


class Client:
    """One that is told to wait holds back every call, so that a rate limit is not hammered."""

    def __init__(self, address: Address, patience: float, say: Say, rate: float | None = None) -> None:
        self._address, self._patience, self._say = address, patience, say
        self._gap = 1 / rate if rate else 0.0
        self._not_before = 0.0
        self._turn = asyncio.Lock()
        self._is_waiting = False
        self.renamed: Renamed = {}

    async def __aenter__(self) -> Self:
        headers = {"Authorization": f"Bearer {self._address.key}"} if self._address.key else {}
        timeout = aiohttp.ClientTimeout(total=min(_CALL_SECONDS, self._patience), sock_connect=30)
        connector = aiohttp.TCPConnector(limit=0)
        self._session = aiohttp.ClientSession(headers=headers, timeout=timeout, connector=connector)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def complete(self, body: Body) -> Completion:
        try:
            return await self._complete(body)
        except Refused as refusal:
            try:  # It may be refusing everything, as some do when the credit is spent.
                await self._complete(body | {"messages": _HELLO})
            except Refused:
                raise Fault(refusal.message) from None
            raise

    async def _complete(self, body: Body) -> Completion:
        deadline, wait = time.monotonic() + self._patience, _FIRST_WAIT
        while True:
            await self._take_turn()
            outcome = await self._call(body)
            if isinstance(outcome, Completion):
                self._is_waiting = False
                return outcome
            trouble, asked_wait = outcome
            left = deadline - time.monotonic()
            if left <= asked_wait:
                advice = f" It asks for a wait of {asked_wait:.0f} s." if asked_wait else ""
                raise Fault(
                    f"{self._address.url} gave no answer within {self._patience:g} s "
                    f"(the setting endpoint_deadline): {trouble}{advice}"
                )
            if not self._is_waiting:
                self._say(f"Waiting for {self._address.url}, for up to {self._patience:g} s: {trouble}")
            self._is_waiting = True
            self._not_before = max(self._not_before, time.monotonic() + asked_wait)
            await asyncio.sleep(min(wait * random.uniform(0.5, 1), left))
            wait = min(2 * wait, _LONGEST_WAIT)

    async def _take_turn(self) -> None:
        async with self._turn:
            while (left := self._not_before - time.monotonic()) > 0:  # noqa: ASYNC110 - it may be put off.
                await asyncio.sleep(left)
            self._not_before = time.monotonic() + self._gap

    async def _call(self, body: Body) -> Completion | tuple[str, float]:
        """A completion, or a trouble that may pass and the seconds that the endpoint asks us to wait."""
        sent = adapted(body, self._address.model, self.renamed)
        try:
            # A redirect could take the conversation to a host that the user never named.
            async with self._session.post(
                self._address.completions, json=sent, allow_redirects=False
            ) as response:
                status, content = response.status, await response.read()
        except aiohttp.ClientConnectorCertificateError as error:
            raise Fault(f"{self._address.url} cannot be trusted: {error}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            return describe(error), 0.0
        if status == 200 and (completion := read_completion(content)):
            return completion
        text = " ".join(content.decode(errors="replace").split())
        trouble = f"HTTP {status}: {(text.replace(key, '[key]') if (key := self._address.key) else text)}"
        trouble = trouble[:_LONGEST_ERROR]
        # Some gateways report an outage behind them as a 200 with an error in it.
        if status in _BUSY or status >= 500 or (status == 200 and '"error"' in text):
            return trouble, _retry_after(response.headers.get("Retry-After", ""))
        if status in _ABOUT_THE_REQUEST:
            if self._adapt(sent, text):
                await self._take_turn()
                return await self._call(body)
            raise Refused(f"{self._address.url} refused a request: {trouble}")
        hints = {
            401: "Check the key.",
            403: "Check the key.",
            404: "Check the model's name, and the URL's /v1.",
        }
        hint = hints.get(status, "That is not a chat completion. Check the URL.")
        raise Fault(f"{self._address.completions} answered {trouble}. {hint}")

    def _adapt(self, sent: Body, error: str) -> bool:
        """Reasoning models have another name for max_tokens, and no greedy sampling."""
        if "max_tokens" in sent and re.search(r"(?i)unsupported.*max_completion_tokens", error):
            self.renamed["max_tokens"] = "max_completion_tokens"
        elif sent.get("temperature") == 0 and "temperature" in error:
            self._say(f"{self._address.model} refuses temperature 0, so it is left to its default.")
            self.renamed["temperature"] = None
        else:
            return False
        return True


def _retry_after(header: str) -> float:
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0
