"""The errors of Ray and of its clients. Only a process that has imported Ray can meet one."""

import requests
from ray import exceptions
from ray.util.state.exception import RayStateApiException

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


def cause_of(error: BaseException) -> BaseException:
    """The error as the task or the actor raised it."""
    while isinstance(error, exceptions.RayTaskError):
        error = error.cause
    return error


def is_transient(error: BaseException) -> bool:
    bug_in_constructor = isinstance(error, exceptions.RayActorError) and error.actor_init_failed
    # The client of Ray's Jobs API has no error types, only these words.
    dashboard_is_down = isinstance(error, RuntimeError) and "failed with status code 5" in str(error)
    return (isinstance(error, _TRANSIENT) or dashboard_is_down) and not bug_in_constructor
