"""What every kind of submission has, and the questions that each kind answers for itself."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from pydantic import Field, JsonValue, SecretStr, model_validator

from tiltyard.chat.protocol import Ask
from tiltyard.errors import InputError
from tiltyard.schema.fields import Name, Seconds, Secret, keyword
from tiltyard.schema.hints import normalize_keys
from tiltyard.schema.models import Form, is_reading_store
from tiltyard.settings.stored import StoredSettings
from tiltyard.submissions.endpoint import Endpoint
from tiltyard.submissions.generation import GenerationParams

# Takes a repo or a folder, and the words for it in an error. Returns where it is.
LocateRepo = Callable[[str, str], str]


class ModelClients(Protocol):
    """The ways to reach a model, which the driver lends to a submission."""

    def replica(self) -> AbstractAsyncContextManager[Ask]:
        """A client of the submission's own replicas."""

    def endpoint(self, endpoint: Endpoint, params: GenerationParams) -> AbstractAsyncContextManager[Ask]:
        """A client of an OpenAI-compatible endpoint."""

    def log(self) -> AbstractAsyncContextManager[Ask]:
        """A reader of the replies in the submission's conversations."""


class BaseSubmission(Form):
    kind: ClassVar[str]  # The record's `submission_type`.
    tag: ClassVar[str]  # The field that makes a document one of this kind.
    noun: ClassVar[str]  # For messages, such as "an endpoint".
    has_weights: ClassVar[bool] = False  # Whether Tiltyard quantizes and serves it.
    is_logged: ClassVar[bool] = False  # Whether it has a reply only where the conversations hold one.

    model_name: Name | None = None  # Shown in place of its id.
    generation_params: GenerationParams = GenerationParams()
    latency_limit: Seconds | None = None  # In place of the setting.
    hf_token: Secret | None = Field(default=None, exclude=True)

    @classmethod
    def field_names(cls) -> Collection[str]:
        """The fields of every kind, so that a misspelt tag gets its hint too."""
        names = [name for kind in BaseSubmission.__subclasses__() for name in kind.model_fields]
        return dict.fromkeys([cls.tag, *names])

    @model_validator(mode="before")
    @classmethod
    def _without_fields_of_other_kinds(cls, data: Any) -> Any:
        """They may be there at their defaults, as `tiltyard check` prints them."""
        if not isinstance(data, dict):
            return data
        data = normalize_keys(data, cls.field_names())
        for kind in BaseSubmission.__subclasses__():
            for name, field in kind.model_fields.items():
                value = None if name in cls.model_fields else data.pop(name, None)
                if keyword(value) not in (None, field.default) and not is_reading_store():
                    raise InputError(f"{name} has no effect on {cls.noun}. Remove it.")
        return data

    @property
    @abstractmethod
    def model_label(self) -> str:
        """The model's name, from which the submission's id is made. It is the record's `model_repo`."""

    @abstractmethod
    def client(self, clients: ModelClients) -> AbstractAsyncContextManager[Ask]:
        """The function that asks this submission for a reply."""

    @abstractmethod
    def check_allowed_over_api(self, settings: StoredSettings, where: str) -> None:
        """Raises if a developer may not make the server do this. Its repos are checked by `checked`."""

    def checked(self, settings: StoredSettings, where: str, locate: LocateRepo) -> Self:
        """This submission within the operator's limits, with its defaults, its keys and absolute paths."""
        return self

    def for_upload(self, where: str, base: Path, upload: Callable[[Path], str]) -> dict[str, JsonValue]:
        """The JSON for a service: what the user wrote, secrets included, with local folders uploaded."""
        return self.model_dump(mode="json", exclude_unset=True) | {"hf_token": self.token}

    def with_default_reward(self, old: str | None, new: str | None) -> Self:
        """This submission under another `reward_repo` setting."""
        return self

    def identity(self) -> dict[str, JsonValue]:
        """The fields that must be unchanged for a run to be resumed."""
        return self.model_dump(mode="json")

    def document(self) -> dict[str, JsonValue]:
        """The submission as its file would have it, without secrets."""
        return {self.tag: None} | self.model_dump(mode="json")

    @property
    def served_by(self) -> str:
        return self.noun

    @property
    def is_swept(self) -> bool:
        """Whether its throughput is measured."""
        return self.has_weights

    @property
    def repos(self) -> dict[str, str]:
        """The repos and folders that it names, by field."""
        return {}

    @property
    def cost_per_1000_replies(self) -> float | None:
        """Its fixed price, if it has one. The cost of weights follows from their throughput."""
        return None

    @property
    def api_key(self) -> SecretStr | None:
        """The key of its endpoint, which the store keeps apart from the submission."""
        return None

    @property
    def token(self) -> str | None:
        return self.hf_token.get_secret_value() if self.hf_token else None
