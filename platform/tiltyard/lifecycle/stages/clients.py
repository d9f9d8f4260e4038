"""How the driver reaches a submission's model: at its own replicas, or at an endpoint."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass

from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.chat.protocol import VARIANT_PARAMETER, Ask
from tiltyard.chat.reply import Reply
from tiltyard.endpoints.client import EndpointAddress, EndpointClient
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.connection import proxy_for
from tiltyard.endpoints.request import RequestBody, chat_body
from tiltyard.endpoints.usage import Meter
from tiltyard.errors import Fault
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.baselines import contestant_key
from tiltyard.lifecycle.history import deciding_attempt
from tiltyard.lifecycle.pipeline import PREFLIGHT
from tiltyard.lifecycle.plan import resolved_submission, variant_of
from tiltyard.lifecycle.stage_results import EndpointPlan
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.load.targets import OpenAiModel, Target
from tiltyard.schema.models import from_store
from tiltyard.serving.client import gateway_client
from tiltyard.serving.keys import issue_key
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.endpoint import Endpoint
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.generation import GenerationParams
from tiltyard.submissions.kinds import Submission
from tiltyard.submissions.served_model import ServedModel

# The operator's number of requests may queue behind each other. Those that a replica holds only share it.
_FULL_BATCH_SLOWDOWN = 16


@dataclass(frozen=True)
class DriverClients:
    context: StageContext
    state: SubmissionState
    variant: Submission | None = None  # In a race, the one that is asked.
    payer: SubmissionState | None = None  # The candidate for whose sake a stored baseline is asked.

    @asynccontextmanager
    async def replica(self) -> AsyncIterator[Ask]:
        self.context.require_serving(self.state)
        settings, url = self.state.resolved, self._chat_url()
        timeout = settings.request_timeout * (settings.arena_concurrency or _FULL_BATCH_SLOWDOWN)
        async with gateway_client(url, lambda: self._gateway_key(time.time() + timeout), timeout) as ask:
            yield ask

    @asynccontextmanager
    async def endpoint(self, endpoint: Endpoint, params: GenerationParams) -> AsyncIterator[Ask]:
        async def ask(conversation: Conversation) -> Reply:
            completion = await client.complete(_body(conversation, endpoint, params), meter)
            return completion.visible(params.stopping_words).as_reply(self.state.id)

        with self._metering() as meter:
            async with self._client(endpoint, params) as client:
                yield ask

    @asynccontextmanager
    async def log(self) -> AsyncIterator[Ask]:
        prompts = ArenaRun(self.context.store, self.state).order
        by_digest = {prompt.digest: prompt for prompt in prompts}

        async def ask(conversation: Conversation) -> Reply:
            text = by_digest[conversation.prompt_digests()[len(conversation.chat_history)]].logged_reply
            return Completion(text or "", None, None, was_capped=False).visible().as_reply(self.state.id)

        yield ask

    async def greet(self, endpoint: Endpoint, params: GenerationParams) -> EndpointPlan:
        """An endpoint's preflight: one short chat, which also shows the parameters that it takes."""
        with self._metering() as meter:
            async with self._client(endpoint, params) as client:
                reply = (await client.complete(_body(GREETING, endpoint, params), meter)).visible()
        if not reply.text and (reply.was_capped or reply.has_reasoning):
            raise Fault(
                "The endpoint used up max_output_tokens before it said anything, as a reasoning model does. "
                "Raise generation_params.max_output_tokens."
            )
        return EndpointPlan(renamed=client.renamed)

    def load_target(self, deadline: float) -> Target:
        """The server that load actors send to, with a key that works until the deadline."""
        submission, timeout = self.state.submission, self.state.resolved.request_timeout
        if not isinstance(submission, EndpointModel):
            url = self._chat_url()
            return Target(url=url, timeout=timeout, key=self._gateway_key(deadline))
        address, preflight = self._address(submission.endpoint), deciding_attempt(self.state, PREFLIGHT)
        model = OpenAiModel(
            name=address.model,
            params=submission.endpoint.sent_params(submission.generation_params),
            renamed=from_store(EndpointPlan, preflight.result if preflight else {}).renamed,
        )
        url = address.completions
        return Target(url=url, timeout=timeout, key=address.key, proxy=proxy_for(url), openai=model)

    def _chat_url(self) -> str:
        """A tune's replica holds many variants, so there the URL names one."""
        url, submission = self.context.chat_url(self.state), self.variant or resolved_submission(self.state)
        if self.state.variants is None or not isinstance(submission, ServedModel):
            return url
        return f"{url}?{VARIANT_PARAMETER}={variant_of(submission).key}"

    def _gateway_key(self, expires_at: float) -> str:
        return issue_key(
            self.context.store.gateway_secret, self.state.host or self.state.id, expires_at=expires_at
        )

    def _address(self, endpoint: Endpoint) -> EndpointAddress:
        key = contestant_key(self.context.store, self.state)
        return EndpointAddress(url=endpoint.url, model=endpoint.model, key=key)

    def _metering(self) -> AbstractContextManager[Meter]:
        return self.context.store.spending.metering((self.payer or self.state).id, "replies")

    def _client(self, endpoint: Endpoint, params: GenerationParams) -> EndpointClient:
        payer = self.payer or self.state
        deadline, log = payer.settings.endpoint_deadline, self.context.log(payer)
        rate, is_exact = endpoint.requests_per_second, endpoint.knows_written(params)
        return EndpointClient(self._address(endpoint), deadline, log, rate, is_exact)


def _body(conversation: Conversation, endpoint: Endpoint, params: GenerationParams) -> RequestBody:
    body = chat_body(conversation, endpoint.sent_params(params))
    if endpoint.knows_written(params):
        # Stop words are applied to the reply. Some endpoints refuse them, and others would stop a thought.
        body.pop("stop", None)
    return body
