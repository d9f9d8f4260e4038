"""What a check comes to, whatever happens to it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Literal, TypeVar

from tiltyard.errors import Fault, describe

T = TypeVar("T")
# Missing is what `tiltyard run` cannot do without.
FindingStatus = Literal["ok", "warning", "missing"]

PATIENCE_SECONDS = 15.0
REINSTALL = "Install Tiltyard again, in a new environment."


@dataclass(frozen=True)
class Finding:
    status: FindingStatus
    found: str
    advice: str | None = None


def ok(found: str) -> Finding:
    return Finding("ok", found)


def failure(error: Exception, advice: str, status: FindingStatus = "missing") -> Finding:
    """Checks import what they need themselves, so a broken package is one more finding."""
    if isinstance(error, ImportError):
        return Finding(status, f"It cannot be checked. {describe(error)}", REINSTALL)
    return Finding(status, describe(error), advice)


def attempt(check: Callable[[], Finding], advice: str, otherwise: FindingStatus = "missing") -> Finding:
    try:
        return check()
    except Exception as error:
        return failure(error, advice, otherwise)


def promptly(ask: Callable[[], T], whom: str) -> T:
    """The libraries wait and retry for minutes, as a run should. One that hangs here is left behind."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    if not wait([answer], PATIENCE_SECONDS).done:
        raise Fault(f"{whom} gave no answer within {PATIENCE_SECONDS:g} s.", transient=True)
    return answer.result()
