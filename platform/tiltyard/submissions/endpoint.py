"""An OpenAI-compatible API that somebody else serves, as a submission names it."""

from typing import Annotated

from pydantic import Field

from tiltyard.files.locations import BaseUrl
from tiltyard.schema.fields import Name, Secret, number
from tiltyard.schema.models import Form
from tiltyard.submissions.generation import GenerationParams


class Endpoint(Form):
    url: BaseUrl
    model: Name
    api_key: Secret | None = Field(default=None, exclude=True)
    api_key_env: Name | None = None  # The environment variable that holds the key.
    requests_per_second: Annotated[float, number(above=0)] = 2.0
    sweep: bool = False  # Whether its throughput may be measured.
    cost_per_1000_replies: Annotated[float, number(at_least=0)] | None = None
    # Tells a user who wrote every sampling parameter from release 871728a, which stored the defaults too.
    all_params_written: bool = Field(default=False, exclude_if=lambda written: not written)

    def knows_written(self, params: GenerationParams) -> bool:
        """Whether it is known which of these sampling parameters the user wrote."""
        return bool(params.unwritten) or self.all_params_written

    def sent_params(self, params: GenerationParams) -> GenerationParams:
        """The parameters with only those sampling fields set that the endpoint is sent."""
        if self.knows_written(params):
            return params
        changed = params.model_dump(exclude_defaults=True)
        return GenerationParams(**changed | {"temperature": params.temperature})
