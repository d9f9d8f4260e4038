"""Telling a transient fault, which is worth a retry, from one that would only happen again."""

import re
import sys

from tiltyard.errors import Fault, describe

_LOST = re.compile("ActorDiedError|ActorUnavailableError|NodeDiedError|WorkerCrashedError|died unexpectedly")
# The line that ends a traceback, and the indented ones that go on from it, as pydantic's do.
_EXCEPTION = re.compile(
    r"^(?:[\w.]+\.)?(\w*(?:Error|Exception|Fault|Outage)): (.+(?:\n  (?! *File ).+)*)", re.MULTILINE
)
_VLLM_ERROR_LINE = re.compile(r"^.*?\bERROR \S+ \S+ \[\S+\] (.*)$", re.MULTILINE)


def as_fault(error: BaseException) -> Fault:
    is_transient = isinstance(error, ConnectionError | TimeoutError)
    if "ray" in sys.modules:  # Otherwise the error cannot be Ray's, and this process may never need Ray.
        from tiltyard.cluster import ray_faults

        error = ray_faults.cause_of(error)
        is_transient = ray_faults.is_transient(error)
    return error if isinstance(error, Fault) else Fault(describe(error), transient=is_transient)


def startup_fault(message: str, output: str) -> Fault:
    """Why a replica did not start, from Serve's message, which is a traceback, and the replica's output."""
    if _LOST.search(message):
        return Fault("A replica was lost while it started.", transient=True)
    kind, cause = (_EXCEPTION.findall(message) or [("Fault", message.strip())])[-1]
    if "root cause above" in cause or "EngineDeadError" in message:  # Then one of vLLM's processes logged it.
        errors = "\n".join(_VLLM_ERROR_LINE.findall(output))
        kind, cause = (_EXCEPTION.findall(errors) or [(kind, cause)])[0]
    cause = " ".join(cause.partition(" [type=")[0].split())
    if kind in ("Fault", "Outage"):
        return Fault(cause, transient=kind == "Outage")
    return Fault(f"The replica did not start: {kind}: {cause}")
