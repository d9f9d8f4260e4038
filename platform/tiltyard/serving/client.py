"""Chatting with a served model through the gateway."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.protocol import server_was_lost
from tiltyard.chat.reply import Reply
from tiltyard.endpoints.connection import CONNECTION_ERRORS, open_session, send
from tiltyard.errors import Fault, Refused, describe

_ERROR_BYTES = 500


@asynccontextmanager
async def gateway_client(
    url: str, key: Callable[[], str], seconds: float
) -> AsyncIterator[Callable[[Conversation], Awaitable[Reply]]]:
    """Yields a function that gets a conversation's reply within `seconds`. No proxy is ever used."""
    async with open_session(seconds) as session:

        async def get_reply(conversation: Conversation) -> Reply:
            try:
                status, content, _ = await send(session, url, conversation.model_dump(), key())
            except CONNECTION_ERRORS as error:
                raise Fault(f"The model gave no reply: {describe(error)}", transient=True) from None
            if status == 200:
                return Reply.model_validate_json(content)
            message = f"The model answered HTTP {status}: {content[:_ERROR_BYTES].decode(errors='replace')}"
            raise Refused(message) if status == 422 else Fault(message, server_was_lost(status, content))

        yield get_reply
