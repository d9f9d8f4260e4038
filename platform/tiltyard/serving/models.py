"""Calling the models' applications by handle. They have no route of their own."""

from typing import Any

from ray import serve
from ray.exceptions import RayTaskError
from ray.serve.exceptions import RayServeException

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import Reply
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.names import Names
from tiltyard.errors import Fault, InputError
from tiltyard.serving.router import session_of
from tiltyard.submissions.generation import GenerationParams


class ModelHandles:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._handles: dict[str, Any] = {}

    async def reply(
        self,
        submission_id: str,
        conversation: Conversation,
        cache_salt: str | None = None,
        overrides: GenerationParams | None = None,
        variant: str | None = None,
    ) -> Reply:
        """The reply of a submission's model. Every failure is raised as InputError or Fault."""
        try:
            method = self._handle(submission_id).reply.options(
                session_id=session_of(conversation, cache_salt)
            )
            reply: Reply = await method.remote(conversation, cache_salt, overrides, variant)
        except RayServeException as error:
            self._handles.pop(submission_id, None)
            raise Fault(f"{submission_id} is not being served: {error}", transient=True) from error
        except Exception as error:
            if isinstance(error, RayTaskError) and isinstance(error.cause, InputError):
                raise error.cause from None
            raise as_fault(error) from error
        return reply

    def _handle(self, submission_id: str) -> Any:
        if submission_id not in self._handles:
            self._handles[submission_id] = serve.get_app_handle(self._names.application(submission_id))
        return self._handles[submission_id]
