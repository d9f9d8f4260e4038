"""The kind of submission that is already being served, at an endpoint."""

import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Self

from pydantic import (
    Field,
    JsonValue,
    SecretStr,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from tiltyard.chat.protocol import Ask
from tiltyard.errors import Forbidden, InputError
from tiltyard.schema.fields import Name
from tiltyard.schema.models import parse
from tiltyard.settings.stored import StoredSettings
from tiltyard.submissions.base import BaseSubmission, LocateRepo, ModelClients
from tiltyard.submissions.endpoint import Endpoint
from tiltyard.submissions.generation import SAMPLING


class EndpointModel(BaseSubmission):
    kind = tag = "endpoint"
    noun = "an endpoint"

    endpoint: Endpoint
    # The repo that the endpoint serves, if the user gives it. It only names the submission.
    model_repo: Name | None = Field(default=None, exclude_if=lambda repo: repo is None)

    @model_serializer(mode="wrap")
    def _without_sampling_defaults(self, dump: SerializerFunctionWrapHandler, how: SerializationInfo) -> Any:
        """A parameter that was not written is null, and reads back so. One that was is never left out."""
        data = dump(self)
        if "generation_params" in data and (how.exclude_defaults or how.exclude_unset):
            sent = self.endpoint.sent_params(self.generation_params)
            data["generation_params"] |= sent.model_dump(include=set(SAMPLING), exclude_unset=True)
        elif "generation_params" in data:
            data["generation_params"] |= dict.fromkeys(self.generation_params.unwritten)
        return data

    @property
    def model_label(self) -> str:
        return self.model_repo or self.endpoint.model

    @property
    def served_by(self) -> str:
        return f"the endpoint {self.endpoint.url}"

    @property
    def is_swept(self) -> bool:
        return self.endpoint.sweep

    @property
    def cost_per_1000_replies(self) -> float | None:
        return self.endpoint.cost_per_1000_replies

    @property
    def api_key(self) -> SecretStr | None:
        return self.endpoint.api_key

    def client(self, clients: ModelClients) -> AbstractAsyncContextManager[Ask]:
        return clients.endpoint(self.endpoint, self.generation_params)

    def check_allowed_over_api(self, settings: StoredSettings, where: str) -> None:
        if (url := self.endpoint.url) not in settings.api_endpoints:
            raise Forbidden(
                f"{where}: endpoint.url is {url}, which the operator has not put in api_endpoints."
            )
        if self.endpoint.api_key_env:
            raise Forbidden(f"{where}: endpoint.api_key_env would read the server's. Give endpoint.api_key.")

    def checked(self, settings: StoredSettings, where: str, locate: LocateRepo) -> Self:
        params = self.generation_params
        if params.best_of > 1 and "best_of" in params.model_fields_set:
            raise InputError(f"{where}: an endpoint gives one reply. Remove generation_params.best_of.")
        one_reply = params.model_copy(update={"best_of": 1, "stopping_words": params.stopping_words or ()})
        endpoint = self._with_key(where).model_copy(update={"all_params_written": not params.unwritten})
        return self.model_copy(update={"endpoint": endpoint, "generation_params": one_reply})

    def for_upload(self, where: str, base: Path, upload: Callable[[Path], str]) -> dict[str, JsonValue]:
        key = self._with_key(where).api_key
        endpoint = self.endpoint.model_dump(mode="json", exclude={"api_key_env"})
        endpoint["api_key"] = key and key.get_secret_value()
        return super().for_upload(where, base, upload) | {"endpoint": endpoint}

    def identity(self) -> dict[str, JsonValue]:
        change_no_reply = {"api_key_env", "requests_per_second", "cost_per_1000_replies"}
        return self.model_dump(mode="json", exclude={"endpoint": change_no_reply})

    def _with_key(self, where: str) -> Endpoint:
        if not self.endpoint.api_key_env:
            return self.endpoint
        # The variable's name is not shown, because a key that was pasted in its place would be.
        if not (key := os.environ.get(self.endpoint.api_key_env)):
            raise InputError(f"{where}: the environment variable that endpoint.api_key_env names is not set.")
        return parse(EndpointModel, {"endpoint": dict(self.endpoint) | {"api_key": key}}, where).endpoint
