"""Telling a transient fault, which is worth a retry, from one that would only happen again."""

import re

import requests
from ray import exceptions
from ray.util.state.exception import RayStateApiException

from tiltyard.errors import Fault, describe

_TRANSIENT = (
    ConnectionError,
    TimeoutError,
    exceptions.RayActorError,
    exceptions.ActorUnschedulableError,  # The node that it was pinned to has gone.
    exceptions.NodeDiedError,
    exceptions.WorkerCrashedError,
    exceptions.ObjectLostError,
    exceptions.RpcError,
    RayStateApiException,
    requests.ConnectionError,
    requests.Timeout,
)
_LOST = re.compile("ActorDiedError|ActorUnavailableError|NodeDiedError|WorkerCrashedError|died unexpectedly")
# The line that ends a traceback, and the indented ones that go on from it, as pydantic's do.
_EXCEPTION = re.compile(
    r"^(?:[\w.]+\.)?(\w*(?:Error|Exception|Fault|Outage)): (.+(?:\n  (?! *File ).+)*)", re.MULTILINE
)
_VLLM_ERROR_LINE = re.compile(r"^.*?\bERROR \S+ \S+ \[\S+\] (.*)$", re.MULTILINE)


def as_fault(error: BaseException) -> Fault:
    while isinstance(error, exceptions.RayTaskError):
        error = error.cause
    if isinstance(error, Fault):
        return error
    bug_in_constructor = isinstance(error, exceptions.RayActorError) and error.actor_init_failed
    # The client of Ray's Jobs API has no error types, only these words.
    dashboard_is_down = isinstance(error, RuntimeError) and "failed with status code 5" in str(error)
    transient = isinstance(error, _TRANSIENT) or dashboard_is_down
    return Fault(describe(error), transient=transient and not bug_in_constructor)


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
