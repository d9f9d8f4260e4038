"""Finding the processes that Tiltyard caused, even after their parents have died.

They inherit a mark in their environment. Nothing without the mark is ever signalled.
"""

import contextlib
import os
from collections.abc import Iterator

import psutil

CLUSTER_MARK = "_TILTYARD_CLUSTER"
APPLICATION_MARK = "_TILTYARD_APPLICATION"
SCORER_MARK = "_TILTYARD_SCORER"  # Beside the application's, so that a scorer can go while the replica stays.


def mark_variables(mark: str, value: str) -> dict[str, str]:
    # Ray and vLLM rename their processes, which overwrites the environment unless SPT_NOENV is set.
    return {mark: value, "SPT_NOENV": "1"}


def _with_mark(mark: str) -> Iterator[tuple[psutil.Process, str]]:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and (value := process.environ().get(mark)):
                yield process, value


def marked_processes(mark: str, value: str) -> list[psutil.Process]:
    return [process for process, own_value in _with_mark(mark) if own_value == value]


def mark_values(mark: str) -> set[str]:
    return {value for _, value in _with_mark(mark)}


def kill_marked(mark: str, value: str) -> int:
    """Kills the marked processes, and returns how many there were: 0 means that they are gone."""
    processes = marked_processes(mark, value)
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    return len(processes)
