"""The kind of submission whose replies the conversations file already holds."""

from contextlib import AbstractAsyncContextManager
from typing import Annotated, Literal, Self

from pydantic import JsonValue

from tiltyard.chat.protocol import Ask
from tiltyard.errors import InputError
from tiltyard.schema.fields import Keyword
from tiltyard.settings.stored import StoredSettings
from tiltyard.submissions.base import BaseSubmission, LocateRepo, ModelClients
from tiltyard.submissions.generation import GenerationParams


class LoggedReplies(BaseSubmission):
    kind = "logged"
    tag = "replies"
    noun = "a log's replies"
    is_logged = True

    replies: Annotated[Literal["logged"], Keyword]

    @property
    def model_label(self) -> str:
        return self.model_name or "logged"

    @property
    def served_by(self) -> str:
        return "whatever wrote the log"

    def client(self, clients: ModelClients) -> AbstractAsyncContextManager[Ask]:
        return clients.log()

    def check_allowed_over_api(self, settings: StoredSettings, where: str) -> None:
        """Any developer may, as it reads only the service's conversations."""

    def checked(self, settings: StoredSettings, where: str, locate: LocateRepo) -> Self:
        one_reply = GenerationParams(best_of=1)
        if self.generation_params not in (GenerationParams(), one_reply):
            raise InputError(f"{where}: generation_params has no effect on {self.noun}. Remove it.")
        return self.model_copy(update={"generation_params": one_reply})

    def document(self) -> dict[str, JsonValue]:
        """Nothing is known of how the replies were sampled."""
        return super().document() | {"generation_params": None}
