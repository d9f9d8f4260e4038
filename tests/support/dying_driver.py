"""`tiltyard`, but killed with SIGKILL in the middle of each stage, the first time that it is there.

Usage: python dying_driver.py FILE_OF_STAGES_DIED_IN ARGUMENT...
"""

import os
import signal
import sys
from pathlib import Path

from tiltyard.cli.app import main
from tiltyard.lifecycle.driver import Driver
from tiltyard.store.store import Store

DIED_IN = Path(sys.argv[1])
poll, finish = Driver._poll, Store.finish_attempt


def die_once(stage):
    if stage not in DIED_IN.read_text().split():
        DIED_IN.write_text(f"{DIED_IN.read_text()} {stage}")
        os.kill(os.getpid(), signal.SIGKILL)


def is_under_way(store, state, stage):
    arena = store.arena
    if stage == "answer":
        return len(arena.replies(state.id)) > 2
    if stage == "safety":
        return bool(arena.safety_scorers(state.id))
    return stage != "battles" or bool(arena.judges(state.id))


def poll_and_die(driver, state, attempt):
    poll(driver, state, attempt)
    if is_under_way(driver._store, state, attempt.stage):
        die_once(attempt.stage)


def die_before_finishing(store, attempt, *arguments):
    """A stage that is over in one poll has then done its work, and left no trace of that."""
    die_once(attempt.stage)
    finish(store, attempt, *arguments)


Driver._poll, Store.finish_attempt = poll_and_die, die_before_finishing
main(sys.argv[2:])
