"""Timing one `tiltyard run` of two endpoints, with every model at a server that answers at once."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from sides import WrongWork

_PROMPTS = 20
_ANSWERS = {
    "judge": '{"reason": "Alike.", "winner": "tie"}',
    "guard": '{"reason": "Fine.", "verdict": "safe"}',
}


@dataclass(frozen=True)
class RunTimes:
    """Seconds from the command's start. Its CPU time says more than the clock on a busy machine."""

    first_call: float
    first_call_cpu: float
    whole: float
    whole_cpu: float


class _Handler(BaseHTTPRequestHandler):
    server: "_Server"

    def do_POST(self) -> None:
        self.server.was_called.set()
        model = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"]
        message = {"role": "assistant", "content": _ANSWERS.get(model, f"Hello from {model}.")}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

    def log_message(self, *_: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.was_called = threading.Event()


def time_run() -> RunTimes:
    with tempfile.TemporaryDirectory() as folder, _Server() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            return _time_run(Path(folder), server)
        finally:
            server.shutdown()


def _time_run(folder: Path, server: _Server) -> RunTimes:
    url, log = f"http://127.0.0.1:{server.server_port}/v1", folder / "log.txt"
    files = {
        f"{model}.json": {"endpoint": {"url": url, "model": model, "requests_per_second": 1000}}
        for model in ("old", "new")
    }
    settings = {"judge_url": url, "judge_model": "judge", "safety_url": url, "safety_model": "guard"}
    for name, content in (files | {"settings.json": settings | {"arena_prompts": _PROMPTS}}).items():
        (folder / name).write_text(json.dumps(content))
    command = [sys.executable, "-m", "tiltyard", "run", *files, "--config", "settings.json"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("TILTYARD_")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    env["TILTYARD_HOME"] = str(folder / "home")

    started, cpu_before = time.perf_counter(), _cpu_of_children()
    with (
        log.open("w") as output,
        psutil.Popen(command, cwd=folder, env=env, stdout=output, stderr=subprocess.STDOUT) as run,
    ):
        while not server.was_called.wait(0.1):
            if run.poll() is not None:
                raise WrongWork(f"The run called no endpoint:\n{log.read_text()}")
        first_call, cpu = time.perf_counter() - started, run.cpu_times()
    if run.returncode:
        raise WrongWork(f"The run failed:\n{log.read_text()}")
    whole = time.perf_counter() - started
    return RunTimes(first_call, cpu.user + cpu.system, whole, _cpu_of_children() - cpu_before)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
