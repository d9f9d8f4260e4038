"""A model, and how it is to be served."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from tiltyard.chat.templates import (
    FormatterChoice,
    RewardFormatterChoice,
    Templates,
    check_placeholders,
    default_formatter,
)
from tiltyard.schema.fields import Keyword, Name, Seconds, Secret
from tiltyard.schema.hints import respelt
from tiltyard.schema.models import Form, parse
from tiltyard.submissions.endpoint import Endpoint
from tiltyard.submissions.generation import SAMPLING, GenerationParams

Scheme = Literal["fp8", "int8", "w4a16", "none"]
EngineName = Literal["vllm", "transformers"]


class ServedModel(Form):
    model_repo: Name
    revision: Name | None = None
    base_repo: Name | None = Field(default=None, exclude_if=lambda repo: repo is None)
    model_name: Name | None = None
    generation_params: GenerationParams = GenerationParams()
    formatter: FormatterChoice | None = None  # None until the model's tokenizer has been seen.
    reward_repo: Name | None = None
    reward_formatter: RewardFormatterChoice | None = None
    quantization: Annotated[Literal["auto", Scheme], Keyword] = "auto"
    engine: Annotated[Literal["auto", EngineName], Keyword] = "auto"
    latency_limit: Seconds | None = None
    hf_token: Secret | None = Field(default=None, exclude=True)
    endpoint: Endpoint | None = Field(default=None, exclude_if=lambda endpoint: endpoint is None)

    @model_validator(mode="before")
    @classmethod
    def _an_endpoint_goes_by_its_model(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = respelt(data, ("model_repo", "endpoint"))
        if not data.get("model_repo") and (endpoint := data.get("endpoint")):
            # If it names none, that is the endpoint's error to report.
            name = respelt(endpoint, ("model",)).get("model") if isinstance(endpoint, dict) else None
            return data | {"model_repo": name or "endpoint"}
        return data

    @model_serializer(mode="wrap")
    def _an_endpoint_has_no_defaults(
        self, dump: SerializerFunctionWrapHandler, how: SerializationInfo
    ) -> Any:
        """What was not written is null, which reads back as not written. What was is never left out."""
        data = dump(self)
        if self.endpoint and "generation_params" in data:
            written = self.sent_params.model_dump(include=set(SAMPLING), exclude_unset=True)
            is_brief = how.exclude_defaults or how.exclude_unset
            data["generation_params"] |= (
                written if is_brief else dict.fromkeys(self.generation_params.unwritten)
            )
        return data

    @property
    def is_as_written(self) -> bool:
        """Whether it is known which sampling parameters the user wrote."""
        return bool(self.generation_params.unwritten or (self.endpoint and self.endpoint.all_params_written))

    @property
    def sent_params(self) -> GenerationParams:
        """For an endpoint. The sampling parameters that are set in these are the ones to send."""
        params = self.generation_params
        if self.is_as_written:
            return params
        return GenerationParams(
            **params.model_dump(exclude_defaults=True) | {"temperature": params.temperature}
        )

    @property
    def token(self) -> str | None:
        return self.hf_token.get_secret_value() if self.hf_token else None

    def for_model(self, has_chat_template: bool) -> Self:
        """With the defaults that depend on the model."""
        formatter = self.formatter or default_formatter(has_chat_template)
        return self.model_copy(update={"formatter": formatter}).with_stopping_words()

    def with_stopping_words(self) -> Self:
        """Five templates put each message on a line; a chat template ends it with a token."""
        if self.formatter is None or self.generation_params.stopping_words is not None:
            return self
        words = ("\n",) if isinstance(self.formatter, Templates) else ()
        params = self.generation_params.model_copy(update={"stopping_words": words})
        return self.model_copy(update={"generation_params": params})


def parse_submission(data: Any, where: str) -> ServedModel:
    """One that a user gives now, which is held to more than a stored one."""
    submission = parse(ServedModel, data, where)
    for field in ("formatter", "reward_formatter"):
        if isinstance(templates := getattr(submission, field), Templates):
            check_placeholders(templates, f"{where}: {field}")
    return submission
