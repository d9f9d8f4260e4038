"""A model, and how it is to be served."""

import unicodedata
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr

from tiltyard.chat.templates import CHAT_TEMPLATE, FormatterChoice, default_formatter
from tiltyard.reading.fields import Form, Keyword, Seconds, Text
from tiltyard.submissions.generation import GenerationParams

Scheme = Literal["fp8", "int8", "none"]
EngineName = Literal["vllm", "transformers"]


def _one_line(text: str) -> str:
    if not text.strip() or any(unicodedata.category(letter) == "Cc" for letter in text.strip()):
        raise ValueError("it must be one line of text")
    return text.strip()


def _token(secret: SecretStr) -> SecretStr | None:
    token = secret.get_secret_value().strip()
    # An HTTP client that is handed a bad header quotes it in its error.
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise ValueError("it must be one word of ASCII characters")
    return SecretStr(token) if token else None


Name = Annotated[Text, AfterValidator(_one_line)]


class Submission(Form):
    model_repo: Name
    revision: Name | None = None
    model_name: Name | None = None
    generation_params: GenerationParams = GenerationParams()
    formatter: FormatterChoice | None = None  # None until the model's tokenizer has been seen.
    reward_repo: Name | None = None
    reward_formatter: FormatterChoice | None = None
    quantization: Annotated[Literal["auto", Scheme], Keyword] = "auto"
    engine: Annotated[Literal["auto", EngineName], Keyword] = "auto"
    latency_limit: Seconds | None = None
    hf_token: Annotated[SecretStr, AfterValidator(_token)] | None = Field(default=None, exclude=True)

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
        words = () if self.formatter == CHAT_TEMPLATE else ("\n",)
        params = self.generation_params.model_copy(update={"stopping_words": words})
        return self.model_copy(update={"generation_params": params})
