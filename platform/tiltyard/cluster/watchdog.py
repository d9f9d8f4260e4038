"""Runs a Ray head for as long as standard input stays open, then leaves nothing of it.

The pipe closes however its owner ends, SIGKILL included.
Usage: python -m tiltyard.cluster.watchdog FOLDER COMMAND...
"""

import contextlib
import os
import select
import shutil
import subprocess
import sys
import time

from tiltyard.cluster.processes import CLUSTER_MARK, kill_marked, mark_variables


def run_head(folder: str, command: list[str]) -> None:
    head = subprocess.Popen(
        command, env=os.environ | mark_variables(CLUSTER_MARK, folder), stdin=subprocess.DEVNULL
    )
    while head.poll() is None and not select.select([sys.stdin], [], [], 0.2)[0]:
        pass
    head.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        head.wait(timeout=3)
    deadline = time.monotonic() + 30
    while kill_marked(CLUSTER_MARK, folder) and time.monotonic() < deadline:
        time.sleep(0.1)
    head.wait()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    run_head(sys.argv[1], sys.argv[2:])
