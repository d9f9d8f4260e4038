"""Ctrl-C during `tiltyard run`, on a machine with no Ray, where the run has started its own."""

import json
import os
import signal
from types import SimpleNamespace

import pytest

from support.commands import ONE_THREAD, stages
from support.processes import ProcessTree

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def life(run, folder, submission, stored_weights):
    path = submission(engine="auto")
    tree = ProcessTree(run(path, path, env=ONE_THREAD | {"TILTYARD_STRESS_REQUESTS": "5000"}))
    tree.until(lambda: "Stress check, round 1" in tree.command.stderr)
    os.killpg(tree.command.process.pid, signal.SIGINT)  # A terminal signals the whole group.
    tree.command.finish(130)
    survivors = tree.alive()
    running, queued = json.loads((folder / "out" / "records.json").read_text())
    return SimpleNamespace(survivors=survivors, running=running, queued=queued)


def test_the_report_gives_every_unfinished_submission_as_interrupted(life):
    for record in (life.running, life.queued):
        assert (record["status"], record["error"]) == ("failed", "The run was interrupted.")


def test_the_running_submission_is_released(life):
    assert stages(life.running)[-2:] == [("stress", "failed"), ("release", "done")]


def test_the_queued_submission_never_starts(life):
    assert stages(life.queued) == [("preflight", "done")]


def test_no_process_of_the_runs_own_cluster_is_left(life):
    assert life.survivors == []
