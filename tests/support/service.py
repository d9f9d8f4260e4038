"""The service's API on loopback without Ray, and the ways to call it."""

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
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            time.sleep(0.01)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class Api:
    """With a key each for ann, bob and the admin root. Its models give `reply`, or raise it."""

    def __init__(self, store, home):
        from support.servers import REPLY
        from tiltyard.chat.reply import Reply
        from tiltyard.service.requests import SubmissionQueue
        from tiltyard.web.app import create_app

        self.store, self.reply, self.asked, self.url = store, Reply(**REPLY), [], None
        self.salts = []
        self.app = create_app(SubmissionQueue(store), self._ask)
        self.keys = {name: store.keys.add(name, name == "root") for name in ("ann", "bob", "root")}
        self.configure()

    async def _ask(self, submission_id, conversation, cache_salt, asked):
        self.asked.append((submission_id, conversation, asked))
        self.salts.append(cache_salt)
        if isinstance(self.reply, Exception):
            raise self.reply
        return self.reply

    def configure(self, **settings):
        from support.arena import chats
        from tiltyard.settings.operator import Settings
        from tiltyard.store.state import ServiceConfig

        traffic = self.store.add_conversations("chats.jsonl", chats(3))
        self.store.open_service(ServiceConfig(url=None, settings=Settings(**settings), conversations=traffic))

    def __call__(self, path, body=None, by="ann", **options):
        return call(self.url + path, self.keys.get(by), body, **options)

    def submit(self, status="pending", **fields):
        from tiltyard.store.statuses import Status

        one = self("/api/submissions", {"model_repo": "org/model"} | fields)[1]["submission_id"]
        if status != "pending":
            self.store.move(self.store.get(one), Status(status), "scripted.")
        return one


def chai_client(url, key, folder, *arguments, typed=()):
    """What tests/support/chai_client.py found, and what the client printed."""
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
