"""Chatting with a served model through the gateway."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import aiohttp

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.protocol import server_was_lost
from tiltyard.chat.reply import Reply
from tiltyard.errors import Fault, Refused, describe

_LONGEST_ERROR = 500


@asynccontextmanager
async def gateway_client(
    url: str, key: Callable[[], str], seconds: float
) -> AsyncIterator[Callable[[Conversation], Awaitable[Reply]]]:
    connector, limit = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=seconds)
    async with aiohttp.ClientSession(connector=connector, timeout=limit) as session:

        async def ask(conversation: Conversation) -> Reply:
            headers = {"Authorization": f"Bearer {key()}"}
            try:
                async with session.post(url, json=conversation.model_dump(), headers=headers) as response:
                    status, content = response.status, await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                raise Fault(f"The model gave no reply: {describe(error)}", transient=True) from None
            if status == 200:
                return Reply.model_validate_json(content)
            trouble = f"The model answered HTTP {status}: {content[:_LONGEST_ERROR].decode(errors='replace')}"
            raise Refused(trouble) if status == 422 else Fault(trouble, server_was_lost(status, content))

        yield ask
