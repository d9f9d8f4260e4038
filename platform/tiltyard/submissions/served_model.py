"""The kind of submission that has weights, which Tiltyard quantizes and serves."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, ModelWrapValidatorHandler, model_validator

from tiltyard.chat.protocol import Ask
from tiltyard.chat.templates import (
    FormatterChoice,
    RewardFormatterChoice,
    Templates,
    check_placeholders,
    default_formatter,
)
from tiltyard.errors import InputError
from tiltyard.files.locations import find_folder, from_hub_url, hub_repo_of, is_hub_repo, is_s3
from tiltyard.schema.fields import Keyword, Name
from tiltyard.schema.models import is_reading_store
from tiltyard.settings.stored import StoredSettings
from tiltyard.submissions.base import BaseSubmission, LocateRepo, ModelClients

Scheme = Literal["fp8", "int8", "w4a16", "none"]
EngineName = Literal["vllm", "transformers"]
FORMATTER_FIELDS = ("formatter", "reward_formatter")


class ServedModel(BaseSubmission):
    kind = "basic"
    tag = "model_repo"
    noun = "a served model"
    has_weights = True

    model_repo: Name  # A Hub repo, a folder or an S3 prefix.
    revision: Name | None = None
    base_repo: Name | None = Field(default=None, exclude_if=lambda repo: repo is None)  # An adapter's.
    formatter: FormatterChoice | None = None  # None until the model's tokenizer has been seen.
    reward_repo: Name | None = None
    reward_formatter: RewardFormatterChoice | None = None
    quantization: Annotated[Literal["auto", Scheme], Keyword] = "auto"
    engine: Annotated[Literal["auto", EngineName], Keyword] = "auto"

    @model_validator(mode="wrap")
    @classmethod
    def _check_new_templates(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        model = validate(data)
        if isinstance(data, dict) and not is_reading_store():
            for field in FORMATTER_FIELDS:
                if isinstance(templates := getattr(model, field), Templates):
                    check_placeholders(templates, field)
        return model

    @property
    def model_label(self) -> str:
        return self.model_repo

    @property
    def served_by(self) -> str:
        return "Tiltyard"

    @property
    def repos(self) -> dict[str, str]:
        return self.model_dump(include={"model_repo", "base_repo", "reward_repo"}, exclude_none=True)

    def client(self, clients: ModelClients) -> AbstractAsyncContextManager[Ask]:
        return clients.replica()

    def check_allowed_over_api(self, settings: StoredSettings, where: str) -> None:
        # The Hub's cache makes a path of the revision.
        if self.revision and (".." in self.revision or self.revision.startswith("/")):
            raise InputError(f"{where}: revision is {self.revision}; it must be a branch, tag or commit.")

    def checked(self, settings: StoredSettings, where: str, locate: LocateRepo) -> Self:
        self._check_limits(settings, where)
        model_repo, revision = from_hub_url(self.model_repo, f"{where}: model_repo")
        if revision and self.revision not in (None, revision):
            raise InputError(
                f"{where}: revision is {self.revision}, but model_repo names {revision}. Remove one."
            )
        revision, model_repo = revision or self.revision, locate(model_repo, f"{where}: model_repo")
        if revision and not is_hub_repo(model_repo):
            kind = "prefix" if is_s3(model_repo) else "folder"
            raise InputError(f"{where}: revision is {revision}, but a {kind} has none. Remove it.")
        changes = {"model_repo": model_repo, "revision": revision}
        for field, repo in self.repos.items():
            if field != "model_repo":
                changes[field] = locate(hub_repo_of(repo, f"{where}: {field}"), f"{where}: {field}")
        if not self.reward_repo:
            changes["reward_repo"] = settings.located_reward_repo()
        return self.model_copy(update=changes).with_stopping_words()

    def for_upload(self, where: str, base: Path, upload: Callable[[Path], str]) -> dict[str, JsonValue]:
        # A folder that is not here may be on the server.
        folders = {field: find_folder(repo, base) for field, repo in self.repos.items()}
        uploaded = {field: upload(Path(folder)) for field, folder in folders.items() if folder}
        formatters = self.model_dump(mode="json", include=set(FORMATTER_FIELDS))
        return super().for_upload(where, base, upload) | formatters | uploaded

    def with_default_reward(self, old: str | None, new: str | None) -> Self:
        return self.model_copy(update={"reward_repo": new}) if self.reward_repo == old else self

    def for_model(self, has_chat_template: bool) -> Self:
        """This submission with the defaults that depend on the model."""
        formatter = self.formatter or default_formatter(has_chat_template)
        return self.model_copy(update={"formatter": formatter}).with_stopping_words()

    def with_stopping_words(self) -> Self:
        """This submission with its formatter's stop words, unless it has its own."""
        if self.formatter is None or self.generation_params.stopping_words is not None:
            return self
        # Five templates put each message on a line; a chat template ends it with a token.
        words = ("\n",) if isinstance(self.formatter, Templates) else ()
        params = self.generation_params.model_copy(update={"stopping_words": words})
        return self.model_copy(update={"generation_params": params})

    def _check_limits(self, settings: StoredSettings, where: str) -> None:
        for field in ("max_input_tokens", "best_of"):
            value, limit = getattr(self.generation_params, field), getattr(settings, f"{field}_limit")
            if value > limit:
                raise InputError(
                    f"{where}: generation_params.{field} is {value}; it must be at most {limit}, "
                    f"unless the setting {field}_limit is raised."
                )


def require_weights_of(submission: BaseSubmission) -> ServedModel:
    if not isinstance(submission, ServedModel):
        raise InputError(f"This submission is {submission.noun}, so it has no weights to quantize or serve.")
    return submission
