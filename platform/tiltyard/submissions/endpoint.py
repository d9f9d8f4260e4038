"""A contestant that is already being served, behind an OpenAI-compatible API."""

from typing import Annotated

from pydantic import Field

from tiltyard.files.locations import BaseUrl
from tiltyard.schema.fields import Name, Secret, number
from tiltyard.schema.models import Form


class Endpoint(Form):
    url: BaseUrl
    model: Name
    api_key: Secret | None = Field(default=None, exclude=True)
    api_key_env: Name | None = None
    requests_per_second: Annotated[float, number(above=0)] = 2.0
    sweep: bool = False
    cost_per_1000_replies: Annotated[float, number(at_least=0)] | None = None
    # Set on reading a submission. Without it, a stored one that has every sampling parameter is from a
    # release that stored the defaults too.
    all_params_written: bool = Field(default=False, exclude_if=lambda written: not written)
