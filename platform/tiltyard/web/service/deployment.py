"""The API and the pages as a Ray Serve application.

It is apart from the gateway, because drawing a page's plots would show in a submission's measured latency.
It opens the store itself, so keys and statuses are never stale, and it answers while the driver restarts.
"""

from pathlib import Path
from typing import Any

from ray import serve

from tiltyard.cluster.applications import listen_on_node_address
from tiltyard.cluster.mailbox import ON_HEAD
from tiltyard.cluster.names import Names
from tiltyard.schema.models import Form, parse
from tiltyard.serving.models import ModelHandles
from tiltyard.serving.options import DEPLOYMENT_OPTIONS
from tiltyard.settings import storage


class Api:
    def __init__(self, home: Path | None, database: str | None) -> None:
        listen_on_node_address()
        self._home, self._database = home or storage.home(), database

    def __serve_build_asgi_app__(self) -> Any:
        from tiltyard.service.requests import SubmissionQueue
        from tiltyard.store.store import Store
        from tiltyard.web.app import create_app

        store = Store(self._home, self._database)
        return create_app(SubmissionQueue(store), ModelHandles(Names(store.id)).reply)


class Arguments(Form):
    home: Path | None = None


def app(arguments: dict[str, str]) -> serve.Application:
    """The API for `serve run` and `serve deploy`. Built on any node, it reads the head's variables."""
    home = parse(Arguments, arguments, "The arguments of the Serve application").home
    return api_application(home and home.expanduser().absolute())


def api_application(home: Path | None) -> serve.Application:
    """The API's application, placed on the head node, where the home is."""
    deployment = serve.deployment(
        serve.ingress()(Api),
        name="api",
        ray_actor_options={"num_cpus": 0, "resources": ON_HEAD},
        max_constructor_retry_count=3,
        **DEPLOYMENT_OPTIONS,
    )
    return deployment.bind(home, storage.database_url() if home else None)
