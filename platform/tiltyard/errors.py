"""The two kinds of failure that a user is told about: a mistake in their input, and a fault."""


class InputError(ValueError):
    """A mistake in the user's input. The message says where it is and what would be right."""


class NotFound(InputError):
    """The submission or other resource that the request names does not exist."""


class Forbidden(InputError):
    """The caller may not make this request."""


class Conflict(InputError):
    """The request is not possible in the submission's current status."""


class TooLarge(InputError):
    """A request has more bytes than its route takes."""


class TooMany(InputError):
    """A queue is full. The same request may be accepted later."""

    def __init__(self, message: str, retry_seconds: int | None = None) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class Fault(Exception):
    """A stage could not finish. Only a `transient` fault (network, lost node or actor) is retried."""

    def __init__(self, message: str, transient: bool = False) -> None:
        super().__init__(message, transient)  # Both go in `args`, so that both survive pickling.
        self.message = message
        self.transient = transient

    def __str__(self) -> str:
        return self.message


class Outage(Fault):
    """The database, the disk or the bucket is unreachable, locked or full. The driver waits for it."""

    def __init__(self, message: str, transient: bool = True) -> None:
        super().__init__(message, transient)


class Refused(Fault):
    """A working server rejected one request, for example as too long or by a content filter."""


def describe(error: BaseException) -> str:
    """An error's text for the user. It is never empty, even for an exception without a message."""
    if isinstance(error, InputError | Fault):
        return str(error)
    return f"{type(error).__name__}: {error}".strip().removesuffix(":")
