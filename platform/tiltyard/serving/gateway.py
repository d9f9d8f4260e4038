"""The gateway through which the driver and its jobs reach the models, with short-lived keys."""

from collections import defaultdict
from functools import partial
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from ray import serve

from tiltyard.chat.protocol import VARIANT_PARAMETER
from tiltyard.cluster.applications import listen_on_node_address
from tiltyard.cluster.mailbox import ON_HEAD
from tiltyard.cluster.names import Names
from tiltyard.serving.http import ErrorResponse, answer_chat
from tiltyard.serving.keys import is_valid_key, queue_limit_of
from tiltyard.serving.models import ModelHandles
from tiltyard.serving.options import DEPLOYMENT_OPTIONS
from tiltyard.serving.pending import PendingRequests


class Gateway:
    def __init__(self, names: Names, secret: str) -> None:
        listen_on_node_address()
        self._models = ModelHandles(names)
        self._secret = secret
        self._pending: dict[str, PendingRequests] = defaultdict(PendingRequests)

    async def chat(self, submission_id: str, request: Request) -> JSONResponse:
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not is_valid_key(key, self._secret, submission_id):
            advice = f"This route needs a key for {submission_id}. Send `Authorization: Bearer KEY`."
            return ErrorResponse(401, advice).as_json()
        reply = partial(
            self._models.reply, submission_id, variant=request.query_params.get(VARIANT_PARAMETER)
        )
        return await answer_chat(request, reply, self._pending[submission_id], queue_limit_of(key))

    async def ping(self) -> None:
        """Answers while the replica lives. Serve calls a dead one running until its next health check."""


def _routes() -> FastAPI:
    api = FastAPI(openapi_url=None)

    # The driver mounts this under a prefix of its store's, as the cluster's Serve may have other tenants.
    @api.post("/models/{submission_id}/chat")
    async def chat(submission_id: str, request: Request) -> JSONResponse:
        gateway: Gateway = serve.get_replica_context().servable_object
        return await gateway.chat(submission_id, request)

    return api


def gateway_application(names: Names, secret: str) -> Any:
    deployment = serve.deployment(
        serve.ingress(_routes)(Gateway),
        name="gateway",
        ray_actor_options={"num_cpus": 0, "resources": ON_HEAD},
        **DEPLOYMENT_OPTIONS,
    )
    return deployment.bind(names, secret)
