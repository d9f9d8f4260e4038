"""What a chat server and its clients agree on, beside the request and the reply."""

from collections.abc import Awaitable, Callable

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import Reply

# Requests share cached prompt work only if they send the same value, or none.
CACHE_SALT_HEADER = "X-Cache-Salt"
VARIANT_PARAMETER = "variant"  # Of the gateway's URL: the key of one of a replica's variants.


def server_was_lost(status: int, content: bytes) -> bool:
    """Whether a response means that the gateway died: Serve's proxy then sends a 500 that is not JSON."""
    return status in (502, 503) or (status == 500 and not content.startswith(b"{"))


Ask = Callable[[Conversation], Awaitable[Reply]]
