"""The service's API on loopback without Ray, and the ways to call it."""

import functools
import json
import os
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

import pytest

from support.commands import ROOT

CHAT = {"chat_history": [{"sender": "user", "message": "Hello"}]}


def call(url, key=None, body=None, method=None, headers=None):
    """The status, and the body: parsed if it is JSON."""
    headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        response = urllib.request.urlopen(
            urllib.request.Request(url, data, headers, method=method), timeout=120
        )
    except urllib.error.HTTPError as error:
        response = error
    with response:
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.load(response) if is_json else response.read().decode()


@contextmanager
def listening(app):
    """Yields the URL of a server for the app. Nothing waits for its end, which takes uvicorn 0.2 s."""
    import uvicorn

    server = uvicorn.Server(
        uvicorn.Config(app, log_config=None, log_level="critical", lifespan="off", ws="none")
    )
    listener = socket.create_server(("127.0.0.1", 0))  # The server closes it.
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    while not server.started:
        time.sleep(0.002)
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True


@functools.cache
def _shared_app():
    """Building the routes costs more than most tests, so each test only replaces the app's state."""
    from tiltyard.web.app import create_app

    return create_app(None, None)


class Api:
    """A client with keys for ann, bob and the admin root. Every model returns `reply`, or raises it."""

    def __init__(self, store, home):
        from support.servers import REPLY
        from tiltyard.chat.reply import Reply
        from tiltyard.service.requests import SubmissionQueue

        self.store, self.reply, self.url = store, Reply(**REPLY), None
        self.requests, self.salts = [], []  # What reached the models.
        self.app = _shared_app()
        self.app.state.queue, self.app.state.ask_model = SubmissionQueue(store), self._ask_model
        self.app.state.pending.clear()
        self.keys = {name: store.keys.add(name, name == "root") for name in ("ann", "bob", "root")}
        self.configure()

    async def _ask_model(self, submission_id, conversation, cache_salt, overrides):
        self.requests.append((submission_id, conversation, overrides))
        self.salts.append(cache_salt)
        if isinstance(self.reply, Exception):
            raise self.reply
        return self.reply

    def configure(self, **settings):
        from support.arena import chats
        from tiltyard.settings.operator import Settings
        from tiltyard.store.state import ServiceConfig

        stored = self.store.add_conversations("chats.jsonl", chats(3))
        self.store.open_service(ServiceConfig(url=None, settings=Settings(**settings), conversations=stored))

    def __call__(self, path, body=None, by="ann", **options):
        return call(self.url + path, self.keys.get(by), body, **options)

    def submit(self, status="pending", **fields):
        """The id of a new submission of ann's, which has been moved to `status`."""
        from tiltyard.store.statuses import Status

        submission_id = self("/api/submissions", {"model_repo": "org/model"} | fields)[1]["submission_id"]
        if status != "pending":
            self.store.set_status(self.store.get(submission_id), Status(status), "scripted.")
        return submission_id


def chai_client(url, key, folder, *arguments, typed=()):
    """Runs Chaiverse's client by chai_client.py. Returns that script's result, and the client's output."""
    python = ROOT / ".venv-chai" / "bin" / "python"
    if not python.exists():
        missing = "Chaiverse's client is not installed; `make test` installs it."
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(missing)
    done = subprocess.run(
        [python, "-P", ROOT / "tests/support/chai_client.py", url, *map(str, arguments)],
        input="\n".join([key, *typed, ""]),
        env=os.environ | {"GUANACO_DATA_DIR": str(folder)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr
