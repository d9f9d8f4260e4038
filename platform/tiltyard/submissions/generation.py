"""How replies are sampled."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field

from tiltyard.chat.templates import with_real_newlines
from tiltyard.errors import InputError
from tiltyard.schema.fields import Count, Text, number
from tiltyard.schema.models import Form

# Below this, vLLM raises a temperature that is not 0; both engines must sample alike.
_MIN_TEMPERATURE = 0.01
SAMPLING = (
    *("temperature", "top_p", "min_p", "top_k"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
)


def _stop_word(word: str) -> str:
    if not word:
        raise ValueError("an empty stop word would end every reply at once")
    return with_real_newlines(word)


def _listed(words: Any) -> Any:
    return [words] if isinstance(words, str) else words


Temperature = Annotated[float, number(at_least=0, at_most=2)]
Probability = Annotated[float, number(at_least=0, at_most=1)]
Penalty = Annotated[float, number(at_least=-2, at_most=2)]
StopWord = Annotated[Text, AfterValidator(_stop_word)]
StoppingWords = Annotated[tuple[StopWord, ...], Field(fail_fast=True), BeforeValidator(_listed)]


class GenerationParams(Form):
    temperature: Temperature = 1.0
    top_p: Annotated[float, number(above=0, at_most=1)] = 1.0
    min_p: Probability = 0.0
    top_k: Annotated[int, number(whole=True, at_least=-1)] = 40
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    repetition_penalty: Annotated[float, number(above=0)] = 1.0
    stopping_words: StoppingWords | None = None  # None until the formatter is known.
    max_input_tokens: Count = 1024
    best_of: Count = 8
    max_output_tokens: Count = 64

    @property
    def candidates(self) -> int:
        return self.best_of if self.temperature > 0 else 1

    @property
    def sampling_temperature(self) -> float:
        return max(self.temperature, _MIN_TEMPERATURE) if self.temperature > 0 else 0.0

    @property
    def context_tokens(self) -> int:
        return self.max_input_tokens + self.max_output_tokens

    @property
    def unwritten(self) -> list[str]:
        """The sampling parameters that were left to their defaults."""
        return [name for name in SAMPLING if name not in self.model_fields_set]

    def changed(self, overrides: "GenerationParams", prompt_tokens: int) -> Self:
        """These parameters with one request's overrides. Raises unless the replica applies them exactly."""
        changes = {name: getattr(overrides, name) for name in overrides.model_fields_set}
        stops = (*(self.stopping_words or ()), *(overrides.stopping_words or ()))
        params = self.model_copy(update={"best_of": self.candidates} | changes | {"stopping_words": stops})
        if 0 < changes.get("temperature", 0) < _MIN_TEMPERATURE:
            raise InputError(
                f"temperature is {overrides.temperature:g}; it must be 0, or at least {_MIN_TEMPERATURE}."
            )
        if params.candidates > self.candidates:
            raise InputError(
                f"best_of is {params.best_of}, but this submission is served with {self.candidates}. "
                "Ask for no more, or submit it again with a higher best_of and a temperature above 0."
            )
        if params.max_input_tokens != self.max_input_tokens:
            raise InputError("A request cannot change max_input_tokens. Submit the model again with it.")
        if prompt_tokens + params.max_output_tokens > self.context_tokens:
            raise InputError(
                f"A reply of {params.max_output_tokens:,} tokens does not fit: the prompt takes "
                f"{prompt_tokens:,} of this submission's {self.context_tokens:,}. Set max_tokens to "
                f"{self.max_output_tokens}, which always fits, or submit the model again with a higher "
                "max_output_tokens."
            )
        return params
