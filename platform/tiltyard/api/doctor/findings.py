"""The doctor's report, and running a check so that an error or a hang becomes a finding."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeVar

from tiltyard.errors import Fault, describe

T = TypeVar("T")
# `missing` means that `tiltyard run` cannot work.
FindingStatus = Literal["ok", "warning", "missing"]

TIMEOUT_SECONDS = 15.0
REINSTALL = "Install Tiltyard again, in a new environment."


@dataclass(frozen=True)
class Finding:
    status: FindingStatus
    found: str
    advice: str | None = None  # What to do about it, unless the status is ok.


@dataclass(frozen=True)
class DoctorReport:
    """The findings, by the name of their check. It needs no package, as any of them may be broken."""

    findings: dict[str, Finding]

    @property
    def missing(self) -> list[str]:
        return [name for name, finding in self.findings.items() if finding.status == "missing"]

    def as_json(self) -> dict[str, Any]:
        checks = [{"name": name, **asdict(finding)} for name, finding in self.findings.items()]
        return {"ready": not self.missing, "checks": checks}


def ok(found: str) -> Finding:
    return Finding("ok", found)


def failure(error: Exception, advice: str, status: FindingStatus = "missing") -> Finding:
    """An error as a finding. Checks import what they need themselves, so a broken package is one too."""
    if isinstance(error, ImportError):
        return Finding(status, f"It cannot be checked. {describe(error)}", REINSTALL)
    return Finding(status, describe(error), advice)


def run_check(check: Callable[[], Finding], advice: str, status: FindingStatus = "missing") -> Finding:
    try:
        return check()
    except Exception as error:
        return failure(error, advice, status)


def call_with_timeout(call: Callable[[], T], subject: str) -> T:
    """The result of `call`, or a Fault. Libraries retry for minutes, so a slow call is abandoned."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    if not wait([answer], TIMEOUT_SECONDS).done:
        raise Fault(f"{subject} gave no answer within {TIMEOUT_SECONDS:g} s.", transient=True)
    return answer.result()
