"""The command line in a process of its own, as a user runs it."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

import tiltyard

ROOT = Path(__file__).parents[2]
# Few requests, so that a life takes seconds.
QUICK = {
    "TILTYARD_STRESS_REQUESTS": "3",
    "TILTYARD_SWEEP_BATCH_SIZES": "1,3",
    "TILTYARD_SWEEP_REQUESTS": "6",
    "TILTYARD_LATENCY_LIMIT": "60",
    "TILTYARD_ARENA_PROMPTS": "0",
    "TILTYARD_LOAD_ACTORS": "1",
}
# A tiny model's threads spend more time waiting for each other than computing. vLLM chooses its own.
ONE_THREAD = {} if find_spec("vllm") else {"OMP_THREAD_LIMIT": "1"}


def brief_settings(**settings):
    """The variables for these settings, and for measurements of a single request."""
    brief = {"STRESS_REQUESTS": 1, "SWEEP_BATCH_SIZES": 1, "SWEEP_REQUESTS": 1}
    return {f"TILTYARD_{name}": str(value) for name, value in (brief | settings).items()}


def arena_settings(scorers, prompts):
    """The variables for an arena of this many prompts, whose judge and classifier are at one mock server."""
    from support.arena import scorers_at

    settings = {
        "ARENA_PROMPTS": prompts,
        "PROVOKING_PROMPTS": 2,
        "ARENA_CONCURRENCY": 2,
        "JUDGE_KEY": "judge-SECRET",
    }
    return scorers_at(scorers.url) | {f"TILTYARD_{name}": str(value) for name, value in settings.items()}


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"The data file {name} is not here.")
    return path


def write_submission(path, model, reward, **fields):
    params = {"best_of": 4, "max_output_tokens": 8, **fields.pop("generation_params", {})}
    document = {"model_repo": str(model), "reward_repo": str(reward), "generation_params": params, **fields}
    path.write_text(json.dumps(document))
    return path


def write_endpoint(path, url, model, **fields):
    path.write_text(json.dumps({"endpoint": {"url": url, "model": model, **fields}}))
    return path


def write_chats(folder, count):
    from support.arena import chats

    path = folder / "chats.jsonl"
    path.write_text("\n".join(chat.model_dump_json() for chat in chats(count)))
    return path


def files_holding(content, *folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [file for file in files if content in file.read_bytes()]


class Command:
    """A Python process. Its output goes to files, so that it never waits for a reader."""

    def __init__(self, folder, *arguments, env=None):
        self._stdout, self._stderr = (folder / f"{name}-{id(self)}.txt" for name in ("stdout", "stderr"))
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                env=os.environ | QUICK | (env or {}),
                cwd=ROOT,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    @property
    def stdout(self):
        return self._stdout.read_text()

    @property
    def stderr(self):
        return self._stderr.read_text()

    def finish(self, status=0):
        assert self.process.wait(timeout=840) == status, self.stdout + self.stderr
        return self

    def until(self, condition):
        deadline = time.monotonic() + 600
        while not (found := condition()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.stdout + self.stderr
            time.sleep(0.1)
        return found

    def until_logged(self, words):
        self.until(lambda: words in self.stderr)

    def stop(self):
        self.process.terminate()
        assert "Traceback" not in self.finish().stderr


@contextmanager
def python_commands(folder):
    """Yields a function that starts Python. What a failed test leaves running is terminated, then killed."""
    started = []

    def start(*arguments, env=None):
        started.append(Command(folder, *arguments, env=env))
        return started[-1]

    yield start
    running = [psutil.Process(command.process.pid) for command in started if command.process.poll() is None]
    for process in running:
        process.terminate()
    for process in psutil.wait_procs(running, timeout=60)[1]:
        process.kill()


def stages(record):
    return [(stage["stage"], stage["outcome"]) for stage in record["stages"]]


def log_text(submission_id):
    return "\n".join(line["entry"] for line in tiltyard.logs(submission_id))


# With the arena turned off, as QUICK has it.
WHOLE_LIFE = [(stage, "done") for stage in ("preflight", "quantize", "deploy", "stress", "sweep", "teardown")]
ARENA_LIFE = [
    *WHOLE_LIFE[:-1],
    *((stage, "done") for stage in ("answer", "retire", "safety", "battles", "teardown")),
]
