"""Telling a fault that will pass from one that would only happen again."""

from ray import exceptions

from tiltyard.errors import Fault, describe

_PASSING = (
    ConnectionError,
    TimeoutError,
    exceptions.RayActorError,
    exceptions.NodeDiedError,
    exceptions.WorkerCrashedError,
    exceptions.ObjectLostError,
    exceptions.RpcError,
)


def as_fault(error: BaseException) -> Fault:
    import requests

    while isinstance(error, exceptions.RayTaskError):
        error = error.cause
    if isinstance(error, Fault):
        return error
    bug_in_constructor = isinstance(error, exceptions.RayActorError) and error.actor_init_failed
    passing = isinstance(error, (*_PASSING, requests.ConnectionError, requests.Timeout))
    return Fault(describe(error), passing=passing and not bug_in_constructor)
