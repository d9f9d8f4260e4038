"""Renders a model's chat template, which is a program from its repo, within limits of time and memory.

Jinja's sandbox keeps a template from files and from Python's objects, but nothing inside a process can stop
`9 ** (9 ** 9)`. So templates run in child processes, where the kernel enforces the limits. A child does not
use transformers' renderer, whose import would bring torch along.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from queue import LifoQueue
from typing import Any

from jinja2 import TemplateError

from tiltyard import limits
from tiltyard.chat import jinja_process
from tiltyard.errors import Fault, InputError

_MAX_RENDERERS = 4


def render(template: str, variables: dict[str, object]) -> str:
    """The rendered text. Raises TemplateError if the template fails, and InputError if it exceeds a limit."""
    if len(template) > (max_length := limits.CHAT_TEMPLATE_CHARACTERS):
        raise _exceeded(f"has {len(template):,} characters; it may have at most {max_length:,}")
    seconds, limit = limits.CHAT_TEMPLATE_SECONDS, limits.FORMATTED_CHARACTERS
    match _renderers.call([template, variables, seconds, limit]):
        case "text", str(text):
            return text
        case "characters", count:
            raise _exceeded(f"makes {count:,} characters of one conversation; it may make at most {limit:,}")
        case "time", _:
            raise _exceeded(f"takes over {seconds:g} s for one conversation")
        case "memory", _:
            raise _exceeded(f"takes over {limits.CHAT_TEMPLATE_BYTES >> 20:,} MiB for one conversation")
        case _, message:
            raise TemplateError(message)


def _exceeded(problem: str) -> InputError:
    return InputError(f"The model's chat template {problem}. Fix it, or choose another formatter.")


class _Renderer:
    """A child process, started on first use. It exits when its input closes."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def call(self, request: list[object]) -> tuple[str, Any]:
        line = json.dumps(request).encode() + b"\n"
        for _ in range(2):  # Something else may have killed the child since the last request.
            if (answer := self._exchange(line)).endswith(b"\n"):
                kind, value = json.loads(answer)
                return kind, value
            if (status := self.stop()) == -signal.SIGPROF:
                return "time", None
        raise Fault(f"The process that renders chat templates ended with status {status}.", transient=True)

    def _exchange(self, line: bytes) -> bytes:
        child = self._child = self._child or subprocess.Popen(
            [sys.executable, "-P", jinja_process.__file__, str(limits.CHAT_TEMPLATE_BYTES)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for its parent.
        )
        assert child.stdin and child.stdout
        try:
            child.stdin.write(line)
            child.stdin.flush()
            return child.stdout.readline()
        except BrokenPipeError:
            return b""
        except BaseException:
            self.stop()  # Otherwise the next request would read this request's answer.
            raise

    def stop(self) -> int | None:
        """Kills the child, and returns its exit status."""
        child, self._child = self._child, None
        if child is None:
            return None
        with suppress(BrokenPipeError), child:
            child.kill()
        return child.returncode


class _Renderers:
    """Lends each thread a renderer. The last one used goes first, so another starts only under load."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._all = [_Renderer() for _ in range(min(os.cpu_count() or 1, _MAX_RENDERERS))]
        self._idle = LifoQueue[_Renderer]()
        for renderer in self._all:
            self._idle.put(renderer)

    def call(self, request: list[object]) -> tuple[str, Any]:
        renderer = self._idle.get()
        try:
            return renderer.call(request)
        finally:
            self._idle.put(renderer)

    def stop(self) -> None:
        for renderer in self._all:
            renderer.stop()


_renderers = _Renderers()
atexit.register(_renderers.stop)
os.register_at_fork(after_in_child=_renderers.reset)
