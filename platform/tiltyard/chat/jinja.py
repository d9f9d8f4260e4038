"""A model's chat template is a program from its repo, which the driver and the replica must run.

Jinja's sandbox keeps it from files and from Python's objects, but not from taking all the time or memory
that there is. So it runs in a child process, where the kernel limits both.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError

from tiltyard import limits
from tiltyard.chat import jinja_process
from tiltyard.errors import Fault, InputError


def render(template: str, variables: dict[str, Any]) -> str:
    """Raises TemplateError if it fails, and InputError if it is over a limit."""
    if len(template) > (longest := limits.CHAT_TEMPLATE_CHARACTERS):
        raise _over(f"has {len(template):,} characters; it may have at most {longest:,}")
    seconds, most = limits.CHAT_TEMPLATE_SECONDS, limits.FORMATTED_CHARACTERS
    match _renderer.ask([template, variables, seconds, most]):
        case "text", str(text):
            return text
        case "characters", count:
            raise _over(f"makes {count:,} characters of one conversation; it may make at most {most:,}")
        case "time", _:
            raise _over(f"takes over {seconds:g} s for one conversation")
        case "memory", _:
            raise _over(f"takes over {limits.CHAT_TEMPLATE_BYTES >> 20:,} MiB for one conversation")
        case _, message:
            raise TemplateError(message)


def _over(problem: str) -> InputError:
    return InputError(f"The model's chat template {problem}. Mend it, or choose another formatter.")


class _Renderer:
    """One child for all threads, started when first needed. If this process dies, it reads EOF and ends."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def ask(self, request: list[Any]) -> tuple[str, Any]:
        line = json.dumps(request).encode() + b"\n"
        with self._lock:
            for _ in range(2):  # Something else may have killed it since the last request.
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
            self.stop()  # Or the next request would get this one's answer.
            raise

    def stop(self) -> int | None:
        """Returns the child's exit status."""
        child, self._child = self._child, None
        if child is None:
            return None
        with suppress(BrokenPipeError), child:
            child.kill()
        return child.returncode


_renderer = _Renderer()
atexit.register(_renderer.stop)
os.register_at_fork(after_in_child=_renderer.forget)
