"""The one door: it checks the key, and calls a model's application by handle."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from ray import serve
from ray.serve.exceptions import RayServeException

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import Reply
from tiltyard.cluster.applications import listen_on_node_address
from tiltyard.cluster.mailbox import ON_HEAD
from tiltyard.cluster.names import Names
from tiltyard.errors import Fault
from tiltyard.serving.http import MOST_ONGOING_REQUESTS, answer, refusal
from tiltyard.serving.keys import key_opens


class Gateway:
    def __init__(self, names: Names, secret: str) -> None:
        listen_on_node_address()
        self._names = names
        self._secret = secret
        self._handles: dict[str, Any] = {}

    async def chat(self, submission_id: str, request: Request) -> JSONResponse:
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not key_opens(key, self._secret, submission_id):
            return refusal(401, f"This takes a key for {submission_id}, as `Authorization: Bearer KEY`.")

        async def reply(conversation: Conversation, cache_salt: str | None) -> Reply:
            try:
                result: Reply = await self._handle(submission_id).reply.remote(conversation, cache_salt)
            except RayServeException as error:
                self._handles.pop(submission_id, None)
                raise Fault(f"{submission_id} is not being served: {error}", passing=True) from error
            return result

        return await answer(request, reply)

    def _handle(self, submission_id: str) -> Any:
        if submission_id not in self._handles:
            self._handles[submission_id] = serve.get_app_handle(self._names.application(submission_id))
        return self._handles[submission_id]


def _routes() -> FastAPI:
    api = FastAPI(openapi_url=None)

    @api.post("/models/{submission_id}/chat")
    async def chat(submission_id: str, request: Request) -> JSONResponse:
        gateway: Gateway = serve.get_replica_context().servable_object
        return await gateway.chat(submission_id, request)

    return api


def gateway_route(names: Names) -> str:
    """A prefix of its own, because the cluster's Serve may have other tenants."""
    return f"/{names.store}"


def chat_url(root_url: str, names: Names, submission_id: str) -> str:
    return f"{root_url}{gateway_route(names)}/models/{submission_id}/chat"


def gateway_application(names: Names, secret: str) -> Any:
    deployment = serve.deployment(
        serve.ingress(_routes)(Gateway),
        name="gateway",
        ray_actor_options={"num_cpus": 0, "resources": ON_HEAD},
        max_ongoing_requests=MOST_ONGOING_REQUESTS,
        graceful_shutdown_wait_loop_s=0.2,
        logging_config={"enable_access_log": False},
    )
    return deployment.bind(names, secret)
