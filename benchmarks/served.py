"""Our side: a replica behind the gateway and Serve's proxy, on a Ray of its own, as the driver deploys it.

Usage: served.py PORT SERVING_CONFIG
"""

import signal
import sys
import tempfile
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from tiltyard.cluster.applications import Applications
from tiltyard.cluster.connection import connect
from tiltyard.cluster.names import Names
from tiltyard.serving.chat import chat_application
from tiltyard.serving.config import ServingConfig
from tiltyard.serving.gateway import gateway_application
from tiltyard.serving.keys import issue_key

NAMES, MODEL = Names("bench"), "model_v1"


def serve(port: int, config: ServingConfig, state: Path) -> None:
    """Once it is up, `port` tells the gateway's URL and a key."""
    with connect(state) as cluster:
        applications, name, secret = Applications(cluster), NAMES.application(MODEL), state.name
        applications.start(NAMES.gateway, gateway_application(NAMES, secret), NAMES.gateway_route)
        applications.start(name, chat_application(config, name))
        while not all(found.running for found in map(applications.state, (name, NAMES.gateway))):
            if failure := applications.state(name).failure:
                _print_output(applications, name)
                sys.exit(failure)
            time.sleep(0.5)
        key = issue_key(secret, MODEL, time.time() + 86400)
        url_and_key = f"{applications.root_url()}{NAMES.chat_path(MODEL)} {key}"

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(url_and_key.encode())

        try:
            HTTPServer(("127.0.0.1", port), Handler).serve_forever()
        finally:
            _print_output(applications, name)
            while not applications.delete(name):
                time.sleep(0.2)


def _print_output(applications: Applications, name: str) -> None:
    """Ray's logs end with the cluster. A failure to read them must not hide why the replica ended."""
    with suppress(Exception):
        print(applications.output(name), flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory() as folder:
        serve(int(sys.argv[1]), ServingConfig.model_validate_json(sys.argv[2]), Path(folder))


if __name__ == "__main__":
    main()
