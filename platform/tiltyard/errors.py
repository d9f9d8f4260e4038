"""The two kinds of failure that a user is told about."""


class InputError(ValueError):
    """A mistake in what the user gave. The message says where it is and what would be right."""


class NotFound(InputError):
    """There is no such thing."""


class Forbidden(InputError):
    """It is not this caller's to ask for."""


class Conflict(InputError):
    """It cannot be done in the status that the submission has now."""


class TooLarge(InputError):
    """A request has more bytes than its route takes."""


class TooMany(InputError):
    """A queue is full. The same request may be taken later."""

    def __init__(self, message: str, retry_seconds: int | None = None) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class Fault(Exception):
    """Why a stage could not finish. Only a `passing` fault (network, lost node or actor) is retried."""

    def __init__(self, message: str, transient: bool = False) -> None:
        super().__init__(message, transient)  # Both go in `args`, so that both survive pickling.
        self.message = message
        self.transient = transient

    def __str__(self) -> str:
        return self.message


class Outage(Fault):
    """The database, the disk or the bucket is away, locked or full. The driver waits for it."""

    def __init__(self, message: str, transient: bool = True) -> None:
        super().__init__(message, transient)


class Refused(Fault):
    """A server works, but not for this request: it is too long, say, or was filtered."""


def describe(error: BaseException) -> str:
    """A cause that is never empty, even for an exception without a message."""
    if isinstance(error, InputError | Fault):
        return str(error)
    return f"{type(error).__name__}: {error}".strip().removesuffix(":")
